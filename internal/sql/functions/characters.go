package functions

import (
	"cmp"
	"unicode"
	"unicode/utf8"
)

// A byte that is not UTF-8 counts as one character, and is kept as it is.

// cutCharacter splits a text after its first character, if it has one.
func cutCharacter(text string) (first, rest string) {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size], text[size:]
}

// skip returns a text without its first n characters.
func skip(text string, n int) string {
	for at := range text {
		if n--; n < 0 {
			return text[at:]
		}
	}
	return ""
}

// take returns the first n characters of a text.
func take(text string, n int) string { return text[:len(text)-len(skip(text, n))] }

// fold is Unicode's simple case folding, which leaves Turkish's two i's alone, and takes Cherokee to capitals.
func fold(r rune) rune {
	if r == 'İ' || r == 'ı' {
		return r
	}
	if r = unicode.ToUpper(r); r > unicode.MaxLatin1 && unicode.Is(unicode.Cherokee, r) {
		return r
	}
	return unicode.ToLower(r)
}

// compareFolded is the collation text_nocase.
func compareFolded(a, b []byte) int {
	for len(a) > 0 && len(b) > 0 {
		x, xSize := utf8.DecodeRune(a)
		y, ySize := utf8.DecodeRune(b)
		if order := cmp.Compare(fold(x), fold(y)); order != 0 {
			return order
		}
		a, b = a[xSize:], b[ySize:]
	}
	return cmp.Compare(len(a), len(b))
}

// runes copies an argument's characters.
func (c *call) runes(i int) []rune {
	const runeBytes = 4
	text := c.text(i)
	if !c.hold(runeBytes * int64(len(text))) {
		return nil
	}
	all := make([]rune, 0, len(text))
	for _, r := range text {
		if !c.step(1) {
			return nil
		}
		all = append(all, r)
	}
	return all
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || b == '_' || isDigit(b)
}
