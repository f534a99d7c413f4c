package dbfile_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

// content shows all that testdata/seed.sql makes, and that its trigger and sequence still work.
const content = `SELECT rowid, note FROM log; SELECT id, name, hex(photo), score FROM users;
	SELECT body FROM docs('fox'); SELECT id FROM boxes WHERE x1 > 5; SELECT count(*) FROM names;
	SELECT stat FROM sqlite_stat1 WHERE idx = 'by_score'; SELECT sql FROM sqlite_schema WHERE name IN ('users', 'noted') ORDER BY name;
	BEGIN; INSERT INTO users(name) VALUES ('new') RETURNING id; SELECT max(rowid) FROM log; ROLLBACK`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }

func open(t testing.TB, path string) *sqlite3.Conn {
	t.Helper()
	conn := must(sqlite3.Open(path))
	t.Cleanup(func() { conn.Close() })
	if err := engine.Register(conn); err != nil {
		t.Fatal(err)
	}
	return conn
}

// rows runs a script, and returns its rows as lines of cells.
func rows(t testing.TB, conn *sqlite3.Conn, script string) string {
	t.Helper()
	var lines []string
	for strings.TrimSpace(script) != "" {
		stmt, tail, err := conn.Prepare(script)
		if err != nil {
			t.Fatalf("%.60s: %v", script, err)
		}
		for stmt.Step() {
			cells := make([]string, stmt.ColumnCount())
			for i := range cells {
				cells[i] = stmt.ColumnText(i)
			}
			lines = append(lines, strings.Join(cells, "|"))
		}
		if err := stmt.Close(); err != nil {
			t.Fatalf("%.60s: %v", script, err)
		}
		script = tail
	}
	return strings.Join(lines, "\n")
}

// database returns the bytes of the database that a script makes.
func database(t testing.TB, script string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "source.db")
	conn := open(t, path)
	rows(t, conn, "PRAGMA synchronous=OFF;"+script)
	conn.Close()
	return must(os.ReadFile(path))
}

func seeded(t testing.TB) string {
	conn := open(t, ":memory:")
	rows(t, conn, string(fixture("seed.sql")))
	return rows(t, conn, content)
}

// imported builds an upload, checks the form of the result, and opens it.
func imported(t testing.TB, upload io.Reader) *sqlite3.Conn {
	t.Helper()
	result, err := dbfile.Build(t.Context(), upload, t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits()})
	if err != nil {
		t.Fatal(err)
	}
	data := must(os.ReadFile(result.Path))
	if int64(len(data)) != result.SizeBytes || len(data)%4096 != 0 || !bytes.Equal(data[16:20], []byte{0x10, 0, 1, 1}) {
		t.Fatalf("%d bytes, said to be %d, with page size and format % x", len(data), result.SizeBytes, data[16:20])
	}
	conn := open(t, result.Path)
	want(t, conn, "PRAGMA integrity_check", "ok")
	return conn
}

func want(t testing.TB, conn *sqlite3.Conn, script, expected string) {
	t.Helper()
	if got := rows(t, conn, script); got != expected {
		t.Errorf("%.60s:\n got %.600q\nwant %.600q", script, got, expected)
	}
}

func wantRefusal(t *testing.T, upload io.Reader, limits engine.Limits, code, cause string) {
	t.Helper()
	dir := t.TempDir()
	_, err := dbfile.Build(t.Context(), upload, dir, dbfile.Options{Limits: limits})
	if !call.HasCode(err, code) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %.300v, want %s with %q", err, code, cause)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
