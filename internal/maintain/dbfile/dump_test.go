package dbfile_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

func TestDumpsAsTheyAreSaved(t *testing.T) {
	expected := seeded(t)
	for _, name := range []string{"dump.sql", "dump-notepad.sql", "dump-powershell.sql", "seed.sql"} {
		t.Run(name, func(t *testing.T) {
			want(t, imported(t, iotest.OneByteReader(bytes.NewReader(fixture(name)))), content, expected)
		})
	}
}

// Python's iterdump writes a value's line breaks as they are.
func TestLineBreaksWithinValues(t *testing.T) {
	dump := string(fixture("iterdump.sql"))
	for _, saved := range []string{dump, strings.ReplaceAll(dump, "\n", "\r\n")} {
		want(t, imported(t, strings.NewReader(saved)), "SELECT v FROM t", "a\r\nb\nc\nd")
	}
}

func TestWhatDumpsHold(t *testing.T) {
	const table = "CREATE TABLE t(a);"
	for name, c := range map[string]struct{ dump, query, rows string }{
		"unistr":            {table + `INSERT INTO t VALUES(unistr('a\u000ab'));`, "SELECT a FROM t", "a\nb"},
		"nothing":           {"PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCOMMIT;\n", "SELECT count(*) FROM sqlite_schema", "0"},
		"no last semicolon": {"BEGIN;" + table + "COMMIT", "SELECT count(*) FROM t", "0"},
		"last comments":     {table + ";; /* the */ -- end", "SELECT count(*) FROM t", "0"},
		"dead sequence":     {table + "DELETE FROM sqlite_sequence; INSERT INTO sqlite_stat3 VALUES(1);", "SELECT count(*) FROM t", "0"},
		"child first":       {"CREATE TABLE c(p REFERENCES p); INSERT INTO c VALUES(1); CREATE TABLE p(id PRIMARY KEY);", "SELECT p FROM c", "1"},
		"double quotes":     {`CREATE TABLE t(a DEFAULT "x" CHECK (a <> "y")); INSERT INTO t VALUES("z");`, "SELECT a FROM t", "z"},
		"savepoint":         {"BEGIN;" + table + "SAVEPOINT s; INSERT INTO t VALUES(1); ROLLBACK TO s; COMMIT;", "SELECT count(*) FROM t", "0"},
		"recover":           {".dbconfig defensive off\nBEGIN;" + table + "COMMIT;", "SELECT count(*) FROM t", "0"},
		"pragmas":           {"PRAGMA page_size=512; PRAGMA journal_mode=WAL; PRAGMA user_version=3;" + table + "VACUUM;", "PRAGMA user_version", "3"},
		"huge row":          {table + "INSERT INTO t VALUES(X'" + strings.Repeat("ab", 8<<20) + "');", "SELECT length(a) FROM t", fmt.Sprint(8 << 20)},
		"many rows":         {"BEGIN;" + table + strings.Repeat("INSERT INTO t VALUES('-- ; /*');\n", 20_000) + "COMMIT;", "SELECT count(*) FROM t", "20000"},
	} {
		t.Run(name, func(t *testing.T) { want(t, imported(t, strings.NewReader(c.dump)), c.query, c.rows) })
	}
}

