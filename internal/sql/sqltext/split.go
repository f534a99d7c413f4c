package sqltext

import (
	"iter"
	"slices"
	"strings"
)

// Cut splits text after its first statement, passing over empty ones. The
// statement runs from its first token through its semicolon, which for a
// trigger is the one after END.
//
// If text ends before that semicolon, complete is false, statement is all that
// there is of it (empty if there is only space and comments), and rest is empty.
func Cut(text string) (statement, rest string, complete bool) {
	l := NewLexer(text)
	for l.Accept(";") {
	}
	first := l.Peek()
	if first.Kind == End || isOpenComment(first) {
		return "", "", false
	}
	trigger := beginsTrigger(l)
	var last, beforeLast Token
	for t := l.Next(); t.Kind != End; t = l.Next() {
		if t.Is(";") && (!trigger || last.Is("END") && beforeLast.Is(";")) {
			return text[first.Offset:t.End()], text[t.End():], true
		}
		beforeLast, last = last, t
	}
	return text[first.Offset:], "", false
}

func isOpenComment(t Token) bool { return t.Kind == Unfinished && t.Text[0] == '/' }

func beginsTrigger(l Lexer) bool {
	if l.Accept("EXPLAIN") && l.Accept("QUERY") {
		l.Accept("PLAN")
	}
	if !l.Accept("CREATE") {
		return false
	}
	_ = l.Accept("TEMP") || l.Accept("TEMPORARY")
	return l.Accept("TRIGGER")
}

// Statements yields each statement of a script. The last may lack its semicolon.
func Statements(script string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for statement, rest, _ := Cut(script); statement != "" && yield(statement); {
			statement, rest, _ = Cut(rest)
		}
	}
}

// Split returns each statement of a script. The last may lack its semicolon.
func Split(script string) []string { return slices.Collect(Statements(script)) }

// Complete reports whether text ends with a statement's closing semicolon,
// space and comments aside: a shell need not ask for another line.
func Complete(text string) bool {
	for {
		statement, rest, complete := Cut(text)
		if !complete {
			return statement == "" && endsInSemicolon(text)
		}
		if Blank(rest) {
			return true
		}
		text = rest
	}
}

func endsInSemicolon(text string) bool {
	l := NewLexer(text)
	var last Token
	for t := l.Next(); t.Kind != End; t = l.Next() {
		last = t
	}
	return last.Is(";")
}

// Blank reports whether text is only space and closed comments.
func Blank(text string) bool { return NewLexer(text).Peek().Kind == End }

// FirstKeyword returns the first word of the first statement in upper case, or
// an empty string if it does not begin with a word.
func FirstKeyword(text string) string {
	l := NewLexer(text)
	for l.Accept(";") {
	}
	if t := l.Next(); t.Kind == Word {
		return strings.ToUpper(t.Text)
	}
	return ""
}

// Verb is FirstKeyword, except that it looks past a WITH clause to the SELECT,
// VALUES, INSERT, REPLACE, UPDATE or DELETE that follows it.
func Verb(text string) string {
	if keyword := FirstKeyword(text); keyword != "WITH" {
		return keyword
	}
	l := NewLexer(text)
	depth, afterBracket := 0, false
	for t := l.Next(); t.Kind != End; t = l.Next() {
		switch {
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		case depth == 0 && afterBracket && t.Kind == Word && !t.Is("AS"):
			return strings.ToUpper(t.Text)
		}
		afterBracket = t.Is(")")
	}
	return "WITH"
}

// QuoteName returns name as a quoted identifier.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
