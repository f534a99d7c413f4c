package nearest

import (
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// ParkedTable has the statements of the indexes that an export has left out.
const ParkedTable = "_covey_vector_indexes"

// Park drops the vector indexes, which no other SQLite could check or write, and notes their statements in ParkedTable.
func Park(c *sqlite3.Conn) error {
	indexes, err := List(c)
	for i := 0; err == nil && i < len(indexes); i++ {
		x := indexes[i]
		err = c.Exec("DROP INDEX main." + sqltext.QuoteName(x.Name) + "; CREATE TABLE IF NOT EXISTS main." + ParkedTable + " (name TEXT PRIMARY KEY, sql TEXT NOT NULL);" +
			"REPLACE INTO main." + ParkedTable + " VALUES (" + sqlite3.Quote(x.Name) + ", " + sqlite3.Quote(x.Portable()) + ")")
	}
	return err
}

// StandIn returns an index with no rows for a client's copy to have in place of a vector index, and nothing for any other statement.
func StandIn(statement string) string {
	d, _ := Parse(statement)
	if d == nil {
		return ""
	}
	return "CREATE INDEX " + sqltext.QuoteName(d.Name) + " ON " + sqltext.QuoteName(d.Table) + "(" + sqltext.QuoteName(d.Column) + ") WHERE 0"
}
