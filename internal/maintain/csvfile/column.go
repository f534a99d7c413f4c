package csvfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/call"
)

// The affinities of SQLite. A new table has the first three.
const (
	typeInteger = "INTEGER"
	typeReal    = "REAL"
	typeText    = "TEXT"
	typeNumeric = "NUMERIC"
	typeAny     = "ANY"
)

// column is what the first reading learns of one column of the file.
type column struct {
	name  string
	index int

	hasText, notInteger bool
	point, comma        markUse
	// values counts the fields that are not empty, and numberLike those that a person would take for numbers.
	values, numberLike int64
	// odd is the first field that is neither a number nor a code.
	odd sighting
	// inexact is the first number that no float holds.
	inexact sighting
	// mark is the decimal mark that its numbers are read with, or zero if the file does not tell.
	mark byte
}

// sighting is the first field of some kind. Its line is zero until there is one.
type sighting struct {
	first string
	line  int
}

func (s *sighting) see(field string, line int) {
	if s.line == 0 {
		// A message shows no more, and a field may be huge.
		s.first, s.line = fmt.Sprintf("%.40s", field), line
	}
}

// markUse is how a column's numbers use one mark.
type markUse struct {
	sighting
	// decimal is set once it cannot be a separator of thousands.
	decimal bool
}

func (c *column) use(mark byte) *markUse {
	if mark == ',' {
		return &c.comma
	}
	return &c.point
}

func (c *column) note(field string, line int) {
	if field == "" {
		return
	}
	c.values++
	n, ok := parseNumber(field)
	if ok || formattedNumber.MatchString(field) {
		c.numberLike++
	}
	if !ok {
		if c.hasText = true; !isCode(field) {
			c.odd.see(field, line)
		}
		return
	}
	c.notInteger = c.notInteger || !n.isInteger
	if !n.isReal {
		c.inexact.see(field, line)
	}
	if n.mark != 0 {
		use := c.use(n.mark)
		use.see(field, line)
		use.decimal = use.decimal || !n.maybeGrouped
	}
}

// chooseMarks goes by the option, a column's own numbers, and then the file's other numbers.
func (f *File) chooseMarks() {
	var points, commas bool
	for _, c := range f.columns {
		points, commas = points || !c.hasText && c.point.decimal, commas || !c.hasText && c.comma.decimal
	}
	for _, c := range f.columns {
		switch delimiter := f.dialect.delimiter; {
		case f.options.Decimal != "":
			c.mark = decimalMarks[f.options.Decimal]
		case delimiter == ',', c.point.decimal:
			c.mark = '.'
		case c.comma.decimal, commas && !points:
			c.mark = ','
		// Spreadsheets use semicolons where the comma is the decimal mark, so only there is 1.234 in doubt.
		// A point in another column does not settle that: it may be in a version or a date.
		case points && !commas && (delimiter != ';' || c.point.line == 0), c.comma.line == 0 && (c.point.line == 0 || delimiter != ';'):
			c.mark = '.'
		}
	}
}

// foreign is the first number with the mark that is not the decimal one.
func (c *column) foreign() sighting {
	switch c.mark {
	case '.':
		return c.comma.sighting
	case ',':
		return c.point.sighting
	}
	return sighting{}
}

// spoiler is what made text of a column that is mostly numbers, if it is one.
func (c *column) spoiler() sighting {
	if 2*c.numberLike < c.values {
		return sighting{}
	}
	if c.notInteger {
		return cmp.Or(c.odd, c.foreign(), c.inexact)
	}
	return cmp.Or(c.odd, c.foreign())
}

// inferredType is the narrowest that changes no value.
func (c *column) inferredType() string {
	switch {
	case c.values == 0, c.hasText, c.foreign().line > 0:
		return typeText
	case !c.notInteger:
		return typeInteger
	case c.inexact.line == 0:
		return typeReal
	}
	return typeText
}

// affinityOf follows SQLite's rules for a declared type.
func affinityOf(declared string) string {
	declared = fold(declared)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
	switch {
	case has("int"):
		return typeInteger
	case has("char", "clob", "text"):
		return typeText
	case has("blob"), declared == "":
		return typeAny
	case has("real", "floa", "doub"): //nolint:misspell // SQLite looks for these four letters.
		return typeReal
	}
	return typeNumeric
}

// target is a column of the file on its way into a column of the table.
type target struct {
	*column
	affinity string
	// strayLine is where a column of numbers first got text.
	strayLine int
}

func newTarget(c *column, affinity string) (*target, error) {
	if affinity == typeAny {
		affinity = c.inferredType()
	}
	if affinity != typeText && c.mark == 0 {
		use := cmp.Or(c.comma, c.point)
		return nil, refuseLine(use.line, "%q in the column %.40q may have decimals or thousands: name the file's decimal mark with --decimal point or --decimal comma", use.first, c.name)
	}
	return &target{column: c, affinity: affinity}, nil
}

// value converts a field. It refuses one that the column's affinity would change.
func (t *target) value(field string, line int, into *call.Value) error {
	if field == "" {
		return nil
	}
	if t.affinity != typeText {
		switch n, ok := parseNumber(field); {
		case ok && n.isInteger && t.affinity != typeReal:
			into.Type, into.Integer = call.Value_TYPE_INTEGER, n.integer
			return nil
		case ok && n.isReal && (n.mark == 0 || n.mark == t.mark):
			into.Type, into.Real = call.Value_TYPE_REAL, n.real
			return nil
		case sqliteNumber.MatchString(field):
			return refuseLine(line, "%.40q would change in the column %.40q, which holds numbers: write it as a plain number, or make the column TEXT", field, t.name)
		case t.strayLine == 0 && t.affinity != typeNumeric: // which is that of dates too
			t.strayLine = line
		}
	}
	into.Type, into.Bytes = call.Value_TYPE_TEXT, []byte(field)
	return nil
}
