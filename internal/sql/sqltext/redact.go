package sqltext

import (
	"slices"
	"strings"
)

// namers are the keywords that a name follows, and never a value.
var namers = []string{"FROM", "JOIN", "INTO", "UPDATE", "TABLE", "INDEX", "VIEW", "TRIGGER", "."}

// Redact returns up to about maxBytes of a statement, on one line, with no comment and with ? for each literal.
// SQLite reads a word in double quotes as text if it names nothing, so that is kept only where it must be a name.
func Redact(text string, maxBytes int) string {
	var out strings.Builder
	l := NewLexer(text)
	var last Token
	distinct := false // IS DISTINCT FROM is followed by a value
	inLiteral := false
	for t := l.Next(); t.Kind != End; last, t = t, l.Next() {
		if out.Len() > maxBytes {
			return out.String() + " ..."
		}
		if out.Len() > 0 && t.Offset > last.End() {
			out.WriteByte(' ')
			inLiteral = false
		}
		isName := l.Peek().Is(".") || !distinct && slices.ContainsFunc(namers, last.Is)
		distinct = t.Is("FROM") && last.Is("DISTINCT")
		literal := t.Kind == String || t.Kind == Unfinished || t.Text[0] == '"' && !isName || isPieceOfLiteral(t, l.Peek(), inLiteral)
		switch {
		case !literal:
			out.WriteString(t.Text[:min(len(t.Text), maxBytes)])
		case !inLiteral:
			out.WriteByte('?')
		}
		inLiteral = literal
	}
	return out.String()
}

// isPieceOfLiteral is true of the tokens that the lexer cuts a number or a blob into: 1.e5 has three, and x'AB' two.
func isPieceOfLiteral(t, next Token, inLiteral bool) bool {
	startsWithDigit := func(s string) bool { return s != "" && '0' <= s[0] && s[0] <= '9' }
	switch touchesNext := next.Offset == t.End(); {
	case t.Is("."):
		return inLiteral || touchesNext && startsWithDigit(next.Text)
	case t.Kind != Word:
		return false
	case t.Is("X"):
		return touchesNext && next.Kind == String
	}
	return startsWithDigit(t.Text) || inLiteral && (t.Text[0]|0x20) == 'e' && startsWithDigit(t.Text[1:])
}
