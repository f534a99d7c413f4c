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
	for t := l.Next(); t.Kind != End; last, t = t, l.Next() {
		if out.Len() > maxBytes {
			return out.String() + " ..."
		}
		if out.Len() > 0 && t.Offset > last.End() {
			out.WriteByte(' ')
		}
		isName := l.Peek().Is(".") || !distinct && slices.ContainsFunc(namers, last.Is)
		distinct = t.Is("FROM") && last.Is("DISTINCT")
		switch {
		case t.Kind == String, t.Kind == Unfinished, t.Text[0] == '"' && !isName, t.Kind == Word && isNumber(t, last):
			out.WriteByte('?')
		default:
			out.WriteString(t.Text[:min(len(t.Text), maxBytes)])
		}
	}
	return out.String()
}

// isNumber is true of each word of a number, which the lexer cuts at a point: 1.e5 has the word e5.
func isNumber(t, last Token) bool {
	startsWithDigit := func(s string) bool { return s != "" && '0' <= s[0] && s[0] <= '9' }
	return startsWithDigit(t.Text) || last.Is(".") && (t.Text[0]|0x20) == 'e' && startsWithDigit(t.Text[1:])
}
