package mirror

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Query takes a Digest's bytes. Its first row is 0 and the present digest. Each other is a page's number and content, in order.
const Query = "SELECT page, content FROM " + tableName + "(?)"

const (
	tableName = "covey_pages"
	columns   = "CREATE TABLE x (page, content, digest HIDDEN)"

	pageColumn, contentColumn, digestColumn = 0, 1, 2
)

// File is a database as of one commit.
type File interface {
	io.ReaderAt
	PageCount() uint32
	// Version is zero if it is not known.
	Version(page uint32) wal.Version
}

// Host is the owner of a connection.
type Host interface {
	Reserve(bytes int64) error
	Unreserve(bytes int64)
	// Committed returns the database as the running statement sees it, or nil if only SQLite can read that.
	Committed() File
}

// Veil is what a copy is not shown.
type Veil struct {
	// Empties reports whether a table is shown with no rows.
	Empties func(table string) bool
	// StandIn returns the statement of an empty index to show in place of one, or nothing.
	StandIn func(statement string) string
}

// hides is true of ANALYZE's samples too, which may be of rows that have been deleted since.
func (v Veil) hides(table string) bool {
	return v.Empties(table) || table == "sqlite_stat3" || table == "sqlite_stat4"
}

// Register gives a connection covey_pages.
func Register(c *sqlite3.Conn, host Host, veil Veil) error {
	//nolint:staticcheck // Its successor needs Go 1.27.
	return sqlite3.CreateModule(c, tableName, nil, func(c *sqlite3.Conn, _, _, _ string, _ ...string) (*table, error) {
		return &table{c: c, veil: veil, image: image{host: host}}, errors.Join(c.DeclareVTab(columns), c.VTabConfig(sqlite3.VTAB_DIRECTONLY))
	})
}

type table struct {
	c    *sqlite3.Conn
	veil Veil
	image
}

func (*table) BestIndex(plan *sqlite3.IndexInfo) error {
	i := slices.IndexFunc(plan.Constraint, func(c sqlite3.IndexConstraint) bool {
		return c.Column == digestColumn && c.Op == sqlite3.INDEX_CONSTRAINT_EQ && c.Usable
	})
	if i < 0 {
		return fmt.Errorf("%s takes a digest", tableName)
	}
	plan.ConstraintUsage[i] = sqlite3.IndexConstraintUsage{ArgvIndex: 1, Omit: true}
	return nil
}

func (t *table) Open() (sqlite3.VTabCursor, error) { return &cursor{table: t}, nil }

// Close is called when SQLite forgets the table.
func (t *table) Close() error {
	t.host.Unreserve(t.charged)
	t.image = image{host: t.host}
	return nil
}

// schema has the root pages of the b-trees.
type schema struct {
	roots, hidden []uint32
	// standIns are by rowid.
	standIns map[int64]standIn
	// cookie stands in for SQLite's counter of changes to the schema, which a restore or an import may bring back with another schema.
	cookie uint32
}

func (t *table) readSchema() (s schema, err error) {
	const query, cookieBits = "SELECT rootpage, tbl_name, sql, rowid FROM main.sqlite_schema", 30
	sum := xxhash.New()
	s.standIns = map[int64]standIn{}
	err = sqlitevm.EachRow(t.c, query, nil, func(row *sqlite3.Stmt) error {
		root, sql := uint32(row.ColumnInt64(0)), row.ColumnText(2)
		switch other := padded(t.veil.StandIn(sql), len(sql)); {
		case root == 0:
		case t.veil.hides(row.ColumnText(1)):
			s.hidden = append(s.hidden, root)
		case other != "":
			s.standIns[row.ColumnInt64(3)] = standIn{root, other}
		default:
			s.roots = append(s.roots, root)
		}
		_, err := fmt.Fprintln(sum, root, xxhash.Sum64String(sql))
		return err
	})
	s.cookie = uint32(sum.Sum64()>>(64-cookieBits)) + 1
	return s, err
}

func (t *table) poll() error {
	if t.c.GetInterrupt().Err() != nil {
		return sqlite3.INTERRUPT
	}
	return nil
}

type cursor struct {
	table *table
	// present is in the groups of known.
	known, present Digest
	at             uint32
}

func (c *cursor) Filter(_ int, _ string, args ...sqlite3.Value) (err error) {
	t := c.table
	if c.known, err = ParseDigest(args[0].RawBlob()); err != nil {
		return err
	}
	file := t.host.Committed()
	if file == nil {
		return fmt.Errorf("%s cannot be read in a transaction that writes", tableName)
	}
	s, err := t.readSchema()
	if err == nil {
		err = t.survey(file, s, t.poll)
	}
	c.present, c.at = t.digest.regrouped(c.known.Shift), 0
	return err
}

func (c *cursor) Next() error {
	for c.at++; !c.EOF() && c.present.Agrees(c.known, int((c.at-1)>>c.known.Shift)); {
		c.at++
	}
	return c.table.poll()
}

func (c *cursor) EOF() bool             { return c.at > c.present.Pages }
func (c *cursor) RowID() (int64, error) { return int64(c.at), nil }

func (c *cursor) Column(ctx sqlite3.Context, n int) (err error) {
	switch {
	case n == pageColumn:
		ctx.ResultInt64(int64(c.at))
	case n == contentColumn && c.at == 0:
		ctx.ResultBlob(c.table.digest.Within(MaxGroups).Bytes())
	case n == contentColumn:
		var p page
		if err = c.table.render(c.at, &p); err == nil {
			ctx.ResultBlob(p[:])
		}
	}
	return err
}
