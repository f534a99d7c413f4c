package shell

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

type fixture struct {
	t       *testing.T
	options Options
}

func newFixture(t *testing.T) *fixture {
	node := muxtest.Start(t, mux.Options{Caller: enginetest.NewCaller(t)})
	c, err := client.New(client.Config{URLs: []string{node.URL}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return &fixture{t, Options{Client: c, Object: "a", Format: "list", NoHeaders: true, Err: io.Discard}}
}

func (f *fixture) run(script io.Reader) (string, error) {
	var out strings.Builder
	f.options.Out = &out
	s, err := New(f.options)
	if err == nil {
		err = s.Run(f.t.Context(), script)
	}
	return out.String(), err
}

func (f *fixture) output(script string) string {
	f.t.Helper()
	got, err := f.run(strings.NewReader(script))
	if err != nil {
		f.t.Fatalf("%q: %v", script, err)
	}
	return got
}

func (f *fixture) want(script, want string) {
	f.t.Helper()
	if got := f.output(script); got != want {
		f.t.Errorf("%q printed\n%s\nwant\n%s", script, got, want)
	}
}

func (f *fixture) wantError(script, want string) {
	f.t.Helper()
	if _, err := f.run(strings.NewReader(script)); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("%q failed with %v, want %q", script, err, want)
	}
}

const script = `-- A comment; with a semicolon
DROP TABLE IF EXISTS t; CREATE TABLE t (a);
/* .quit
*/
CREATE TRIGGER g AFTER INSERT ON t WHEN new.a = 1 BEGIN
  INSERT INTO t VALUES ('é;
.quit');
END;
BEGIN;
INSERT INTO t VALUES (1); -- one
COMMIT;
.mode json
SELECT a FROM t -- no semicolon`

func TestScriptsAsEditorsSaveThem(t *testing.T) {
	f := newFixture(t)
	crlf := strings.ReplaceAll(script, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(script)
	for _, saved := range []string{script, crlf, "\ufeff" + crlf, little, big, script + "\n;\n\n"} {
		f.want(saved, "[{\"a\":1},\n{\"a\":\"é;\\n.quit\"}]\n")
	}
	f.want("", "")
	f.wantError("SELECT 1;\nSELECT 'caf\xe9';", "line 2: this is not UTF-8")
	f.wantError(strings.ReplaceAll(script, "\n", "\r"), "line 1: a carriage return")
	f.wantError(little[2:], "line 1: this is not UTF-8")
}

func TestNULIsNotBlamedOnTheEncoding(t *testing.T) {
	f := newFixture(t)
	f.wantError("SELECT 1;\nSELECT 'a\x00b';", "line 2: there is a NUL character")
	f.wantError("SELECT 1;\n\x00\x00\x00\x00", "line 2: there is a NUL character")
	f.wantError("SQLite format 3\x00\x10\x00", "this is a SQLite database, not SQL: give it to `covey import`")
}

func TestFailedDumpPointsToImport(t *testing.T) {
	f := newFixture(t)
	const preamble, hint = "PRAGMA foreign_keys=OFF;\r\nBEGIN TRANSACTION;\r\n", ". If this is a dump, load it with `covey import a FILE`, and --replace if the object is to lose what it has"
	f.wantError(preamble+"PRAGMA writable_schema=ON;", "line 3: SQLITE_AUTH: PRAGMA writable_schema is not allowed"+hint)
	f.wantError(preamble+"DELETE FROM sqlite_sequence;", "no such table: sqlite_sequence"+hint)
	f.wantError("BEGIN;\nPRAGMA writable_schema = on;", hint)
	f.wantError(".dbconfig defensive off\nBEGIN;", hint)
	f.want(preamble+"CREATE TABLE t (a); COMMIT; SELECT 1;", "1\n")
	if _, err := f.run(strings.NewReader("PRAGMA foreign_keys=OFF; SELECT nope;")); err == nil || strings.Contains(err.Error(), "dump") {
		t.Errorf("a script that is no dump: %v", err)
	}
}

func TestAnErrorNamesItsLineAndEndsTheScript(t *testing.T) {
	f := newFixture(t)
	f.wantError("CREATE TABLE t (a);\nBEGIN; INSERT INTO t\nVALUES (1); /*\n*/ SELECT\nnope; COMMIT;", "line 4: ")
	f.wantError("BEGIN; INSERT INTO t VALUES (2);", "inside a transaction")
	f.wantError("\nSELECT 'open;\n", "line 2: ")
	f.wantError("SELECT [\x1b[2J]", `\x1b[2J`)
	f.want("SELECT count(*) FROM t", "0\n")
}

func TestHalfAStatementIsNotRunAfterAFailedRead(t *testing.T) {
	f := newFixture(t)
	f.output("CREATE TABLE t AS SELECT 1")
	if _, err := f.run(io.MultiReader(strings.NewReader("DELETE FROM t\n"), iotest.ErrReader(io.ErrUnexpectedEOF))); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	f.want("SELECT count(*) FROM t", "1\n")
}

func TestTablesLineUp(t *testing.T) {
	newFixture(t).want(".mode box\n.headers on\nSELECT '日本語' AS 名, 1.0 AS n UNION ALL SELECT 'e\u0301🙂', NULL UNION ALL SELECT char(10), x'00ff'", `+--------+---------+
| 名     | n       |
+--------+---------+
| 日本語 |     1.0 |
| `+"e\u0301"+`🙂    | NULL    |
| \n     | x'00ff' |
+--------+---------+
`)
}

func TestControlCharactersNeverReachATerminal(t *testing.T) {
	f := newFixture(t)
	f.options.Terminal, f.options.NoHeaders = true, false
	f.output("CREATE TABLE [\x1b[2J] AS SELECT char(27, 155, 127, 13, 8238) || x'9b' AS [\x07]")
	for _, format := range Formats() {
		got := f.output(".mode " + format + "\n.tables\n.schema\nSELECT * FROM [\x1b[2J]")
		if escape(got, "\n") != got {
			t.Errorf("%s printed %q", format, got)
		}
	}
}

func TestJSONAndCSVReadBack(t *testing.T) {
	f := newFixture(t)
	const query = "\nSELECT 'a,\"b\"' || char(10, 1) AS text, NULL AS none, '' AS empty, -2 AS n, '-3' AS digits, '=1+1' AS formula, x'01' AS blob"
	var objects []map[string]any
	err := json.Unmarshal([]byte(f.output(".mode json"+query)), &objects)
	want := map[string]any{"text": "a,\"b\"\n\x01", "none": nil, "empty": "", "n": -2.0, "digits": "-3", "formula": "=1+1", "blob": map[string]any{"base64": "AQ=="}}
	if err != nil || !reflect.DeepEqual(objects, []map[string]any{want}) {
		t.Errorf("got %v, %v", objects, err)
	}
	text := f.output(".mode csv" + query)
	record, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil || !reflect.DeepEqual(record, []string{"a,\"b\"\n\x01", "", "", "-2", "-3", "'=1+1", "x'01'"}) || !strings.Contains(text, `,,"",`) {
		t.Errorf("got %q, %v", text, err)
	}
	f.want(".mode json\nSELECT 1 WHERE 0; SELECT 9e999 AS i, 1e21 AS e, 9223372036854775807 AS n", "[]\n[{\"i\":9e999,\"e\":1e+21,\"n\":9223372036854775807}]\n")
}

func TestDotCommands(t *testing.T) {
	f := newFixture(t)
	f.output("CREATE TABLE b (x); CREATE INDEX i ON b (x); CREATE VIEW a AS SELECT 1")
	f.want("CREATE TEMP TABLE c (x);\n.tables", "a\nb\nc\n")
	f.want(".ind b\n.schema 'b';", "i\nCREATE TABLE b (x);\nCREATE INDEX i ON b (x);\n")
	f.want(".open Other\n.tables\n.mode\n.q\nSELECT 1;", "current output mode: list\n")
	f.wantError("BEGIN;\n.open other", "line 2: a transaction is open")
	f.wantError(".nope", "unknown command")
	f.wantError(".timer", "usage: .timer on|off")
	f.wantError(".mode xml", "unknown format")

	path := filepath.Join(t.TempDir(), "a script.sql")
	for content, want := range map[string]string{"SELECT 1;\nSELECT nope;": "line 1: " + path + ": line 2: ", ".read " + path: "nested more than"} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		f.wantError(`.read "`+path+`"`, want)
	}
}

func FuzzSplitter(f *testing.F) {
	f.Add(script)
	f.Add(".read 'a''b';\n;;/*;\n*/ x; y\n")
	f.Fuzz(func(t *testing.T, text string) {
		var input splitter
		var pieces []piece
		lines := strings.Split(text, "\n")
		for _, line := range lines {
			more, err := input.add(line)
			if err != nil {
				return
			}
			pieces = append(pieces, more...)
		}
		for _, p := range append(pieces, input.flush()...) {
			parseCommand(p.text)
			if first, _, _ := strings.Cut(p.text, "\n"); !strings.Contains(lines[p.line-1], first) {
				t.Fatalf("%q is not on line %d", p.text, p.line)
			}
		}
	})
}
