package sqldump

import (
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// rows writes an INSERT for each row of a table.
func (d *dumper) rows(table string, preserveRowids bool) error {
	table = sqltext.QuoteName(table)
	s, err := d.shapeOf(table)
	if err != nil {
		return err
	}
	columns, insert := strings.Join(s.stored, ","), "INSERT INTO "+table
	if preserveRowids && s.rowid != "" {
		columns = s.rowid + "," + columns
		insert += "(" + columns + ")"
	}
	// A covering index would give the rows, and so their new rowids, another order.
	return d.eachRow("SELECT "+columns+" FROM "+table+" NOT INDEXED", func(row *sqlite3.Stmt) error {
		d.print(insert, " VALUES(")
		heldBytes := 0
		for i := range row.ColumnCount() {
			if i > 0 {
				d.print(",")
			}
			if kind := row.ColumnType(i); kind == sqlite3.TEXT || kind == sqlite3.BLOB {
				heldBytes += len(row.ColumnRawBlob(i))
			}
			if err := d.proceed(heldBytes); err != nil {
				return err
			}
			d.value(row, i)
		}
		d.print(");\n")
		return nil
	})
}

// shape is what an INSERT can give a table.
type shape struct {
	// stored has the quoted names of the columns that are not generated.
	stored []string
	// rowid is a name for it. There is none if the table has no rowid, a column is it, or columns have taken all its names.
	rowid string
}

// shapeOf uses PRAGMA statements, since a table of the same name would hide their functions.
func (d *dumper) shapeOf(quotedTable string) (s shape, err error) {
	const nameColumn, keyColumn, hiddenColumn, originColumn = 1, 5, 6, 3
	rowidNames := []string{"rowid", "_rowid_", "oid"}
	keyIsRowid := false
	err = d.eachRow("PRAGMA table_xinfo("+quotedTable+")", func(column *sqlite3.Stmt) error {
		name := column.ColumnText(nameColumn)
		rowidNames = slices.DeleteFunc(rowidNames, func(other string) bool { return strings.EqualFold(name, other) })
		keyIsRowid = keyIsRowid || column.ColumnBool(keyColumn)
		if !column.ColumnBool(hiddenColumn) {
			s.stored = append(s.stored, sqltext.QuoteName(name))
		}
		return nil
	})
	if err != nil {
		return s, err
	}
	// Any other primary key has an index.
	err = d.eachRow("PRAGMA index_list("+quotedTable+")", func(index *sqlite3.Stmt) error {
		keyIsRowid = keyIsRowid && index.ColumnText(originColumn) != "pk"
		return nil
	})
	if err != nil {
		return s, err
	}
	// Only a table WITHOUT ROWID is itself an index.
	withoutRowid, err := d.first("PRAGMA index_info(" + quotedTable + ")")
	if !keyIsRowid && withoutRowid == "" && len(rowidNames) > 0 {
		s.rowid = rowidNames[0]
	}
	return s, err
}
