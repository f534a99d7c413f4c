package dbfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/coveydb/covey/internal/maintain/csvfile"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// sampleBytes is enough for a few rows of a CSV file.
const sampleBytes = 32 << 10

const csvRemedy = "name the table for its rows with --table (table=NAME over HTTP)"

// lookalikes are what people send by mistake, by their first bytes.
var lookalikes = map[string]string{
	"\x1f\x8b":         "it is compressed with gzip: pipe it through gunzip",
	"\x28\xb5\x2f\xfd": "it is compressed with zstd: pipe it through unzstd",
	"PK\x03\x04":       "it is a zip archive: unpack it",
	"\x37\x7f\x06":     "it is a -wal file: give the database that lies beside it",
}

var sqlVerbs = strings.Fields(`ALTER ANALYZE ATTACH BEGIN COMMIT CREATE DELETE DETACH DROP END EXPLAIN INSERT
	PRAGMA REINDEX RELEASE REPLACE ROLLBACK SAVEPOINT SELECT UPDATE VACUUM VALUES WITH`)

func identify(in *bufio.Reader) (string, error) {
	start, err := in.Peek(sampleBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return "", err
	case len(start) == 0:
		return "", refuse("the file is empty")
	case bytes.HasPrefix(start, []byte(magic)), bytes.HasPrefix([]byte(magic), start):
		return FormatFile, nil
	}
	for prefix, what := range lookalikes {
		if bytes.HasPrefix(start, []byte(prefix)) {
			return "", refuse("the file is neither a SQLite database nor a dump: %s", what)
		}
	}
	decoded, _ := io.ReadAll(decode(bytes.NewReader(start)))
	switch text := string(decoded); {
	case isBinary(shorten(text, headerBytes)):
		return "", refuse("the file is neither a SQLite database nor a dump: it may be encrypted or damaged, or be UTF-16 with no byte order mark")
	case !beginsAsSQL(text) && !firstLineEndsStatement(text) && csvfile.Resembles(text):
		return "", refuse("the file looks like CSV, not a SQLite database or a dump: " + csvRemedy)
	}
	return FormatDump, nil
}

// firstLineEndsStatement is true of SQL whose first word is mistyped.
func firstLineEndsStatement(text string) bool {
	line, _, _ := strings.Cut(text, "\n")
	return strings.HasSuffix(strings.TrimSpace(line), ");")
}

// isBinary passes SQL with a stray NUL, so that the dump's reader can give its line.
func isBinary(start string) bool {
	if beginsAsSQL(start) && utf8.ValidString(start) {
		start = strings.ReplaceAll(start, "\x00", "")
	}
	return strings.ContainsFunc(start, func(r rune) bool { return r < '\t' || '\r' < r && r < ' ' && r != '\x1b' })
}

// beginsAsSQL is false of a header whose first column is named "begin" or "release".
func beginsAsSQL(text string) bool {
	l := sqltext.NewLexer(text)
	first := l.Next()
	return first.Kind == sqltext.End || slices.ContainsFunc(sqlVerbs, first.Is) && !l.Peek().Is(",")
}
