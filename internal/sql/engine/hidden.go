package engine

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/btree"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/storage/wal"
)

// MigrationsTable is Covey's too, but users may read it.
const MigrationsTable = "_covey_migrations"

// Like KeysTable, these are created when they are first needed, and users can neither read nor change them.
// Package method says what they mean.
const (
	// CallsTable has the calls that an object has scheduled.
	CallsTable = hiddenPrefix + "calls"
	// InboxTable has the outcomes of other objects' attempts at their calls to this one.
	InboxTable = hiddenPrefix + "inbox"

	hiddenPrefix = "libsql_covey_"

	// DropHidden is a script that removes them all.
	DropHidden = "DROP TABLE IF EXISTS " + KeysTable + "; DROP TABLE IF EXISTS " + CallsTable + "; DROP TABLE IF EXISTS " + InboxTable
)

type hiddenPart struct{ table, name, create string }

var hiddenParts = []hiddenPart{
	{KeysTable, KeysTable, keysSchema},
	{CallsTable, CallsTable, "CREATE TABLE " + CallsTable + "(id INTEGER PRIMARY KEY, target TEXT NOT NULL, method TEXT NOT NULL, at INTEGER NOT NULL, due INTEGER, " +
		"failures INTEGER NOT NULL DEFAULT 0, error TEXT, epoch INTEGER, attempt INTEGER, argument BLOB NOT NULL)"},
	{CallsTable, CallsTable + "_due", "CREATE INDEX " + CallsTable + "_due ON " + CallsTable + "(due, id, target)"},
	{CallsTable, CallsTable + "_sent", "CREATE INDEX " + CallsTable + "_sent ON " + CallsTable + "(target, epoch, attempt) WHERE epoch IS NOT NULL"},
	{InboxTable, InboxTable, "CREATE TABLE " + InboxTable + "(sender TEXT, epoch INTEGER, attempt INTEGER, error TEXT, floor INTEGER, PRIMARY KEY (sender, epoch, attempt)) WITHOUT ROWID"},
}

// HiddenSchema is the script that creates one of the tables, with its indexes.
func HiddenSchema(table string) (script string) {
	for _, part := range hiddenParts {
		if part.table == table {
			script += part.create + ";"
		}
	}
	return script
}

// IsHidden reports whether a name is that of one of the tables, or of their indexes.
func IsHidden(name string) bool {
	return len(name) > len(hiddenPrefix) && slices.ContainsFunc(hiddenParts, func(p hiddenPart) bool { return strings.EqualFold(name, p.name) })
}

func hiddenRefusal(name string) string { return "the table " + foldName(name) + " belongs to Covey" }

// hiddenName finds what the authorizer is not told of: a new name in ALTER TABLE, or a parent in REFERENCES.
func (s *statement) hiddenName() string {
	if !s.defines() {
		return ""
	}
	l := sqltext.NewLexer(s.text)
	for t := l.Next(); t.Kind != sqltext.End; t = l.Next() {
		if isName(t) && IsHidden(t.Name()) {
			return t.Name()
		}
	}
	return ""
}

// describesHidden reports whether a row from the list of tables is about one that is hidden.
func describesHidden(stmt *sqlite3.Stmt, columns int) bool {
	for i := range columns {
		if stmt.ColumnType(i) != sqlite3.TEXT {
			continue
		}
		text := asString(stmt.ColumnRawText(i))
		if slices.ContainsFunc(hiddenParts, func(p hiddenPart) bool { return text == p.name || text == p.create }) {
			return true
		}
	}
	return false
}

// MayHaveCalls is false if a database lacks CallsTable. It needs no connection, and so is cheap to ask of every object.
func MayHaveCalls(ctx context.Context, view wal.View) (found bool) {
	if view.Pages() == 0 {
		return false
	}
	page, utf8 := make([]byte, wal.PageSize), true
	read := func(n uint32) ([]byte, error) {
		err := wal.ReadPageUntil(ctx, view, n, page)
		utf8 = utf8 && (n != 1 || btree.IsUTF8(page))
		return page, err
	}
	// A row begins with its name, which is never cut in two.
	err := btree.EachSchemaPiece(read, int(view.Pages()), func(p btree.Piece) { found = found || bytes.Contains(p.Bytes, []byte(CallsTable)) })
	return found || err != nil || !utf8
}
