package csvfile

import (
	"context"
	"fmt"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// A batch is sent once it has this many values, or bytes.
const (
	batchValues = 8 << 10
	batchBytes  = 512 << 10
)

// batch is rows on their way into the table.
type batch struct {
	rows          [][]*call.Value
	lines         []int
	values, bytes int
}

// transaction is an open write transaction on some database.
type transaction interface {
	exec(sql string) error
	// insert runs a statement for each row, up to the first that fails.
	insert(sql string, b *batch) error
}

// write adds the rows to a table with the existing columns, or makes one if there are none.
func (f *File) write(ctx context.Context, tx transaction, existing []Column) (outcome Outcome, err error) {
	targets, err := f.targets(existing)
	if err != nil {
		return outcome, err
	}
	var names, definitions []string
	for _, t := range targets {
		name := sqltext.QuoteName(t.name)
		names, definitions = append(names, name), append(definitions, name+" "+t.affinity)
		if len(existing) == 0 {
			outcome.Columns = append(outcome.Columns, Column{t.name, t.affinity})
		}
	}
	table := "main." + sqltext.QuoteName(f.options.Table)
	if len(existing) == 0 {
		if err := tx.exec(fmt.Sprintf("CREATE TABLE %s (%s)", table, strings.Join(definitions, ", "))); err != nil {
			return outcome, err
		}
	}
	insert := fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", table, strings.Join(names, ","), strings.Repeat(",?", len(names)-1))
	b := &batch{}
	err = f.eachRow(ctx, func(r row) error {
		outcome.Rows++
		if err := b.add(r, targets); err != nil || b.values < batchValues && b.bytes < batchBytes {
			return err
		}
		full := b
		b = &batch{}
		return tx.insert(insert, full)
	})
	if err == nil && len(b.rows) > 0 {
		err = tx.insert(insert, b)
	}
	outcome.Warnings = f.warnings(targets, len(existing) == 0)
	return outcome, err
}

func (f *File) targets(existing []Column) ([]*target, error) {
	affinities, names := map[string]string{}, []string{}
	for _, c := range existing {
		affinities[fold(c.Name)], names = affinityOf(c.Type), append(names, c.Name)
	}
	targets := make([]*target, len(f.columns))
	for i, c := range f.columns {
		affinity, found := affinities[fold(c.name)]
		if len(existing) == 0 {
			affinity = typeAny
		} else if !found {
			return nil, refuseLine(f.header.line, "the table %.40q has no column %.40q to write to: it has %.500s", f.options.Table, c.name, strings.Join(names, ", "))
		}
		var err error
		if targets[i], err = newTarget(c, affinity); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (b *batch) add(r row, targets []*target) error {
	values, args := make([]call.Value, len(targets)), make([]*call.Value, len(targets))
	for i, t := range targets {
		args[i] = &values[i]
		if err := t.value(r.fields[t.index], r.line, args[i]); err != nil {
			return err
		}
		// Each row travels with its statement, which repeats the names.
		b.bytes += len(values[i].GetBytes()) + len(t.name)
	}
	b.rows, b.lines, b.values = append(b.rows, args), append(b.lines, r.line), b.values+len(args)
	return nil
}

func (f *File) warnings(targets []*target, created bool) (warnings []string) {
	numbered := false
	for _, t := range targets {
		if _, ok := parseNumber(t.name); ok && created && !numbered {
			numbered = true
			warnings = append(warnings, fmt.Sprintf("line %d was taken for the header, and names a column %.40q: if it is data, add a header above it", f.header.line, t.name))
		}
		if odd := t.spoiler(); created && odd.line > 0 {
			warnings = append(warnings, fmt.Sprintf("the column %.40q looks like numbers, but is TEXT so that %q on line %d stays as it is", t.name, odd.first, odd.line))
		}
		if t.strayLine > 0 {
			warnings = append(warnings, fmt.Sprintf("the column %.40q holds numbers, but got text, first on line %d, which is stored as it is", t.name, t.strayLine))
		}
	}
	return warnings
}
