package migrate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// breakpoint is how Drizzle ends a statement, which then needs no semicolon.
var breakpoint = regexp.MustCompile(`(?m)--> statement-breakpoint[ \t]*$`)

// script is a migration that is ready to run in one transaction.
type script struct {
	name string
	// checksum is of the text with LF line ends and no space at its end. digest also covers the scripts before it.
	checksum, digest string
	// toolHashes are what Drizzle or Prisma may have recorded for it.
	toolHashes []string
	statements []statement
	// keysOff runs it with no foreign keys, and keysUnsure has it checked for orphans.
	keysOff, keysUnsure bool
	// newNames are those that it renames tables to, in upper case.
	newNames []string
}

type statement struct {
	text string
	line int
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func chain(digest, name, checksum string) string {
	const length = 16
	return hash(digest + "\n" + name + "\n" + checksum)[:length]
}

func compile(m client.Migration, digestBefore string) (*script, error) {
	text := withLFLineEnds(strings.TrimPrefix(m.SQL, "\ufeff"))
	s := &script{name: m.Name, checksum: hash(strings.TrimRight(text, " \t\n"))}
	s.digest = chain(digestBefore, s.name, s.checksum)
	for _, saved := range []string{m.SQL, text, strings.ReplaceAll(text, "\n", "\r\n")} {
		s.toolHashes = append(s.toolHashes, hash(saved), hash("\ufeff"+saved))
	}
	text = breakpoint.ReplaceAllString(text, ";")
	for line := 1; ; {
		next, rest, _ := sqltext.Cut(text)
		if next == "" {
			break
		}
		line += strings.Count(text[:len(text)-len(rest)-len(next)], "\n")
		words := wordsOf(next)
		if why := refusal(words); why != "" {
			return nil, call.Fail(call.CodeBadRequest, "%s, line %d: %s", s.name, line, why)
		}
		// It runs in one transaction anyway.
		if !slices.Contains([]string{"BEGIN", "COMMIT", "END"}, words[0]) {
			s.statements = append(s.statements, statement{next, line})
		}
		s.notePragma(words)
		s.noteTables(words)
		line, text = line+strings.Count(next, "\n"), rest
	}
	s.keysUnsure = s.keysUnsure || s.keysOff
	return s, nil
}

// withLFLineEnds makes a file run the same however it was saved. A lone CR within quotes is no line end, but content.
func withLFLineEnds(saved string) string {
	saved = strings.ReplaceAll(saved, "\r\n", "\n")
	if !strings.Contains(saved, "\r") {
		return saved
	}
	// The lexer is given LF, since a CR would not end a comment.
	plain := strings.ReplaceAll(saved, "\r", "\n")
	text, l := []byte(plain), sqltext.NewLexer(plain)
	for t := l.Next(); t.Kind != sqltext.End; t = l.Next() {
		if t.Kind == sqltext.String || t.Kind == sqltext.Quoted {
			copy(text[t.Offset:], saved[t.Offset:t.End()])
		}
	}
	return string(text)
}

// wordsOf returns the first tokens of a statement, in upper case and with no quotes.
func wordsOf(text string) (words []string) {
	const enough = 8
	l := sqltext.NewLexer(text)
	for t := l.Next(); t.Kind != sqltext.End && len(words) < enough; t = l.Next() {
		words = append(words, strings.ToUpper(t.Name()))
	}
	return words
}

func refusal(words []string) string {
	switch verb := words[0]; {
	case verb == "VACUUM", verb == "ROLLBACK" && !slices.Contains(words, "TO"):
		return fmt.Sprintf("a migration is one transaction, so it cannot have %s", verb)
	case verb == ".":
		return "a migration is SQL, and cannot have the commands of a shell"
	}
	return ""
}

func (s *script) noteTables(words []string) {
	// A rebuild that was written for the sqlite3 shell does not switch foreign keys off, since they are off there.
	s.keysOff = s.keysOff || words[0] == "DROP" && slices.Index(words, "TABLE") == 1
	if i := slices.Index(words, "RENAME"); words[0] == "ALTER" && i > 0 && i+2 < len(words) && words[i+1] == "TO" {
		s.newNames = append(s.newNames, words[i+2])
	}
}

func (s *script) notePragma(words []string) {
	if words[0] != "PRAGMA" {
		return
	}
	if i := slices.Index(words, "FOREIGN_KEYS"); i > 0 && i+2 < len(words) {
		s.keysOff = s.keysOff || slices.Contains([]string{"OFF", "0", "FALSE", "NO"}, words[i+2])
	}
	// Switching that off again makes SQLite forget the violations that it has counted.
	s.keysUnsure = s.keysUnsure || slices.Contains(words, "DEFER_FOREIGN_KEYS")
}
