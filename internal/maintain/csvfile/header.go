package csvfile

import (
	"slices"
	"strings"
)

// maxColumns is SQLite's.
const maxColumns = 2000

func (f *File) readHeader(header row) error {
	f.header = row{line: header.line}
	seen := map[string]int{}
	for i, field := range header.fields {
		name := strings.TrimSpace(field)
		f.header.fields = append(f.header.fields, name)
		// A spreadsheet saves columns that are empty from top to bottom.
		if name == "" {
			continue
		}
		if first, ok := seen[fold(name)]; ok {
			return refuseLine(header.line, "columns %d and %d are both named %.40q: the first row must give each column a name of its own", first+1, i+1, name)
		}
		seen[fold(name)] = i
		f.columns = append(f.columns, &column{name: name, index: i})
	}
	if len(f.columns) > maxColumns {
		return refuseLine(header.line, "there are %d columns, and a table can have %d", len(f.columns), maxColumns)
	}
	return nil
}

// checkRow refuses a row with a value that would be lost, or that is no data.
func (f *File) checkRow(r row) error {
	names := f.header.fields
	for i, field := range r.fields {
		switch {
		case i < len(names) && names[i] != "", isBlank(field):
		case i >= len(names):
			return f.wrongWidth(r)
		default:
			return refuseLine(f.header.line, "column %d has no name, but has the value %.40q on line %d: name it, or remove any title above the header", i+1, field, r.line)
		}
	}
	repeatsHeader := !slices.ContainsFunc(f.columns, func(c *column) bool { return strings.Trim(r.fields[c.index], " \ufeff") != c.name })
	if repeatsHeader && len(f.columns) > 1 {
		return refuseLine(r.line, "the header of line %d comes again, as when files are joined: remove it", f.header.line)
	}
	return nil
}

func (f *File) wrongWidth(r row) error {
	return refuseLine(r.line, "the row ends with field %d, and the header on line %d with field %d: give each row as many, put quotes around a value that has %q, and remove any title or footer",
		len(r.fields), f.header.line, len(f.header.fields), f.dialect.delimiter)
}

func isBlank(field string) bool { return strings.TrimSpace(field) == "" }
