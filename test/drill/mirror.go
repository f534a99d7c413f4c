package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/react/feed"
	"github.com/coveydb/covey/internal/react/feed/feedtest"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// mirror is a plain SQLite database that is built from one object's change feed.
type mirror struct {
	conn *sqlite3.Conn
	copy *feedtest.Copy
	// position is where the feed goes on, and asOf a time no later than any commit after it.
	position feed.Position
	asOf     time.Time
}

// openMirror makes the file if there is none.
func openMirror(path string) (*mirror, error) {
	conn, err := sqlite3.Open(path)
	if err != nil {
		return nil, err
	}
	m := &mirror{conn: conn}
	m.copy, err = feedtest.NewCopy(conn)
	if err := errors.Join(err, conn.Exec("PRAGMA locking_mode = exclusive; PRAGMA journal_mode = memory; PRAGMA synchronous = off")); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return m, nil
}

// mirrorOf stores a snapshot in a file, and closes it.
func mirrorOf(snapshot client.Snapshot, path string) (*mirror, error) {
	defer snapshot.Close()
	position, err := feed.ParsePosition(snapshot.Position)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(snapshot)
	if err == nil {
		err = os.WriteFile(path, content, 0o600)
	}
	if err != nil {
		return nil, err
	}
	m, err := openMirror(path)
	if err == nil {
		m.position = position
	}
	return m, err
}

// take refuses every reset, since the drill restores, imports and deletes nothing that it follows, and accepts no loss.
func (m *mirror) take(e client.Event) error {
	if e.Reset != "" {
		return fmt.Errorf("a reset (%s) at %s, after %v", e.Reset, e.Position, m.position)
	}
	if e.Position == m.position.String() {
		return fmt.Errorf("an event came at %s, which had been reached", e.Position)
	}
	if err := m.pass(e.Position); err != nil {
		return err
	}
	m.asOf = e.Time
	if err := m.copy.Apply(e.Changes); err != nil {
		text := err.Error()
		return fmt.Errorf("the event at %s does not apply: %.200s ... %s", e.Position, text, text[max(0, len(text)-100):])
	}
	return nil
}

func (m *mirror) pass(text string) error {
	next, err := feed.ParsePosition(text)
	if err != nil {
		return err
	}
	if last := m.position; next.Before(last.Mark) || next.Mark == last.Mark && next.Within < last.Within {
		return fmt.Errorf("the position went back from %v to %v", last, next)
	}
	m.position = next
	return nil
}

// content sums up the schema, and the rows of each table that a feed has.
func (m *mirror) content() (string, error) {
	const shown = ` FROM sqlite_schema WHERE tbl_name NOT GLOB 'sqlite_*' AND tbl_name NOT GLOB 'libsql_covey_*' AND tbl_name != '_covey_migrations'`
	schema, err := m.digest("SELECT type, name, sql" + shown)
	parts := []string{"the schema " + schema}
	var tables []string
	err = errors.Join(err, m.each("SELECT name"+shown+" AND type = 'table' ORDER BY name", func(row *sqlite3.Stmt) { tables = append(tables, row.ColumnText(0)) }))
	for _, table := range tables {
		rows, failure := m.digest("SELECT * FROM " + sqltext.QuoteName(table))
		parts, err = append(parts, table+" "+rows), errors.Join(err, failure)
	}
	return strings.Join(parts, ", "), err
}

// digest gives the number of rows, and a hash of them that ignores their order.
func (m *mirror) digest(query string) (string, error) {
	var count, sum uint64
	err := m.each(query, func(row *sqlite3.Stmt) {
		hash := fnv.New64a()
		for i := range row.ColumnCount() {
			fmt.Fprintf(hash, "%v %x,", row.ColumnType(i), row.ColumnRawBlob(i))
		}
		count, sum = count+1, sum+hash.Sum64()
	})
	return fmt.Sprintf("%d#%x", count, sum), err
}

func (m *mirror) each(query string, visit func(*sqlite3.Stmt)) error {
	s, _, err := m.conn.Prepare(query)
	if err != nil {
		return err
	}
	for s.Step() {
		visit(s)
	}
	return s.Close()
}
