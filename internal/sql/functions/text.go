package functions

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ncruces/go-sqlite3"
)

// libSQL also replaces concat, concat_ws, ltrim, rtrim and octet_length. Here they stay SQLite's.
var textFamily = []definition{
	pure("text_substring", substring, 2, 3),
	pure("text_slice", slice, 2, 3),
	pure("text_left left", left, 2),
	pure("text_right right", right, 2),

	pure("text_index strpos", position(strings.Index), 2),
	pure("text_last_index", position(lastIndex), 2),
	pure("text_contains", test(strings.Contains), 2),
	pure("text_has_prefix starts_with", test(strings.HasPrefix), 2),
	pure("text_has_suffix", test(strings.HasSuffix), 2),
	pure("text_count", func(c *call) { c.ResultInt(occurrences(c.text(0), c.text(1))) }, 2),
	pure("text_like", like, 2),

	pure("text_split split_part", split, 3),
	scalar("text_join", sqlite3.DETERMINISTIC, join, anyNumber),
	scalar("text_concat", sqlite3.DETERMINISTIC, func(c *call) { c.returnJoined("", 0) }, anyNumber),
	pure("text_repeat repeat", repeat, 2),

	pure("text_ltrim", trim(strings.TrimLeftFunc), 1, 2),
	pure("text_rtrim", trim(strings.TrimRightFunc), 1, 2),
	pure("text_trim btrim", trim(strings.TrimFunc), 1, 2),
	pure("text_lpad lpad", func(c *call) { pad(c, true) }, 2, 3),
	pure("text_rpad rpad", func(c *call) { pad(c, false) }, 2, 3),

	pure("text_upper", func(c *call) { changeCase(c, unicode.ToUpper) }, 1),
	pure("text_lower", func(c *call) { changeCase(c, unicode.ToLower) }, 1),
	pure("text_casefold", func(c *call) { changeCase(c, fold) }, 1),
	pure("text_title", title, 1),

	pure("text_replace", replace, 3, 4),
	pure("text_translate translate", translate, 3),
	pure("text_reverse reverse", reverse, 1),

	pure("text_length char_length character_length", func(c *call) { c.ResultInt(utf8.RuneCountInString(c.text(0))) }, 1),
	pure("text_size", func(c *call) { c.ResultInt(len(c.text(0))) }, 1),
	pure("text_bitsize bit_length", func(c *call) { c.ResultInt(8 * len(c.text(0))) }, 1),
}

// substring counts the places before the first character towards its length, as PostgreSQL does.
func substring(c *call) {
	text, start := c.text(0), c.integer(1, "start")-1
	if len(c.args) > 2 {
		length := c.integer(2, "length")
		if length < 0 {
			c.fail("length parameter should not be negative")
		}
		text = take(text, start+length)
	}
	c.returnText(skip(text, start))
}

func slice(c *call) {
	text := c.text(0)
	offset := func(place int) int {
		if place < 0 {
			return utf8.RuneCountInString(text) + place
		}
		return place - 1
	}
	start, end := offset(c.integer(1, "start")), len(text)
	if len(c.args) > 2 {
		end = offset(c.integer(2, "end"))
	}
	c.returnText(skip(take(text, end), start))
}

func left(c *call) {
	text, n := c.text(0), c.integer(1, "length")
	if n < 0 {
		n += utf8.RuneCountInString(text)
	}
	c.returnText(take(text, n))
}

func right(c *call) {
	text, n := c.text(0), c.integer(1, "length")
	if n >= 0 {
		n -= utf8.RuneCountInString(text)
	}
	c.returnText(skip(text, -n))
}

func position(find func(text, part string) int) func(*call) {
	return func(c *call) {
		text := c.text(0)
		if at := find(text, c.text(1)); at < 0 {
			c.ResultInt(0)
		} else {
			c.ResultInt(utf8.RuneCountInString(text[:at]) + 1)
		}
	}
}

// lastIndex finds an empty text at the last character, as libSQL does.
func lastIndex(text, part string) int {
	if part != "" {
		return strings.LastIndex(text, part)
	}
	_, size := utf8.DecodeLastRuneInString(text)
	return len(text) - max(size, 1)
}

func test(holds func(text, part string) bool) func(*call) {
	return func(c *call) { c.ResultBool(holds(c.text(0), c.text(1))) }
}

func occurrences(text, part string) int {
	if part == "" {
		return 0
	}
	return strings.Count(text, part)
}

// like has only ever to go back to the last %.
func like(c *call) {
	pattern, text := c.text(0), c.text(1)
	var retryPattern, retryText string
	for text != "" && c.step(1) {
		wanted, wantedSize := utf8.DecodeRuneInString(pattern)
		got, gotSize := utf8.DecodeRuneInString(text)
		switch {
		case wanted == '%':
			pattern = pattern[1:]
			retryPattern, retryText = pattern, text
		case pattern != "" && (wanted == '_' || fold(wanted) == fold(got)):
			pattern, text = pattern[wantedSize:], text[gotSize:]
		case retryText != "":
			retryText = skip(retryText, 1)
			pattern, text = retryPattern, retryText
		default:
			c.ResultBool(false)
			return
		}
	}
	c.ResultBool(strings.TrimLeft(pattern, "%") == "")
}

