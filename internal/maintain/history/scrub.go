package history

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/nearest"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// destination is what is to open a copy of an object.
type destination int

const (
	anotherObject destination = iota
	anySQLite
)

// scrub makes a draft a plain SQLite file with no trace of its idempotency keys, its scheduled calls
// or its deleted rows. Those lie in free space, so the file is rebuilt in spare,
// and the two change places. VACUUM INTO keeps rowids, as VACUUM does not, and
// gives an empty file the header without which many tools refuse it.
func scrub(ctx context.Context, d, spare *draft, to destination) error {
	err := withSQLite(ctx, d, spare, func(c *database) error {
		if err := c.Exec(forWriting + engine.DropHidden); err != nil {
			return err
		}
		if to == anySQLite {
			if err := nearest.Park(c.Conn); err != nil {
				return err
			}
		}
		if err := forgetSamples(c); err != nil {
			return err
		}
		if err := forgetDeletedWords(c); err != nil {
			return err
		}
		return rebuild(c, spare)
	})
	if err != nil {
		return err
	}
	*d, *spare = *spare, *d
	return spare.Truncate(0)
}

var unknownFunction = regexp.MustCompile(`(?s)no such function: (.+)$`)

// rebuild runs each CREATE again, and an imported table may name a collation or
// a function of its application. Rows are copied as they are, so stand-ins will do.
func rebuild(c *database, into *draft) error {
	const vacuum = "VACUUM INTO '" + copyName + "'"
	if err := c.AnyCollationNeeded(); err != nil {
		return err
	}
	for stoodIn := map[string]bool{}; ; {
		err := c.vm.Compile(vacuum, func() error { return c.Exec(vacuum) })
		unknown := unknownFunction.FindStringSubmatch(fmt.Sprint(err))
		if unknown == nil || stoodIn[unknown[1]] {
			return err
		}
		stoodIn[unknown[1]] = true
		refuse := func(ctx sqlite3.Context, _ ...sqlite3.Value) { ctx.ResultError(err) }
		if err := errors.Join(c.CreateFunction(unknown[1], -1, sqlite3.DETERMINISTIC|sqlite3.INNOCUOUS, refuse), into.Truncate(0)); err != nil {
			return err
		}
	}
}

// forgetSamples deletes the index entries that ANALYZE has copied, which outlive their rows.
func forgetSamples(c *database) error {
	tables, err := names(c, "SELECT name FROM sqlite_schema WHERE name IN ('sqlite_stat3', 'sqlite_stat4')")
	for _, table := range tables {
		err = errors.Join(err, c.Exec("DELETE FROM "+table))
	}
	return err
}

// forgetDeletedWords merges each FTS5 index, which until then holds the words of deleted rows.
func forgetDeletedWords(c *database) error {
	tables, err := names(c, engine.FullTextTables)
	if err != nil {
		return err
	}
	for _, table := range tables {
		name := sqltext.QuoteName(table)
		// A table that needs a tokenizer which Covey lacks has never been written here.
		if err := c.Exec("INSERT INTO " + name + "(" + name + ") VALUES ('optimize')"); err != nil && !errors.Is(err, sqlite3.ERROR) {
			return err
		}
	}
	return nil
}

func names(c *database, query string) (found []string, err error) {
	err = eachRow(c, query, func(row *sqlite3.Stmt) error {
		found = append(found, row.ColumnText(0))
		return nil
	})
	return found, err
}
