package capture

import (
	"cmp"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

// Host is the owner of a connection.
type Host interface {
	// Query runs a statement that no guard sees, also from within another.
	Query(sql string, args []string, visit func(*sqlite3.Stmt) error) error
	// Omits reports whether a table is left out of notes.
	Omits(table string) bool
	// Shadows lists the tables in which a virtual table keeps its data.
	Shadows(table, create string) []string
}

// Recorder writes the notes of one connection's transactions.
type Recorder struct {
	conn *sqlite3.Conn
	host Host
	writer
	undo undo

	// layouts has nil for a table that is left out.
	layouts map[string]*layout
	// before and after are reused for each row.
	before, after []value
	// muted is set while a statement's rows follow from its text.
	muted bool
	// absent stands for a column that a row lacks.
	absent sqlite3.Value
}

// New readies a connection. Statements that it has compiled before must not be used again: without the
// hook, SQLite empties a table in one step. The file must be emptied at the end of each transaction.
func New(conn *sqlite3.Conn, host Host, file File) (*Recorder, error) {
	absent, err := absentValue(conn)
	r := &Recorder{conn: conn, host: host, layouts: map[string]*layout{}, absent: absent}
	r.file, r.declared, r.undo.recorder = file, map[*layout]uint64{}, r
	conn.PreUpdateHook(r.noteRow)
	return r, cmp.Or(err, r.undo.register(conn))
}

// Join is the statement that makes the recorder follow the open transaction, from its next change on.
const Join = "DELETE FROM main." + undoTable + " WHERE false"

// Recording reports whether the open transaction has been joined.
func (r *Recorder) Recording() bool { return r.undo.joined }

// Err is why the note is not whole. The connection must then be given up.
func (r *Recorder) Err() error { return r.err }

// EndTransaction parts what has been noted from the next transaction of a shared commit.
func (r *Recorder) EndTransaction() {
	if r.Recording() && r.size() > int64(len(Empty)) {
		r.write([]byte{entryEnd})
	}
}

// ForgetTables is for when the schema may have changed.
func (r *Recorder) ForgetTables() { clear(r.layouts) }

func (r *Recorder) noteRow(change sqlite3.PreUpdateData) {
	if !r.Recording() || r.muted || r.err != nil || change.Schema != "main" {
		return
	}
	table := r.layoutOf(change.Table)
	if table == nil {
		return
	}
	entry := byte(entryUpdate)
	r.before, r.after = r.before[:0], r.after[:0]
	switch change.Op {
	case sqlite3.AUTH_INSERT:
		entry = entryInsert
	case sqlite3.AUTH_DELETE:
		entry = entryDelete
	}
	for i := range table.columns {
		c := &table.columns[i]
		if entry != entryInsert {
			r.before = r.appendValue(r.before, change.Old, change.Table, c)
		}
		if entry != entryDelete {
			r.after = r.appendValue(r.after, change.New, change.Table, c)
		}
	}
	if !slices.EqualFunc(r.before, r.after, value.equal) {
		r.row(entry, table, r.before, r.after)
	}
}

func (r *Recorder) appendValue(row []value, read func(int) (sqlite3.Value, error), table string, c *column) []value {
	v, err := read(c.index)
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return append(row, value{})
	}
	if v == r.absent {
		return append(row, r.whenAbsent(table, c))
	}
	return append(row, valueOf(v, c.real))
}
