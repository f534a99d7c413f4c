package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// maxStatementBytes is far past what a server takes.
const maxStatementBytes = 256 << 20

const databaseMagic = "SQLite format 3\x00"

var errTooLong = fmt.Errorf("the statement is longer than %d MB", maxStatementBytes>>20)

// piece is a statement or a dot command.
type piece struct {
	text    string
	line    int
	command bool
}

// splitter gathers lines into pieces.
type splitter struct {
	pending strings.Builder
	// line is the number of the last line, and pendingLine of the first pending one.
	line, pendingLine int
}

// add takes a line, without its ending, and returns the pieces that it completes.
func (p *splitter) add(line string) ([]piece, error) {
	p.line++
	trimmed := strings.TrimSpace(line)
	switch {
	case strings.HasPrefix(line, databaseMagic):
		return nil, errors.New("this is a SQLite database, not SQL: give it to `covey import`")
	case sqltext.ResemblesUTF16(line):
		return nil, errors.New("this is not UTF-8 text: it has a NUL in every other byte, as UTF-16 has. Save the file as UTF-8, or with a byte order mark")
	case strings.ContainsRune(line, 0):
		return nil, errors.New("there is a NUL character, which SQL text cannot hold: write char(0) for one in a value")
	case !utf8.ValidString(line):
		return nil, errors.New("this is not UTF-8 text: save the file as UTF-8, or as UTF-16 with a byte order mark")
	case strings.Contains(trimmed, "\r"):
		// If that was meant to end a line, a comment before it would hide the rest.
		return nil, errors.New("a carriage return is inside the line: save the file with LF or CRLF line endings, and write char(13) for one in a value")
	case p.pending.Len()+len(line) > maxStatementBytes:
		return nil, errTooLong
	case p.idle() && strings.HasPrefix(trimmed, "."):
		return []piece{{text: trimmed, line: p.line, command: true}}, nil
	case p.idle():
		p.pendingLine = p.line
	}
	p.pending.WriteString(line)
	p.pending.WriteByte('\n')
	// Most lines of a long statement are ruled out without lexing it again.
	mayEnd := strings.HasSuffix(trimmed, ";") || strings.Contains(line, "*/") || strings.Contains(line, ";") && strings.Contains(line, "--")
	if text := p.pending.String(); sqltext.Blank(text) || mayEnd && sqltext.Complete(text) {
		return p.flush(), nil
	}
	return nil, nil
}

func (p *splitter) idle() bool { return p.pending.Len() == 0 }

// flush returns what is pending, finished or not.
func (p *splitter) flush() (pieces []piece) {
	text, line := p.pending.String(), p.pendingLine
	p.pending.Reset()
	for {
		statement, rest, _ := sqltext.Cut(text)
		if statement == "" {
			return pieces
		}
		line += strings.Count(text[:len(text)-len(rest)-len(statement)], "\n")
		pieces = append(pieces, piece{text: statement, line: line})
		line += strings.Count(statement, "\n")
		text = rest
	}
}

func (s *Shell) runScript(ctx context.Context, script io.Reader) error {
	var signs dumpSigns
	err := s.runLines(ctx, script, &signs)
	if err != nil && signs.found && ctx.Err() == nil && !errors.Is(err, errQuit) {
		return fmt.Errorf("%w. If this is a dump, load it with `covey import %s FILE`, and --replace if the object is to lose what it has", err, s.object)
	}
	return err
}

func (s *Shell) runLines(ctx context.Context, script io.Reader, signs *dumpSigns) error {
	lines := bufio.NewScanner(transform.NewReader(script, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxStatementBytes)
	var input splitter
	for lines.Scan() && lines.Err() == nil {
		pieces, err := input.add(lines.Text())
		if err != nil {
			return fmt.Errorf("line %d: %w", input.line, err)
		}
		if err := s.runPieces(ctx, pieces, signs); err != nil {
			return err
		}
	}
	// After a failed read, what is pending may be half of a statement.
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d: %w", input.line+1, errTooLong)
	} else if err != nil {
		return err
	}
	return s.runPieces(ctx, input.flush(), signs)
}

func (s *Shell) runPieces(ctx context.Context, pieces []piece, signs *dumpSigns) error {
	for _, p := range pieces {
		signs.note(p.text)
		if err := s.runPiece(ctx, p); err != nil {
			return fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	return nil
}

func (s *Shell) runPiece(ctx context.Context, p piece) error {
	run := s.runStatement
	if p.command {
		run = s.runCommand
	}
	err := run(ctx, p.text)
	switch {
	case !errors.Is(err, context.Canceled):
		return err
	case client.ErrorCode(err) == client.CodeOutcomeUnknown:
		return errors.New("interrupted: the write was either made in full or not at all")
	}
	return errors.New("interrupted")
}
