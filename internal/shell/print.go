package shell

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/coveydb/covey/client"
)

// Result is a *client.Rows or a *client.Table.
type Result interface {
	Columns() []client.Column
	Next() bool
	Scan(dest ...any) error
	Err() error
}

// CheckFormat refuses a format that is not one of Formats.
func CheckFormat(format string) error {
	if formats[format] == nil {
		return fmt.Errorf("unknown format %q: use %s", format, strings.Join(Formats(), ", "))
	}
	return nil
}

// Print writes a result as a Shell with these options would. It uses Format, NoHeaders, Out and Terminal.
func Print(rows Result, options Options) error {
	if err := CheckFormat(options.Format); err != nil {
		return err
	}
	out := bufio.NewWriter(options.Out)
	err := printRows(rows, options.Format, output{w: out, headers: !options.NoHeaders, terminal: options.Terminal})
	if err = errors.Join(err, out.Flush()); err != nil {
		return shown{err}
	}
	return nil
}

func printRows(rows Result, format string, to output) error {
	for _, column := range rows.Columns() {
		to.names = append(to.names, column.Name)
	}
	more := rows.Next()
	if err := rows.Err(); err != nil && !more || len(to.names) == 0 {
		return err
	}
	row, cells := make([]any, len(to.names)), make([]any, len(to.names))
	for i := range row {
		cells[i] = &row[i]
	}
	printer := formats[format](to)
	defer printer.end()
	for ; more; more = rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return err
		}
		printer.row(row)
		// The writer keeps its first error, and an empty write returns it.
		if _, err := to.w.Write(nil); err != nil {
			return err
		}
	}
	return rows.Err()
}
