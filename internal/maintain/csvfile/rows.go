package csvfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coveydb/covey/internal/call"
)

// maxFields is the width of a spreadsheet, whose empty columns may all be saved.
const maxFields = 16384

// row is valid until the next is read.
type row struct {
	fields []string
	// line is where it begins.
	line int
}

// rowReader yields the rows that hold anything.
type rowReader struct {
	csv     *csv.Reader
	dialect dialect
}

// text reads the file from its start, as UTF-8 or as a byte order mark says.
func (f *File) text() io.Reader {
	return transform.NewReader(io.NewSectionReader(f.spool, 0, f.sizeBytes), unicode.BOMOverride(transform.Nop))
}

func (f *File) rows() rowReader {
	return newRowReader(f.text(), f.dialect, f.options.Limits.ValueBytes)
}

func newRowReader(text io.Reader, d dialect, maxRowBytes int64) rowReader {
	r := csv.NewReader(&fence{in: bufio.NewReader(text), delimiter: d.delimiter, maxRowBytes: maxRowBytes, line: 1, rowLine: 1})
	r.Comma, r.TrimLeadingSpace, r.FieldsPerRecord, r.ReuseRecord = rune(d.delimiter), d.padded, -1, true
	return rowReader{r, d}
}

// next returns io.EOF after the last row.
func (r rowReader) next() (row, error) {
	for {
		fields, err := r.csv.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, explainQuotes(bad)
		} else if err != nil {
			return row{}, err
		}
		line, _ := r.csv.FieldPos(0)
		if r.dialect.declared && line == 1 || !slices.ContainsFunc(fields, func(field string) bool { return !isBlank(field) }) {
			continue
		}
		return row{fields, line}, r.checkText(fields)
	}
}

func explainQuotes(bad *csv.ParseError) error {
	if errors.Is(bad.Err, csv.ErrBareQuote) {
		return refuseLine(bad.Line, `a value has a quote, but does not begin with one: put quotes around it, and write "" for each quote within`)
	}
	return refuseLine(bad.StartLine, `a quoted value is not closed, or goes on after its closing quote: write "" for each quote within it`)
}

func (r rowReader) checkText(fields []string) error {
	for i, field := range fields {
		line, _ := r.csv.FieldPos(i)
		switch {
		case strings.IndexByte(field, 0) >= 0:
			return refuseLine(line, "there is a NUL character: the file is not text, or is UTF-16 with no byte order mark. Save it as CSV in UTF-8")
		case !utf8.ValidString(field):
			return refuseLine(line, "the value %.40q is not UTF-8: save the file as CSV in UTF-8, or convert it with iconv", field)
		}
	}
	return nil
}

// fence bounds a row, which encoding/csv holds whole however long or wide it
// is. It also ends a row at a lone CR, as a spreadsheet on a Mac may.
type fence struct {
	in          *bufio.Reader
	delimiter   byte
	maxRowBytes int64

	quoted        bool
	line, rowLine int
	rowBytes      int64
	delimiters    int
	err           error
}

func (f *fence) Read(p []byte) (int, error) {
	if f.err != nil {
		return 0, f.err
	}
	n, err := f.in.Read(p)
	for i, c := range p[:n] {
		if c == '\r' && !f.quoted && !f.lineFeedFollows(p[i+1:n]) {
			c, p[i] = '\n', '\n'
		}
		if f.err = f.count(c); f.err != nil {
			return i, f.err
		}
	}
	return n, err
}

func (f *fence) lineFeedFollows(rest []byte) bool {
	if len(rest) == 0 {
		rest, _ = f.in.Peek(1) // the next read meets any error again
	}
	return len(rest) > 0 && rest[0] == '\n'
}

func (f *fence) count(c byte) error {
	f.rowBytes++
	switch {
	case c == '"':
		f.quoted = !f.quoted
	case c == '\n':
		if f.line++; !f.quoted {
			f.rowLine, f.rowBytes, f.delimiters = f.line, 0, 0
		}
	case c == f.delimiter && !f.quoted:
		if f.delimiters++; f.delimiters > maxFields {
			return refuseLine(f.rowLine, "the row has more than %d fields", maxFields)
		}
	}
	if f.rowBytes > f.maxRowBytes {
		return call.Fail(call.CodeLimitExceeded, "line %d: the row is larger than %g MB (LIMIT_VALUE_MB), or has a quote that is not closed", f.rowLine, float64(f.maxRowBytes)/mebibyte)
	}
	return nil
}
