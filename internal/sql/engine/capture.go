package engine

import (
	"cmp"
	"io"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/capture"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
)

// note is what the open transaction has done to rows, for its WAL. A commit with no note is a gap in the change feed.
type note struct {
	scratchFile
	// missed is set once a statement has run unrecorded.
	missed bool
}

func (n *note) forget() {
	if n.missed = false; n.size > 0 || n.buffer != nil || n.file != nil {
		_ = n.Close() // nothing in it is wanted
	}
}

func (n *note) hasChanges() bool { return n.size > int64(len(capture.Empty)) }

// Note implements wal.Noted.
func (f *pageFile) Note() *io.SectionReader {
	if f.note.size == 0 || f.note.missed {
		return nil
	}
	return io.NewSectionReader(&f.note.scratch, 0, f.note.size)
}

// closeNote also gives a note to a commit in which no user's statement wrote, such as a VACUUM.
func (c *conn) closeNote() (err error) {
	if n := &c.file.note; n.size == 0 && !n.missed && c.db.rules().Capture {
		_, err = n.WriteAt([]byte(capture.Empty), 0)
	}
	return err
}

// captured runs a statement that may write. A transaction is recorded wholly, or not at all.
func (c *conn) captured(s *statement, wanted bool, run func() error) (err error) {
	if c.recorder == nil || !c.recorder.Recording() {
		if !wanted || c.file.note.missed {
			if c.file.note.missed = true; c.recorder != nil && !s.changesRows() {
				c.recorder.ForgetTables()
			}
			return run()
		}
		if err := c.beginRecording(); err != nil {
			return err
		}
	}
	if s.defines() {
		err = c.recorder.Define(s.verb, s.text, run)
	} else if err = run(); err == nil && s.verb == "PRAGMA" && pragmas[s.name].class == pragmaStored && !s.onTemp {
		c.recorder.NoteStatement(s.text)
	}
	if c.recorder.Err() != nil {
		c.broken = true
	}
	return cmp.Or(c.recorder.Err(), err)
}

func (c *conn) beginRecording() error {
	if c.recorder == nil {
		c.statements.Purge()
		recorder, err := capture.New(c.sql, captureHost{c}, &c.file.note)
		if c.recorder = recorder; err != nil {
			c.broken = true
			return err
		}
	}
	return c.exec(capture.Join)
}

type captureHost struct{ conn *conn }

func (h captureHost) Query(sql string, args []string, visit func(*sqlite3.Stmt) error) error {
	defer h.conn.trust()()
	return sqlitevm.EachRow(h.conn.sql, sql, args, visit)
}

func (captureHost) Omits(table string) bool {
	return IsHidden(table) || strings.EqualFold(table, MigrationsTable)
}

func (captureHost) Shadows(table, create string) []string { return ShadowTables(table, create) }
