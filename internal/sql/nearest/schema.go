package nearest

import (
	"errors"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// Index is a vector index that a database has.
type Index struct {
	*Definition
	SQL  string
	root uint32
}

// List returns the vector indexes of a connection's database.
func List(c *sqlite3.Conn) ([]Index, error) { return find(c, "") }

// find selects by name, unless that is empty.
func find(c *sqlite3.Conn, name string) (found []Index, err error) {
	const query = `SELECT sql, rootpage FROM main.sqlite_schema WHERE type = 'index' AND sql IS NOT NULL AND (?1 = '' OR name = ?1 COLLATE NOCASE)`
	err = sqlitevm.EachRow(c, query, []string{name}, func(row *sqlite3.Stmt) error {
		// One that does not parse has no stamp, and is an ordinary index.
		if d, _ := Parse(row.ColumnText(0)); d != nil {
			found = append(found, Index{d, row.ColumnText(0), uint32(row.ColumnInt64(1))})
		}
		return nil
	})
	return found, err
}

// keyOf returns the expression that names one row of a table.
func keyOf(c *sqlite3.Conn, table string) (key string, isRowid bool, err error) {
	var primary []string
	aliases := []string{"rowid", "_rowid_", "oid"}
	err = sqlitevm.EachRow(c, "PRAGMA main.table_xinfo("+sqltext.QuoteName(table)+")", nil, func(row *sqlite3.Stmt) error {
		name := row.ColumnText(1)
		if aliases = slices.DeleteFunc(aliases, func(alias string) bool { return strings.EqualFold(alias, name) }); row.ColumnInt(5) > 0 {
			primary = append(primary, name)
		}
		return nil
	})
	if err != nil {
		return "", false, err
	}
	if len(aliases) > 0 {
		if _, _, _, _, _, err := c.TableColumnMetadata("main", table, aliases[0]); !errors.Is(err, sqlite3.ERROR) {
			return aliases[0], true, err
		}
	}
	if len(primary) != 1 {
		return "", false, errors.New("unsupported for tables without ROWID and composite primary key")
	}
	return sqltext.QuoteName(primary[0]), false, nil
}
