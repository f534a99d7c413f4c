package capture

import (
	"errors"

	"github.com/ncruces/go-sqlite3"
)

// No user can give a table of their own this name.
const undoTable = "sqlite_covey_capture"

// undo cuts a note back whenever SQLite undoes something. It is a virtual table with no rows, since only
// those are told of every savepoint, a statement's own too. No error code says whether a failed statement's rows have stayed.
type undo struct {
	recorder *Recorder
	joined   bool
	// sizes has the note's size at each savepoint.
	sizes []int64
	// alteredSchema is set if the transaction has, so that undoing some of it may change a table again.
	alteredSchema bool
}

func (u *undo) register(c *sqlite3.Conn) error {
	//nolint:staticcheck // Its successor needs Go 1.27.
	return sqlite3.CreateModule(c, undoTable, nil, func(c *sqlite3.Conn, _, _, _ string, _ ...string) (*undo, error) {
		return u, errors.Join(c.DeclareVTab("CREATE TABLE x (unused)"), c.VTabConfig(sqlite3.VTAB_DIRECTONLY))
	})
}

func (u *undo) Begin() error {
	u.joined, u.alteredSchema, u.sizes = true, false, u.sizes[:0]
	u.recorder.truncate(0)
	u.recorder.write([]byte(Empty))
	return nil
}

func (u *undo) Savepoint(level int) error {
	// Those from before the table joined are not announced, and have nothing before them.
	for len(u.sizes) < level {
		u.sizes = append(u.sizes, int64(len(Empty)))
	}
	u.sizes = append(u.sizes[:level], u.recorder.size())
	return nil
}

func (u *undo) RollbackTo(level int) error {
	size := int64(len(Empty))
	if 0 <= level && level < len(u.sizes) {
		size = u.sizes[level]
	}
	u.cut(size)
	return nil
}

func (u *undo) Rollback() error {
	u.joined = false
	u.cut(0)
	return nil
}

func (u *undo) cut(size int64) {
	if u.recorder.truncate(size); u.alteredSchema {
		u.recorder.ForgetTables()
	}
}

func (u *undo) Commit() error {
	u.joined = false
	return nil
}

func (*undo) Release(int) error                  { return nil }
func (*undo) Sync() error                        { return nil }
func (*undo) BestIndex(*sqlite3.IndexInfo) error { return nil }
func (*undo) Open() (sqlite3.VTabCursor, error)  { return noRows{}, nil }

func (*undo) Update(...sqlite3.Value) (int64, error) { return 0, sqlite3.READONLY }

type noRows struct{}

func (noRows) Filter(int, string, ...sqlite3.Value) error { return nil }
func (noRows) Next() error                                { return nil }
func (noRows) EOF() bool                                  { return true }
func (noRows) Column(sqlite3.Context, int) error          { return nil }
func (noRows) RowID() (int64, error)                      { return 0, nil }
