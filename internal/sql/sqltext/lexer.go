// Package sqltext reads SQL as SQLite's tokenizer does, without SQLite: it
// finds tokens, the ends of statements and their first keywords.
package sqltext

import "strings"

// Kind classifies a token.
type Kind uint8

// The kinds of token. White space and comments are not tokens.
const (
	// End marks the end of the text.
	End Kind = iota
	// Word is a keyword, a bare name or a run of digits.
	Word
	// Quoted is a name in double quotes, backticks or square brackets.
	Quoted
	// String is a literal in single quotes.
	String
	// Parameter is ?, ?1, :name, @name or $name.
	Parameter
	// Symbol is one byte of punctuation.
	Symbol
	// Unfinished is a literal, quoted name or block comment that the text ends in.
	Unfinished
)

const byteOrderMark = "\xef\xbb\xbf"

// Token is a piece of SQL text.
type Token struct {
	Kind Kind
	// Text is the token as written, with its quotes.
	Text string
	// Offset is where Text begins in the input.
	Offset int
}

// End is the offset just past the token.
func (t Token) End() int { return t.Offset + len(t.Text) }

// Is reports whether t is the keyword, in any case, or the symbol.
func (t Token) Is(text string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && len(t.Text) == len(text) && strings.EqualFold(t.Text, text)
}

// Name returns the token without its quotes.
func (t Token) Name() string {
	if t.Kind != Quoted && t.Kind != String {
		return t.Text
	}
	quote, inner := t.Text[:1], t.Text[1:len(t.Text)-1]
	if quote == "[" {
		return inner
	}
	return strings.ReplaceAll(inner, quote+quote, quote)
}

// Lexer yields the tokens of a text. A copy of it is a bookmark.
type Lexer struct {
	text string
	at   int
}

// NewLexer starts at the beginning of text.
func NewLexer(text string) Lexer { return Lexer{text: text} }

// Has reports whether a keyword is among the tokens that are still to come, and takes none of them.
func (l Lexer) Has(keyword string) bool {
	for t := l.Next(); t.Kind != End; t = l.Next() {
		if t.Is(keyword) {
			return true
		}
	}
	return false
}

// Next returns the next token, and End for ever after the last.
func (l *Lexer) Next() Token {
	closed := l.skipSpace()
	start, kind := l.at, Unfinished
	switch {
	case !closed:
		l.at = len(l.text)
	case l.at == len(l.text):
		kind = End
	default:
		kind = l.scan()
	}
	return Token{Kind: kind, Text: l.text[start:l.at], Offset: start}
}

// Peek returns the next token without taking it.
func (l Lexer) Peek() Token { return l.Next() }

// Accept takes the next token if it is the keyword or symbol.
func (l *Lexer) Accept(text string) bool {
	ahead := *l
	if !ahead.Next().Is(text) {
		return false
	}
	*l = ahead
	return true
}

// skipSpace reports false if it stopped at a block comment that never ends.
func (l *Lexer) skipSpace() bool {
	for l.at < len(l.text) {
		switch rest := l.text[l.at:]; {
		case isSpace(rest[0]):
			l.at++
		case strings.HasPrefix(rest, "--"):
			line, _, _ := strings.Cut(rest, "\n")
			l.at += len(line)
		case strings.HasPrefix(rest, "/*"):
			end := strings.Index(rest[2:], "*/")
			if end < 0 {
				return false
			}
			l.at += end + 4
		case strings.HasPrefix(rest, byteOrderMark):
			l.at += len(byteOrderMark)
		default:
			return true
		}
	}
	return true
}

func (l *Lexer) scan() Kind {
	c := l.text[l.at]
	l.at++
	switch c {
	case '\'':
		return l.quoted(c, String)
	case '"', '`':
		return l.quoted(c, Quoted)
	case '[':
		return l.quoted(']', Quoted)
	case '?':
		for l.at < len(l.text) && '0' <= l.text[l.at] && l.text[l.at] <= '9' {
			l.at++
		}
		return Parameter
	case ':', '@', '$', '#':
		return l.parameter()
	}
	if !isWordByte(c) {
		return Symbol
	}
	l.word()
	return Word
}

func (l *Lexer) word() {
	for l.at < len(l.text) && isWordByte(l.text[l.at]) {
		l.at++
	}
}

// parameter knows Tcl's $a::b(c), whose brackets may hide a quote or a semicolon.
func (l *Lexer) parameter() Kind {
	named := false
	for {
		start := l.at
		l.word()
		named = named || l.at > start
		if !strings.HasPrefix(l.text[l.at:], "::") {
			break
		}
		l.at += 2
	}
	if named && strings.HasPrefix(l.text[l.at:], "(") {
		for l.at < len(l.text) && !isSpace(l.text[l.at]) && l.text[l.at-1] != ')' {
			l.at++
		}
	}
	return Parameter
}

func (l *Lexer) quoted(closer byte, kind Kind) Kind {
	for {
		i := strings.IndexByte(l.text[l.at:], closer)
		if i < 0 {
			l.at = len(l.text)
			return Unfinished
		}
		l.at += i + 1
		if closer == ']' || l.at == len(l.text) || l.text[l.at] != closer {
			return kind
		}
		l.at++
	}
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c >= 0x80
}