func split(c *call) {
	text, separator, n := c.text(0), c.text(1), c.integer(2, "part")
	parts := occurrences(text, separator) + 1
	if n == 0 {
		c.fail("part parameter should not be 0")
	} else if n < 0 {
		n += parts + 1
	}
	if n < 1 || n > parts {
		text = ""
	} else if parts > 1 {
		for ; n > 1 && c.step(1); n-- {
			_, text, _ = strings.Cut(text, separator)
		}
		text, _, _ = strings.Cut(text, separator)
	}
	c.returnText(text)
}

func join(c *call) {
	if len(c.args) == 0 || !isNull(c.args[0]) {
		c.returnJoined(c.textOr(0, ""), 1)
	}
}

// returnJoined joins the arguments from first on, and leaves out NULLs.
func (c *call) returnJoined(separator string, first int) {
	if len(c.args) <= first {
		c.fail("too few parameters: expected at least %d", first+1)
	}
	before := ""
	for i := first; i < len(c.args); i++ {
		if !isNull(c.args[i]) && c.write(before) && c.write(c.text(i)) {
			before = separator
		}
	}
	c.returnWritten()
}

func repeat(c *call) {
	c.writeRepeated(c.text(0), c.integer(1, "count"))
	c.returnWritten()
}

func (c *call) writeRepeated(text string, times int) {
	if text == "" || times <= 0 || !c.grow(len(text)*times) {
		return
	}
	// A short text goes many at a time.
	if many := min(times, pieceBytes/len(text)); many > 1 {
		piece := strings.Repeat(text, many)
		for times >= many && c.write(piece) {
			times -= many
		}
	}
	for times > 0 && c.write(text) {
		times--
	}
}

func trim(trimFunc func(string, func(rune) bool) string) func(*call) {
	return func(c *call) {
		set := c.textOr(1, " ")
		c.returnText(trimFunc(c.text(0), func(r rune) bool { return c.step(len(set)) && strings.ContainsRune(set, r) }))
	}
}

// pad also cuts a text that is too long.
func pad(c *call, before bool) {
	length, fill := c.integer(1, "length"), c.textOr(2, " ")
	text := take(c.text(0), length)
	lacking, fillLength := length-utf8.RuneCountInString(text), utf8.RuneCountInString(fill)
	if lacking <= 0 || fill == "" {
		c.returnText(text)
		return
	}
	times, rest := lacking/fillLength, take(fill, lacking%fillLength)
	if c.grow(len(text) + times*len(fill) + len(rest)); !before {
		c.write(text)
	}
	c.writeRepeated(fill, times)
	if c.write(rest); before {
		c.write(text)
	}
	c.returnWritten()
}

func changeCase(c *call, change func(rune) rune) {
	text := c.text(0)
	for ok := c.grow(len(text)); ok && text != ""; {
		r, size := utf8.DecodeRuneInString(text)
		if changed := change(r); changed == r {
			ok = c.write(text[:size])
		} else {
			ok = c.writeRune(changed)
		}
		text = text[size:]
	}
	c.returnWritten()
}

func title(c *call) {
	inWord := false
	changeCase(c, func(r rune) rune {
		first := !inWord
		if inWord = unicode.In(r, unicode.Letter, unicode.Digit, unicode.Pc); first {
			return unicode.ToUpper(r)
		}
		return unicode.ToLower(r)
	})
}

func replace(c *call) {
	text, old, replacement, most := c.text(0), c.text(1), c.text(2), math.MaxInt
	if len(c.args) > 3 {
		most = max(0, c.integer(3, "count"))
	}
	n := min(most, occurrences(text, old))
	for ok := c.grow(len(text) + n*(len(replacement)-len(old))); ok && n > 0; n-- {
		var before string
		before, text, _ = strings.Cut(text, old)
		ok = c.write(before) && c.write(replacement)
	}
	c.write(text)
	c.returnWritten()
}

// translate drops the characters for which its third argument is too short.
func translate(c *call) {
	text, from, to := c.text(0), c.text(1), c.text(2)
	for c.grow(len(text)); text != "" && c.step(len(from)); {
		var character string
		character, text = cutCharacter(text)
		if before, _, found := strings.Cut(from, character); found {
			character, _ = cutCharacter(skip(to, utf8.RuneCountInString(before)))
		}
		c.write(character)
	}
	c.returnWritten()
}

func reverse(c *call) {
	text := c.text(0)
	for ok := c.grow(len(text)); ok && text != ""; {
		_, size := utf8.DecodeLastRuneInString(text)
		ok, text = c.write(text[len(text)-size:]), text[:len(text)-size]
	}
	c.returnWritten()
}
