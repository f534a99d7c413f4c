// Package sqldump writes a database as SQL text, from which the sqlite3 shell
// and Covey's import both make the same database again.
package sqldump

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// BufferBytes is how much Write gathers before it writes.
const BufferBytes = 64 << 10

// Options adjust Write.
type Options struct {
	// PreserveRowids keeps the rowids that are no column's value.
	PreserveRowids bool
	// Hold, unless nil, is told the size of each row or definition that is in memory. Its error ends the dump.
	Hold func(bytes int64) error
}

type dumper struct {
	Options
	conn  *sqlite3.Conn
	out   *bufio.Writer
	utf16 binary.ByteOrder // nil for UTF-8
}

// Write dumps a database that nobody changes meanwhile. A dump that fails has no COMMIT.
func Write(w io.Writer, conn *sqlite3.Conn, options Options) error {
	d := &dumper{Options: options, conn: conn, out: bufio.NewWriterSize(w, BufferBytes)}
	// By these very words, a recent shell knows a dump, and lets it write to sqlite_schema.
	d.print("PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n")
	for _, part := range []func() error{d.header, d.tables, d.internalTables, d.virtualTables, d.definitions} {
		if err := part(); err != nil {
			return err
		}
	}
	d.print("COMMIT;\n")
	return d.out.Flush()
}

// print leaves an error in the buffer, which keeps it.
func (d *dumper) print(texts ...string) {
	for _, text := range texts {
		_, _ = d.out.WriteString(text)
	}
}

// proceed says whether the dump can go on, with so many bytes in hand.
func (d *dumper) proceed(heldBytes int) error {
	if _, err := d.out.Write(nil); err != nil || d.Hold == nil {
		return err
	}
	return d.Hold(int64(heldBytes))
}

func (d *dumper) eachRow(query string, visit func(*sqlite3.Stmt) error) error {
	return sqlitevm.EachRow(d.conn, query, nil, visit)
}

// first returns the first value of a query's last row, or nothing.
func (d *dumper) first(query string) (text string, err error) {
	err = d.eachRow(query, func(row *sqlite3.Stmt) error {
		text = row.ColumnText(0)
		return nil
	})
	return text, err
}

// eachObject visits the entries of the schema that meet a condition, in the order of their creation.
func (d *dumper) eachObject(condition string, visit func(name, create string) error) error {
	return d.eachRow("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL AND "+condition+" ORDER BY rowid", func(row *sqlite3.Stmt) error {
		name, create := row.ColumnText(0), row.ColumnText(1)
		if err := d.proceed(len(name) + len(create)); err != nil {
			return err
		}
		return visit(name, create)
	})
}

func (d *dumper) header() error {
	for _, pragma := range []string{"encoding", "user_version", "application_id"} {
		switch value, err := d.first("PRAGMA " + pragma); {
		case err != nil:
			return err
		case value == "0", value == "UTF-8":
		case pragma == "encoding":
			d.utf16 = byteOrders[value]
			d.print("PRAGMA encoding='", value, "';\n")
		default:
			d.print("PRAGMA ", pragma, "=", value, ";\n")
		}
	}
	return nil
}

const (
	isVirtual  = "type = 'table' AND rootpage = 0"
	isOrdinary = `type = 'table' AND rootpage != 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'`
)

// tables includes those in which virtual tables keep their content.
func (d *dumper) tables() error {
	// A full-text or spatial index refers to other tables' rows by rowid, and is not built anew.
	virtual, err := d.first("SELECT 1 FROM sqlite_schema WHERE " + isVirtual)
	if err != nil {
		return err
	}
	// A row may predate its table's CHECK, and the shell would go on without it.
	d.print("PRAGMA ignore_check_constraints=ON;\n")
	defer d.print("PRAGMA ignore_check_constraints=OFF;\n")
	return d.eachObject(isOrdinary, func(name, create string) error {
		if err := d.define(name, create); err != nil {
			return err
		}
		return d.rows(name, d.PreserveRowids || virtual != "")
	})
}

// internalTables come after the others, whose rows move their sequences.
func (d *dumper) internalTables() error {
	return d.eachObject("type = 'table' AND name IN ('sqlite_sequence', 'sqlite_stat1')", func(name, _ string) error {
		if name == "sqlite_sequence" {
			d.print("DELETE FROM sqlite_sequence;\n")
		} else {
			d.print("ANALYZE sqlite_schema;\n") // the one way to create it
		}
		return d.rows(name, false)
	})
}

// virtualTables are written into the schema, since a CREATE would make their own tables anew, and need their modules.
func (d *dumper) virtualTables() error {
	found := false
	err := d.eachObject(isVirtual, func(name, create string) error {
		if !found {
			found = true
			d.print("PRAGMA writable_schema=ON;\n")
		}
		d.print("INSERT INTO sqlite_schema(type,name,tbl_name,rootpage,sql) VALUES('table',")
		for _, field := range [][2]string{{name, ","}, {name, ",0,"}, {create, ");\n"}} {
			d.quoted([]byte(field[0]))
			d.print(field[1])
		}
		return nil
	})
	if found {
		d.print("PRAGMA writable_schema=RESET;\n")
	}
	return err
}

// definitions come last, so that no trigger fires. A trigger may be on a view.
func (d *dumper) definitions() error {
	for _, kind := range []string{"index", "view", "trigger"} {
		if err := d.eachObject("type = '"+kind+"'", d.define); err != nil {
			return err
		}
	}
	return nil
}

// define writes one statement alone, as SQLite ignores what follows it in a schema. It may end within a comment.
func (d *dumper) define(name, create string) error {
	for _, ending := range []string{";", "\n;", "*/;"} {
		if statement, _, complete := sqltext.Cut(create + ending); complete {
			d.print(statement, "\n")
			return nil
		}
	}
	return fmt.Errorf("the definition of %q is not a whole statement", name)
}
