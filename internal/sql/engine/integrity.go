package engine

import (
	"cmp"
	"math"
	"regexp"
	"strconv"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

const maxDamageFindings = 5

// misfitFinding is how integrity_check reports a sound row that breaks its table's
// definition. libSQL's ALTER COLUMN leaves such rows, and so does ignore_check_constraints.
var misfitFinding = regexp.MustCompile(`^((NULL|NUMERIC|TEXT|non-[A-Z]+) value|CHECK constraint failed) in `)

// CheckIntegrity runs integrity_check. It returns the first findings of damage,
// and counts apart the findings of rows that only break their table's definition.
func CheckIntegrity(c *sqlite3.Conn) (damage []string, misfits map[string]int, err error) {
	// SQLite gathers all faults of the b-trees in memory, so only a file that has none gets the long run.
	damage, misfits, err = integrityFindings(c, maxDamageFindings)
	if err == nil && len(damage) == 0 && len(misfits) > 0 {
		return integrityFindings(c, math.MaxInt32)
	}
	return damage, misfits, err
}

// FullTextTables is a query for the names of the FTS5 tables.
const FullTextTables = `SELECT name FROM main.sqlite_schema WHERE type = 'table' AND rootpage = 0 AND sql LIKE '%fts5%'
	AND name || '_idx' IN (SELECT name FROM main.sqlite_schema)`

// refreshFullText reads each FTS5 table. FTS5 checks its index by what the
// connection last read of it, and would call another's commits damage.
func (c *conn) refreshFullText() error {
	var tables []string
	err := c.query(FullTextTables, nil, func(s *sqlite3.Stmt) { tables = append(tables, s.ColumnText(0)) })
	for _, table := range tables {
		// What is wrong with a table is for the check to say.
		if failed := c.execOnce("SELECT 1 FROM main." + sqltext.QuoteName(table) + " WHERE rowid = 0"); c.broken {
			return failed
		}
	}
	return err
}

func integrityFindings(c *sqlite3.Conn, most int) (damage []string, misfits map[string]int, err error) {
	stmt, _, err := c.Prepare("PRAGMA main.integrity_check(" + strconv.Itoa(most) + ")")
	if err != nil {
		return nil, nil, err
	}
	misfits = map[string]int{}
	for len(damage) < maxDamageFindings && stmt.Step() {
		if finding := stmt.ColumnText(0); misfitFinding.MatchString(finding) {
			misfits[finding]++
		} else if finding != "ok" {
			damage = append(damage, finding)
		}
	}
	return damage, misfits, cmp.Or(stmt.Err(), stmt.Close())
}