func TestBadDumps(t *testing.T) {
	const start = "BEGIN;\nCREATE TABLE t(a UNIQUE);\n"
	for name, c := range map[string]struct{ dump, cause string }{
		"syntax":         {start + "-- fine\n\nINSRT INTO t VALUES(1);\nCOMMIT;", `line 5: near "INSRT"`},
		"constraint":     {start + "INSERT INTO t VALUES('\n');\nINSERT INTO t VALUES('\n');\nCOMMIT;", "line 5: UNIQUE constraint failed: t.a"},
		"far down":       {start + strings.Repeat("INSERT INTO t VALUES(NULL);\n", 20_000) + "oops;", "line 20003:"},
		"no commit":      {start, "no COMMIT for the transaction that begins on line 1"},
		"gave up":        {start + "ROLLBACK; -- due to errors\n", "line 3: the dump rolls back"},
		"open comment":   {"CREATE TABLE t(a);\n/* and then", "within a comment"},
		"only comments":  {"-- nothing\n", "creates nothing"},
		"shell command":  {start + ".import t.csv t\nCOMMIT;", `line 3: ".import t.csv t" is a command of the sqlite3 shell`},
		"CR alone":       {"CREATE TABLE t(a);\r-- and\rCREATE TABLE u(a);\r", "CR alone"},
		"latin-1":        {start + "INSERT INTO t VALUES(\n'Zo\xeb');\nCOMMIT;", "line 4: the text is not UTF-8"},
		"NUL":            {start + strings.Repeat(" ", 100) + "INSERT INTO t VALUES(1)\x00, (2);\nCOMMIT;", "line 3: there is a NUL"},
		"early NUL":      {start + "INSERT INTO t VALUES('a\x00b');\nCOMMIT;", "line 3: there is a NUL"},
		"NUL, commented": {"-- a dump\nCREATE TABLE \x00t(a);", "line 2: there is a NUL"},
		"NUL padding":    {start + "COMMIT;\n\x00\x00\x00\x00", "line 4: there is a NUL"},
		"bare UTF-16":    {"B\x00E\x00G\x00I\x00N\x00;\x00", "UTF-16 with no byte order mark"},
		"CSV":            {"order,total\n1,2\n", "looks like CSV, not a SQLite database or a dump: name the table for its rows with --table"},
		"spreadsheet":    {"\ufeff\"a b\";c\r\n1;2,5\r\n", "--table"},
		"CSV of verbs":   {"begin,end\n1,2\n", "--table"},
		"one column":     {"email\na@example.com\n", "If this is a CSV file, name the table"},
		"verb in a name": {"Release date,title\n1,2\n", "If this is a CSV file, name the table"},
		"first typo":     {"CRATE TABLE t(a, b);\nINSERT INTO t VALUES(1, 2);\n", `line 1: near "CRATE"`},
		"forged schema":  {start + "PRAGMA writable_schema=ON; INSERT INTO sqlite_schema VALUES('table','u','u',2,'CREATE TABLE u(a)'); COMMIT;", "corrupt"},
		"nested":         {start + "SELECT " + strings.Repeat("(", 5000) + "1" + strings.Repeat(")", 5000) + ";", "line 3:"},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, strings.NewReader(c.dump), engine.DefaultLimits(), call.CodeBadRequest, c.cause)
		})
	}
}

func TestDumpCutAnywhereIsRefused(t *testing.T) {
	dump := fixture("dump.sql")
	for length := 1; length < len(dump)-len(";\n"); length += 1 + length/20 {
		if _, err := dbfile.Build(t.Context(), bytes.NewReader(dump[:length]), t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits()}); !call.HasCode(err, call.CodeBadRequest) {
			t.Errorf("cut after %q: %v", dump[max(0, length-30):length], err)
		}
	}
}

func TestDumpCannotReachFiles(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "other.db")
	for _, sql := range []string{"ATTACH '" + path + "' AS o", "ATTACH 'file:' || '" + path + "?vfs=os' AS o", "VACUUM INTO 'file:" + path + "?vfs=os'"} {
		wantRefusal(t, strings.NewReader("CREATE TABLE t(a);\n"+sql+";"), engine.DefaultLimits(), call.CodeBadRequest, "line 2: a dump cannot attach")
	}
	wantRefusal(t, strings.NewReader("SELECT writefile('"+path+"', 'x');"), engine.DefaultLimits(), call.CodeBadRequest, "no such function")
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("written: %v", left)
	}
}

func TestDumpLimits(t *testing.T) {
	const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
	small := engine.DefaultLimits()
	small.DatabaseBytes, small.ValueBytes, small.SQLBytes, small.ObjectMemoryBytes = 1<<20, 1<<20, 1<<20, 64<<20
	hurried := small
	hurried.StatementTime = 50 * time.Millisecond
	for name, c := range map[string]struct {
		dump   string
		limits engine.Limits
		limit  string
	}{
		"time":      {endless + "SELECT count(*) FROM n;", hurried, "LIMIT_STATEMENT_SECS"},
		"size":      {"CREATE TABLE t AS " + endless + "SELECT zeroblob(10000) FROM n;", small, "OBJECT_DB_MAX_MB"},
		"scratch":   {"CREATE TEMP TABLE t AS " + endless + "SELECT zeroblob(100000) FROM n;", small, "temporary files"},
		"sort":      {endless + "SELECT hex(zeroblob(1000)) FROM n ORDER BY -i;", small, "temporary files"},
		"memory":    {"SELECT length(hex(zeroblob(200000000)));", small, "MB of memory"},
		"statement": {"SELECT '" + strings.Repeat("a", 4<<20), small, "LIMIT_SQL_KB"},
		"padding":   {strings.Repeat("SELECT 1;"+strings.Repeat(" ", 1<<20), 20), small, "OBJECT_DB_MAX_MB"},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, strings.NewReader(c.dump), c.limits, call.CodeLimitExceeded, c.limit)
		})
	}
}
