package engine

import (
	"strings"
	"unsafe"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

const attachRefusal = "ATTACH and DETACH are not allowed: each object is one database"

// kind says who runs a statement, and on what.
type kind uint8

const (
	// kindRead goes to SQLite with a released view. So does text that is not SQL at all.
	kindRead kind = iota
	// kindWrite goes to SQLite with the writer.
	kindWrite
	// kindRefused fails with statement.failure.
	kindRefused
	// kindPragma is answered by the engine.
	kindPragma
	kindBegin
	kindCommit
	kindRollback
	kindSavepoint
	kindRelease
	kindRollbackTo
)

type beginMode uint8

const (
	beginDeferred beginMode = iota
	beginImmediate
	beginReadOnly
)

// statement is what the first words of a statement tell.
type statement struct {
	text string
	verb string
	// words is a lexer at the first word, past any empty statements.
	words sqltext.Lexer
	kind  kind
	mode  beginMode
	// name is a savepoint's or a pragma's.
	name     string
	value    string
	hasValue bool
	// onTemp is set for PRAGMA temp.name.
	onTemp  bool
	failure *call.Failure
}

// asString views a request's text, which nobody changes during the call.
func asString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// classify reads no more of text than it must. Statements that the engine runs
// itself are read to their end, because SQLite never sees them.
func classify(text string) statement {
	s := statement{text: text, verb: sqltext.Verb(text)}
	l := sqltext.NewLexer(text)
	for l.Accept(";") {
	}
	s.words = l
	if first := l.Next(); endsText(first) {
		return s.refused(call.Fail(call.CodeNoStatement, "the SQL has no statement"))
	}
	switch s.verb {
	case "INSERT", "REPLACE", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "ANALYZE", "REINDEX":
		s.kind = kindWrite
		return s
	case "ATTACH", "DETACH":
		return s.refused(forbidden(attachRefusal))
	case "EXPLAIN":
		if l.Accept("QUERY") {
			l.Accept("PLAN")
		}
		if l.Accept("PRAGMA") { // many take effect when they are prepared
			return s.refused(forbidden("EXPLAIN PRAGMA is not allowed"))
		}
		return s
	case "VACUUM":
		s.parseVacuum(&l)
	case "PRAGMA":
		s.parsePragma(&l)
	case "BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE":
		s.parseControl(&l)
	default:
		return s
	}
	if f := expectEnd(text, l.Next()); f != nil && s.kind != kindRefused {
		s.refused(f)
	}
	return s
}

func (s *statement) refused(f *call.Failure) statement {
	s.kind, s.failure = kindRefused, f
	return *s
}

func (s *statement) parseVacuum(l *sqltext.Lexer) {
	s.kind = kindWrite
	if t := l.Peek(); isName(t) && !t.Is("INTO") {
		l.Next()
	}
	if l.Accept("INTO") {
		s.refused(forbidden("VACUUM INTO is not allowed: use covey export"))
	}
}

func (s *statement) parseControl(l *sqltext.Lexer) {
	switch s.verb {
	case "BEGIN":
		s.kind = kindBegin
		switch {
		case l.Accept("IMMEDIATE"), l.Accept("EXCLUSIVE"):
			s.mode = beginImmediate
		case l.Accept("READONLY"):
			s.mode = beginReadOnly
		default:
			l.Accept("DEFERRED")
		}
		if skipTransaction(l).Is("READONLY") {
			s.mode = beginReadOnly
		}
	case "COMMIT", "END":
		s.kind = kindCommit
		skipTransaction(l)
	case "ROLLBACK":
		s.kind = kindRollback
		if skipTransaction(l); l.Accept("TO") {
			s.kind = kindRollbackTo
			l.Accept("SAVEPOINT")
			s.name = s.expectName(l)
		}
	case "SAVEPOINT":
		s.kind = kindSavepoint
		s.name = s.expectName(l)
	case "RELEASE":
		s.kind = kindRelease
		l.Accept("SAVEPOINT")
		s.name = s.expectName(l)
	}
}

// skipTransaction passes over "TRANSACTION name", and returns the name.
func skipTransaction(l *sqltext.Lexer) sqltext.Token {
	if l.Accept("TRANSACTION") && isName(l.Peek()) && !l.Peek().Is("TO") {
		return l.Next()
	}
	return sqltext.Token{}
}

func (s *statement) expectName(l *sqltext.Lexer) string {
	t := l.Next()
	if !isName(t) {
		s.refused(syntaxError(t))
	}
	return t.Name()
}

// expectEnd refuses text in which t is not the end of the only statement.
func expectEnd(text string, t sqltext.Token) *call.Failure {
	switch {
	case endsText(t):
	case !t.Is(";"):
		return syntaxError(t)
	case hasStatement(text[t.End():]):
		return manyStatements()
	}
	return nil
}

func hasStatement(text string) bool {
	first, _, _ := sqltext.Cut(text)
	return first != ""
}

// endsText is true of an unclosed comment too, as it is for SQLite.
func endsText(t sqltext.Token) bool {
	return t.Kind == sqltext.End || t.Kind == sqltext.Unfinished && t.Text[0] == '/'
}

func isName(t sqltext.Token) bool {
	return t.Kind == sqltext.Word || t.Kind == sqltext.Quoted || t.Kind == sqltext.String
}

func (s *statement) inserts() bool { return s.verb == "INSERT" || s.verb == "REPLACE" }
func (s *statement) changesRows() bool {
	return s.inserts() || s.verb == "UPDATE" || s.verb == "DELETE"
}

func (s *statement) defines() bool {
	return s.verb == "CREATE" || s.verb == "ALTER" || s.verb == "DROP"
}

// makesRoom is true of a statement that may free pages.
func (s *statement) makesRoom() bool {
	return s.verb == "DELETE" || s.verb == "DROP" || s.verb == "VACUUM"
}

func (s *statement) selects() bool { return s.verb == "SELECT" || s.verb == "VALUES" }

// createsTemp is true of CREATE TEMP ..., and of CREATE ... temp.name.
func (s *statement) createsTemp() bool {
	if s.verb != "CREATE" {
		return false
	}
	l := sqltext.NewLexer(s.text)
	l.Next()
	if l.Accept("TEMP") || l.Accept("TEMPORARY") {
		return true
	}
	for t := l.Next(); isName(t); t = l.Next() {
		if l.Accept(".") {
			return strings.EqualFold(t.Name(), "temp")
		}
	}
	return false
}

// foldName copies a name in the lower case of ASCII, which is how SQLite compares names.
func foldName(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}
