package csvfile

import (
	"regexp"
	"strconv"
	"strings"
)

var decimalMarks = map[string]byte{"point": '.', "comma": ','}

// number is a field that can be stored as one without a change of its value.
type number struct {
	// mark is its decimal mark, or zero if it has none.
	mark byte
	// maybeGrouped is set if the mark could as well separate thousands, as in 1,234.
	maybeGrouped bool

	isInteger, isReal bool
	integer           int64
	real              float64
}

// parseNumber takes plain decimals, and exponents as programs print them. Any other
// spelling, such as 00501, +1 or 1e3, may be a code whose very characters matter.
func parseNumber(field string) (n number, ok bool) {
	digits := strings.TrimPrefix(field, "-")
	whole := digits[:len(digits)-len(strings.TrimLeft(digits, "0123456789"))]
	if whole == "" || len(whole) > 1 && whole[0] == '0' {
		return n, false
	}
	rest, decimals := digits[len(whole):], 0
	if rest != "" && (rest[0] == '.' || rest[0] == ',') {
		n.mark, decimals = rest[0], len(rest)-1
		n.maybeGrouped = decimals == 3 && len(whole) <= 3 && whole != "0"
	}
	text := strings.Replace(field, ",", ".", 1)
	var err error
	if n.real, err = strconv.ParseFloat(text, 64); err != nil || n.real == 0 && field[0] == '-' {
		return n, false
	}
	switch {
	case rest == "":
		n.integer, err = strconv.ParseInt(text, 10, 64)
		n.isInteger, n.isReal = err == nil, err == nil && spells(text, n.real, 0)
	case strings.ContainsAny(rest, "eE"):
		decimals = max(strings.IndexAny(rest, "eE")-1, 0)
		n.maybeGrouped, n.isReal = false, strings.EqualFold(text, strconv.FormatFloat(n.real, 'e', decimals, 64))
	default:
		n.isReal = decimals > 0 && spells(text, n.real, decimals)
	}
	return n, n.isInteger || n.isReal
}

// spells reports whether a float has all the digits of text: 12.50 is 12.5, but 0.12345678901234567890 is no float.
func spells(text string, value float64, decimals int) bool {
	return strconv.FormatFloat(value, 'f', decimals, 64) == text ||
		decimals > 0 && strconv.FormatFloat(value, 'f', -1, 64) == strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

// sqliteNumber is text that SQLite turns into a number in a column of numbers.
var sqliteNumber = regexp.MustCompile(`^[\s\v]*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?[\s\v]*$`)

// formattedNumber is what a person reads as a number: $1,234.50, (12) or 15 %.
var formattedNumber = regexp.MustCompile(`^[\s(]*[-+−]?\p{Sc}?\pZ?\pN+([.,'\pZ]\pN{3})*([.,．]\pN+)?([eE][-+]?\d+)?\pZ?[-)%\p{Sc}]?\s*$`)

// isCode is true of a postcode, a telephone number or a long id, which nobody wants as a number.
func isCode(field string) bool {
	return strings.Trim(strings.TrimPrefix(field, "+"), "0123456789") == ""
}
