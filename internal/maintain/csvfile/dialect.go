package csvfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const (
	sampleBytes = 256 << 10
	sampleRows  = 100
	// usualDelimiters are those that a file need not declare.
	usualDelimiters = ",;\t|"
)

// declaration is the first line by which Excel is told a file's delimiter.
var declaration = regexp.MustCompile(`^sep=(.)[\r\n]`)

// otherFormats are what people send by mistake, by their first bytes.
var otherFormats = map[string]string{
	"SQLite format 3\x00": "a SQLite database, not CSV: import it without --table",
	"PK\x03\x04":          "a workbook or a zip archive, not CSV: save the sheet as CSV in UTF-8, or unpack it",
	"\xd0\xcf\x11\xe0":    "a workbook, not CSV: save the sheet as CSV in UTF-8",
	"\x1f\x8b":            "compressed with gzip: pipe it through gunzip",
	"PRAGMA foreign_keys": "a SQL dump, not CSV: import it without --table",
	"BEGIN TRANSACTION;":  "a SQL dump, not CSV: import it without --table",
}

// dialect is how a file separates its fields.
type dialect struct {
	delimiter byte
	// declared is set if the first line is a declaration, and padded if spaces follow each delimiter.
	declared, padded bool
}

// delimiterNamed returns zero for what cannot be one.
func delimiterNamed(name string) byte {
	switch {
	case name == "tab", name == `\t`:
		return '\t'
	case len(name) == 1 && strings.Contains(usualDelimiters+" !#$%&*/:=@^~", name):
		return name[0]
	}
	return 0
}

// shape is what the start of a file looks like in one dialect.
type shape struct {
	dialect
	header row
	// rows counts those below the header, wide those with several fields, and even those with as many as the header.
	rows, wide, even int
}

func shapeOf(sample string, d dialect) shape {
	s := shape{dialect: d}
	rows := newRowReader(strings.NewReader(sample), d, sampleBytes)
	// The sample may end within a row. Whatever is wrong is reported when the file is read.
	for r, _ := rows.next(); r.fields != nil && s.rows < sampleRows; r, _ = rows.next() {
		if s.header.fields == nil {
			s.header = row{slices.Clone(r.fields), r.line}
			continue
		}
		s.rows++
		if len(r.fields) > 1 {
			s.wide++
		}
		if len(r.fields) == len(s.header.fields) {
			s.even++
		}
	}
	names := s.header.fields
	if !d.padded && d.delimiter > ' ' && len(names) > 1 && !slices.ContainsFunc(names[1:], func(name string) bool { return !strings.HasPrefix(name, " ") }) {
		d.padded = true
		return shapeOf(sample, d)
	}
	return s
}

// dialectOf goes by the header, and by the rows where that has several delimiters.
func dialectOf(sample string, delimiter byte) (dialect, error) {
	for prefix, what := range otherFormats {
		if strings.HasPrefix(sample, prefix) {
			return dialect{}, refuse("the file is %s", what)
		}
	}
	given := dialect{delimiter: delimiter}
	if match := declaration.FindStringSubmatch(sample); match != nil {
		given = dialect{delimiter: cmp.Or(delimiter, delimiterNamed(match[1])), declared: true}
	}
	if given.delimiter != 0 {
		return shapeOf(sample, given).dialect, nil
	}
	var splitting, others []shape
	for _, given.delimiter = range []byte(usualDelimiters) {
		if s := shapeOf(sample, given); len(s.header.fields) > 1 {
			splitting = append(splitting, s)
		} else {
			others = append(others, s)
		}
	}
	slices.SortStableFunc(splitting, func(a, b shape) int { return b.even - a.even })
	switch {
	case len(splitting) > 1 && splitting[0].even == splitting[1].even:
		return dialect{}, refuseLine(splitting[0].header.line, "either %q or %q may separate the columns: say which with --delimiter", splitting[0].delimiter, splitting[1].delimiter)
	case len(splitting) > 0:
		return splitting[0].dialect, nil
	}
	for _, s := range others {
		if s.wide > s.rows/2 {
			return dialect{}, refuseLine(s.header.line, "the header has one column, but most rows have %q: remove any title above the header, or, if there is only one column, give a --delimiter that the file does not use, such as ';'", s.delimiter)
		}
	}
	return others[0].dialect, nil
}

// Resembles reports whether text, the start of a file, has several named columns, and rows to match.
func Resembles(text string) bool {
	if declaration.MatchString(text) {
		return true
	}
	return slices.ContainsFunc([]byte(usualDelimiters), func(delimiter byte) bool {
		s := shapeOf(text, dialect{delimiter: delimiter})
		return len(slices.DeleteFunc(s.header.fields, isBlank)) > 1 && s.even > s.rows/2
	})
}
