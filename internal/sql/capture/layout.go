package capture

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// layout is how a table's rows are shown.
type layout struct {
	name    string
	columns []column
}

type column struct {
	name string
	// index is its place in the table that stores it.
	index int
	real  bool
	// absent is nil until a row lacks the column.
	absent *value
}

// What table_xinfo says in its column "hidden".
const hiddenInVirtualTable, computedOnRead = 1, 2

func (r *Recorder) layoutOf(table string) *layout {
	l, known := r.layouts[table]
	if !known {
		var err error
		l, err = r.readLayout(table)
		r.layouts[table], r.err = l, cmp.Or(r.err, err)
	}
	return l
}

func (r *Recorder) omits(table string) bool {
	return strings.HasPrefix(strings.ToLower(table), "sqlite_") || r.host.Omits(table)
}

func (r *Recorder) readLayout(table string) (*layout, error) {
	if r.omits(table) {
		return nil, nil
	}
	virtual, err := r.shadowed(table)
	if err != nil || virtual != "" && !strings.HasSuffix(table, "_content") {
		return nil, err
	}
	columns, err := r.columnsOf(table)
	if err != nil {
		return nil, err
	}
	if virtual != "" {
		return r.fullTextLayout(virtual, columns)
	}
	return &layout{table, columns}, nil
}

func (r *Recorder) columnsOf(table string) (columns []column, err error) {
	err = r.host.Query("PRAGMA main.table_xinfo("+sqltext.QuoteName(table)+")", nil, func(row *sqlite3.Stmt) error {
		if hidden := row.ColumnInt(6); hidden != hiddenInVirtualTable && hidden != computedOnRead {
			columns = append(columns, column{name: row.ColumnText(1), index: row.ColumnInt(0), real: hasRealAffinity(row.ColumnText(2))})
		}
		return nil
	})
	return columns, err
}

// hasRealAffinity follows https://sqlite.org/datatype3.html#determination_of_column_affinity.
func hasRealAffinity(declaredType string) bool {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToUpper(declaredType), part) })
	}
	return has("REAL", "FLOA", "DOUB") && !has("INT", "CHAR", "CLOB", "TEXT", "BLOB") //nolint:misspell // SQLite's rule
}

// shadowed names the virtual table that keeps its data in a table, if one does.
func (r *Recorder) shadowed(table string) (virtual string, err error) {
	const query = "SELECT name, sql FROM main.sqlite_schema WHERE type = 'table' AND rootpage = 0 AND name = ?"
	if cut := strings.LastIndexByte(table, '_'); cut > 0 {
		err = r.host.Query(query, []string{table[:cut]}, func(row *sqlite3.Stmt) error {
			if slices.Contains(r.host.Shadows(table[:cut], row.ColumnText(1)), table) {
				virtual = table[:cut]
			}
			return nil
		})
	}
	return virtual, err
}

// fullTextLayout shows FTS5's stored rows, which have the columns id, c0, c1 and so on, as those of its table.
func (r *Recorder) fullTextLayout(table string, stored []column) (*layout, error) {
	shown, err := r.columnsOf(table)
	l := &layout{table, []column{{name: "rowid"}}}
	for i, c := range shown {
		if at := slices.IndexFunc(stored, func(s column) bool { return s.name == "c"+strconv.Itoa(i) }); at >= 0 {
			l.columns = append(l.columns, column{name: c.name, index: stored[at].index})
		}
	}
	return l, err
}
