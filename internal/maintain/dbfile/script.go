package dbfile

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// decode reads UTF-8, or what a byte order mark says.
func decode(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// script cuts a stream of SQL into statements, and holds only the one in hand.
type script struct {
	in                io.Reader
	maxStatementBytes int
	// rest has been read and not yet returned. It begins on line restLine.
	rest      string
	restLine  int
	ended     bool
	readBytes int64
	// crlf is set if the first line ends so. Only then is a CRLF within a
	// literal the file's line ending, and not part of the value.
	crlf, sawLine bool
}

type statement struct {
	text string
	line int
	// complete is false for a last statement with no semicolon.
	complete bool
}

func newScript(in io.Reader, maxStatementBytes int) *script {
	return &script{in: decode(in), maxStatementBytes: maxStatementBytes, restLine: 1}
}

// next returns io.EOF after the last statement. With any other error, the statement has its line.
func (s *script) next() (statement, error) {
	for {
		text, after, complete := sqltext.Cut(s.rest)
		if text == "" && s.ended {
			if !sqltext.Blank(strings.TrimLeft(s.rest, "; \t\r\n")) && !sqltext.Complete(s.rest) {
				return statement{line: s.restLine + strings.Count(s.rest, "\n")}, refuse("the dump is truncated: it ends within a comment")
			}
			return statement{}, io.EOF
		}
		before := s.rest[:len(s.rest)-len(after)-len(text)]
		st := statement{text: text, line: s.restLine + strings.Count(before, "\n"), complete: complete}
		switch {
		case len(s.rest)-len(after) > s.maxStatementBytes:
			return st, overLimit("the statement is longer than %g MB (LIMIT_SQL_KB, and twice LIMIT_VALUE_MB)", megabytes(int64(s.maxStatementBytes)))
		case complete || s.ended:
			s.rest, s.restLine = after, st.line+strings.Count(text, "\n")
			return s.checked(st)
		}
		if err := s.fill(); err != nil {
			return st, err
		}
	}
}

// fill doubles what is held, so that a huge statement is not scanned once for each block.
func (s *script) fill() error {
	want := max(bufferBytes, min(len(s.rest), s.maxStatementBytes-len(s.rest)))
	var grown strings.Builder
	grown.Grow(len(s.rest) + want)
	grown.WriteString(s.rest)
	n, err := io.CopyN(&grown, s.in, int64(want))
	s.rest, s.readBytes, s.ended = grown.String(), s.readBytes+n, errors.Is(err, io.EOF)
	if line, _, found := strings.Cut(s.rest, "\n"); found && !s.sawLine {
		s.sawLine, s.crlf = true, strings.HasSuffix(line, "\r")
	}
	switch {
	case err != nil && !s.ended:
		return err
	case !s.sawLine && strings.Contains(strings.TrimRight(s.rest, "\r"), "\r"):
		// A comment would swallow all that follows it.
		return refuse("the lines end in CR alone, which SQLite does not take for a line break: convert them to LF")
	}
	return nil
}

func (s *script) checked(st statement) (statement, error) {
	if bad := strings.IndexByte(st.text, 0); bad >= 0 {
		st.line += strings.Count(st.text[:bad], "\n")
		return st, refuse("there is a NUL byte, which SQL text cannot hold")
	}
	// A dump that was cut within a character is better reported as truncated.
	if st.complete && !utf8.ValidString(st.text) {
		for line := range bytes.Lines([]byte(st.text)) {
			if !utf8.Valid(line) {
				break
			}
			st.line++
		}
		return st, refuse("the text is not UTF-8: convert the dump, as with iconv, or import the database file itself")
	}
	if s.crlf {
		st.text = strings.ReplaceAll(st.text, "\r\n", "\n")
	}
	return st, nil
}
