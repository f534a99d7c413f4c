package shell

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// printer writes one result. Its writer keeps any error.
type printer interface {
	// row may not keep the slice.
	row(values []any)
	end()
}

// output is what every printer is given.
type output struct {
	w        *bufio.Writer
	names    []string
	headers  bool
	terminal bool
}

var formats = map[string]func(output) printer{
	"table": newTable,
	"json":  func(o output) printer { return &jsonPrinter{output: o} },
	"csv":   func(o output) printer { return newDelimited(o, ",", csvField) },
	"list":  func(o output) printer { return newDelimited(o, "|", listField) },
	"line":  func(o output) printer { return &linePrinter{output: o} },
}

// Formats returns the names of the output formats.
func Formats() []string { return slices.Sorted(maps.Keys(formats)) }

// unsafe reports whether a terminal would act on a character, or reorder a line for it.
func unsafe(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// escape spells out invalid bytes and unsafe characters, except those in keep.
func escape(text, keep string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		part := text[:size]
		if r == utf8.RuneError && size == 1 || unsafe(r) && !strings.ContainsRune(keep, r) {
			part = strings.Trim(strconv.QuoteToASCII(part), `"`)
		}
		escaped.WriteString(part)
		text = text[size:]
	}
	return escaped.String()
}

// spell returns a value as plain text.
func spell(value any) string {
	switch v := value.(type) {
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return spellReal(v)
	case string:
		return v
	case []byte:
		return fmt.Sprintf("x'%x'", v)
	}
	return "NULL"
}

// spellReal loses no digit, and never looks like an integer.
func spellReal(v float64) string {
	if math.IsInf(v, 0) {
		return strconv.Itoa(int(math.Copysign(9, v))) + "e999"
	}
	if size := math.Abs(v); size >= 1e15 || size != 0 && size < 1e-4 {
		return strconv.FormatFloat(v, 'e', -1, 64)
	}
	text := strconv.FormatFloat(v, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// delimited prints a row on a line.
type delimited struct {
	output
	separator string
	field     func(any) string
}

func newDelimited(o output, separator string, field func(any) string) printer {
	p := delimited{o, separator, field}
	if o.headers {
		names := make([]any, len(o.names))
		for i, name := range o.names {
			names[i] = name
		}
		p.row(names)
	}
	return p
}

func (p delimited) row(values []any) {
	fields := make([]string, len(values))
	for i, value := range values {
		if fields[i] = p.field(value); p.terminal {
			fields[i] = escape(fields[i], "")
		}
	}
	fmt.Fprintln(p.w, strings.Join(fields, p.separator))
}

func (delimited) end() {}

func listField(value any) string {
	if value == nil {
		return ""
	}
	return spell(value)
}

// csvField quotes by hand because encoding/csv cannot tell NULL from empty text.
func csvField(value any) string {
	text, isText := value.(string)
	if !isText {
		return listField(value)
	}
	text = inert(text)
	if text == "" || strings.ContainsAny(text, ",;\"\t\r\n") || text != strings.TrimSpace(text) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// jsonPrinter prints an array with an object for each row.
type jsonPrinter struct {
	output
	began bool
}

func (p *jsonPrinter) row(values []any) {
	fields := make([]string, len(values))
	for i, value := range values {
		fields[i] = jsonString(p.names[i]) + ":" + jsonValue(value)
	}
	opening := ",\n"
	if !p.began {
		opening, p.began = "[", true
	}
	fmt.Fprintf(p.w, "%s{%s}", opening, strings.Join(fields, ","))
}

func (p *jsonPrinter) end() {
	if !p.began {
		fmt.Fprint(p.w, "[")
	}
	fmt.Fprintln(p.w, "]")
}

func jsonValue(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return jsonString(v)
	case []byte:
		return `{"base64":"` + base64.StdEncoding.EncodeToString(v) + `"}`
	}
	return spell(value)
}

// jsonString escapes more than encoding/json, which passes DEL and C1 controls on.
func jsonString(text string) string {
	quoted := []byte{'"'}
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\n\r\t", r); {
		case short >= 0:
			quoted = append(quoted, '\\', `"\nrt`[short])
		case unsafe(r):
			quoted = fmt.Appendf(quoted, `\u%04x`, r)
		default:
			quoted = utf8.AppendRune(quoted, r)
		}
	}
	return string(append(quoted, '"'))
}

// linePrinter prints a line for each value.
type linePrinter struct {
	output
	began bool
}

func (p *linePrinter) row(values []any) {
	if p.began {
		fmt.Fprintln(p.w)
	}
	p.began = true
	width := 0
	for _, name := range p.names {
		width = max(width, uniseg.StringWidth(escape(name, "")))
	}
	for i, value := range values {
		name := newCell(p.names[i])
		fmt.Fprintf(p.w, "%*s%s = %s\n", width-name.width, "", name.text, newCell(value).text)
	}
}

func (*linePrinter) end() {}
