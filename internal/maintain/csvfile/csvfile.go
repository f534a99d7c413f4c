// Package csvfile puts the rows of a CSV file into a table, all or nothing. It reads
// the file twice from disk: once to check it and learn its columns, and once to
// write it. Names reach SQL only in quotes, and values only as arguments.
package csvfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// Format names the kind of upload in an import's answer.
const Format = "csv"

const mebibyte = 1 << 20

// Options say where the rows go, and settle what a file leaves open.
type Options struct {
	Table string
	// Delimiter is one character, "tab", or empty to take it from the file.
	Delimiter string
	// Decimal is "point", "comma", or empty to take it from the file.
	Decimal string
	// Limits has every field set.
	Limits engine.Limits
}

// Check refuses options that no file could be read with.
func (o Options) Check() error {
	switch {
	case strings.TrimSpace(o.Table) == "":
		return refuse("the table's name is empty")
	case !utf8.ValidString(o.Table) || strings.ContainsRune(o.Table, 0):
		return refuse("the table's name %.40q has a NUL character, or is not UTF-8", o.Table)
	case strings.HasPrefix(fold(o.Table), "sqlite_"), engine.IsHidden(o.Table):
		return refuse("the table's name %.40q is reserved", o.Table)
	case o.Decimal != "" && decimalMarks[o.Decimal] == 0:
		return refuse("the decimal mark is point or comma, not %.40q", o.Decimal)
	case o.Delimiter != "" && delimiterNamed(o.Delimiter) == 0:
		return refuse("the delimiter is tab or one punctuation mark, such as ';', not %.40q", o.Delimiter)
	}
	return nil
}

// Outcome is what a file added to a table.
type Outcome struct {
	Rows int64
	// Columns are those of a table that was made. There are none if it existed.
	Columns  []Column
	Warnings []string
}

// Column is a name, and INTEGER, REAL or TEXT.
type Column struct{ Name, Type string }

// File is an upload that has been read to its end, and found to be CSV. The caller closes it.
type File struct {
	options   Options
	spool     *os.File
	sizeBytes int64
	dialect   dialect
	header    row
	// columns are those of the header that have a name.
	columns []*column
}

// Read stores an upload below tempDir, and checks it. What is wrong with it is a *call.Failure.
func Read(ctx context.Context, upload io.Reader, tempDir string, options Options) (*File, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp(tempDir, "csv-")
	if err != nil {
		return nil, err
	}
	f := &File{options: options, spool: spool}
	// The file lives on without its name, so that not even a crash leaves it behind.
	if err = os.Remove(spool.Name()); err == nil {
		err = f.store(upload)
	}
	if err == nil {
		err = f.survey(ctx)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close frees the file's room on disk.
func (f *File) Close() { _ = f.spool.Close() }

// SizeBytes is the size of the upload.
func (f *File) SizeBytes() int64 { return f.sizeBytes }

func (f *File) store(upload io.Reader) (err error) {
	// UTF-16 takes twice the room.
	most := 2 * f.options.Limits.DatabaseBytes
	if f.sizeBytes, err = io.Copy(f.spool, io.LimitReader(upload, most+1)); err == nil && f.sizeBytes > most {
		return call.Fail(call.CodeLimitExceeded, "the file is more than twice the %g MB that a database may have (OBJECT_DB_MAX_MB)", float64(f.options.Limits.DatabaseBytes)/mebibyte)
	}
	return err
}

func (f *File) survey(ctx context.Context) (err error) {
	sample, err := io.ReadAll(io.LimitReader(f.text(), sampleBytes))
	if err != nil {
		return err
	}
	if f.dialect, err = dialectOf(string(sample), delimiterNamed(f.options.Delimiter)); err != nil {
		return err
	}
	header, err := f.rows().next()
	if errors.Is(err, io.EOF) {
		return refuse("the file is empty: its first row must name the columns")
	} else if err != nil {
		return err
	}
	if err := f.readHeader(header); err != nil {
		return err
	}
	err = f.eachRow(ctx, func(r row) error {
		for _, c := range f.columns {
			c.note(r.fields[c.index], r.line)
		}
		return f.checkRow(r)
	})
	f.chooseMarks()
	return err
}

// eachRow yields the rows below the header. Each has a field for every column that has a name.
func (f *File) eachRow(ctx context.Context, use func(row) error) error {
	rows, width := f.rows(), f.columns[len(f.columns)-1].index+1
	for ctx.Err() == nil {
		r, err := rows.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case r.line == f.header.line:
		case len(r.fields) < width:
			err = f.wrongWidth(r)
		default:
			err = use(r)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func refuse(format string, args ...any) error { return call.Fail(call.CodeBadRequest, format, args...) }

func refuseLine(line int, format string, args ...any) error {
	return refuse("line %d: %s", line, fmt.Sprintf(format, args...))
}

// fold compares names as SQLite does, which knows the case of ASCII letters alone.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, name)
}
