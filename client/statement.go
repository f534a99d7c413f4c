package client

import (
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/govalue"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// effect is what a statement may do, as far as its first words tell.
type effect int

const (
	writes effect = iota
	reads
	// vacuums cannot run in a transaction, so it can have no key, and needs none.
	vacuums
	begins
	saves
	releases
	rewinds
	commits
	rollsBack
)

func effectOf(text string) effect {
	switch sqltext.Verb(text) {
	case "SELECT", "VALUES", "EXPLAIN":
		return reads
	case "VACUUM":
		return vacuums
	case "BEGIN":
		return begins
	case "SAVEPOINT":
		return saves
	case "RELEASE":
		return releases
	case "COMMIT", "END":
		return commits
	case "ROLLBACK":
		for l := sqltext.NewLexer(text); l.Peek().Kind != sqltext.End; {
			if l.Next().Is("TO") {
				return rewinds
			}
		}
		return rollsBack
	}
	return writes
}

func (e effect) opens() bool     { return e == begins || e == saves }
func (e effect) mayCommit() bool { return e == commits || e == releases }

// isScript reports whether text has more than one statement.
func isScript(text string) bool {
	if !strings.Contains(text, ";") {
		return false
	}
	_, rest, _ := sqltext.Cut(text)
	second, _, _ := sqltext.Cut(rest)
	return second != ""
}

// statement is one statement with its arguments.
type statement struct {
	*call.Statement
	effect effect
}

func newStatement(text string, args []any) (statement, error) {
	if isScript(text) {
		return statement{}, &Error{Code: call.CodeManyStatements, Message: "the SQL has several statements, which only an Exec with no arguments can run"}
	}
	s, err := govalue.Statement(text, args)
	return statement{s, effectOf(text)}, publicError(err)
}

// control returns one of the driver's own statements.
func control(text string) statement {
	return statement{&call.Statement{Sql: []byte(text)}, effectOf(text)}
}
