package dbfile_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// altered replaces text in the table t's definition and leaves the rows alone, as libSQL's ALTER COLUMN does.
func altered(t *testing.T, script, old, replacement string) io.Reader {
	return bytes.NewReader(database(t, "PRAGMA page_size=1024;"+script+"; PRAGMA writable_schema=ON; UPDATE sqlite_schema SET sql = replace(sql, "+
		sqlite3.Quote(old)+", "+sqlite3.Quote(replacement)+") WHERE name = 't'"))
}

func TestColumnsWhoseTypeWasAltered(t *testing.T) {
	result, conn := build(t, altered(t, `CREATE TABLE t ("a.b" INT, c TEXT); CREATE INDEX by_a ON t ("a.b"); CREATE INDEX by_c ON t (c);
		CREATE TABLE log (a); CREATE TRIGGER g AFTER UPDATE ON t BEGIN INSERT INTO log VALUES (1); END;
		INSERT INTO t (rowid, "a.b", c) VALUES (5, 42, '7'), (9, NULL, '8'), (11, 1.5, 'x')`, "INT, c TEXT", "TEXT NOT NULL, c INT"), false)
	wantLines(t, result.Warnings, `"a.b" of the table "t" is NOT NULL`, `"a.b" of the table "t" had a value of an earlier type in 2 rows`, `"c" of the table "t" had`)
	want(t, conn, `SELECT rowid, quote("a.b"), quote(c) FROM t WHERE rowid <> 9; SELECT rowid FROM t WHERE "a.b" = '42'; SELECT rowid FROM t WHERE c = 8;
		SELECT count(*) FROM log; PRAGMA integrity_check`, "5|'42'|7\n11|'1.5'|'x'\n5\n9\n0\nNULL value in t.a.b")
}

func TestRowsThatBreakAnAlteredColumnAreKept(t *testing.T) {
	const many = "INSERT INTO t SELECT NULL FROM generate_series(1, 300)"
	for name, c := range map[string]struct{ script, old, definition, warning, rows string }{
		"not null": {"CREATE TABLE t (a TEXT);" + many, "TEXT", "TEXT NOT NULL", `the column "a" of the table "t" is NOT NULL, but is NULL in 300 rows`, "300|NULL"},
		"check":    {"CREATE TABLE t (a INT); INSERT INTO t VALUES (50)", "INT", "INT CHECK (a < 42)", `the table "t" breaks a CHECK constraint in 1 row`, "1|50"},
		"strict":   {"CREATE TABLE t (a TEXT) STRICT; INSERT INTO t VALUES ('x')", "TEXT", "INT", `"a" of the table "t" has a value of another type in 1 row, kept`, "1|'x'"},
		"clash":    {"CREATE TABLE t (a BLOB UNIQUE); INSERT INTO t VALUES (1), ('1')", "BLOB", "TEXT", "UNIQUE constraint failed", "2|1"},
	} {
		t.Run(name, func(t *testing.T) {
			result, conn := build(t, altered(t, c.script, c.old, c.definition), false)
			wantLines(t, result.Warnings, c.warning)
			want(t, conn, "SELECT count(*), (SELECT quote(a) FROM t ORDER BY rowid) FROM t", c.rows)
		})
	}
	wantRefusal(t, strings.NewReader("CREATE TABLE t (a NOT NULL);\nINSERT INTO t VALUES (NULL);"), engine.DefaultLimits(), call.CodeBadRequest,
		"line 2: NOT NULL constraint failed: t.a. If the database has such rows")
}

func TestDamageIsFoundBehindRowsThatBreakAConstraint(t *testing.T) {
	file := must(io.ReadAll(altered(t, `CREATE TABLE t (a TEXT, b); INSERT INTO t SELECT NULL, value FROM generate_series(1, 300);
		INSERT INTO t VALUES ('a', 'needle'); CREATE INDEX i ON t (b)`, "TEXT", "TEXT NOT NULL")))
	file[bytes.LastIndex(file, []byte("needle"))] = 'z'
	wantRefusal(t, bytes.NewReader(file), engine.DefaultLimits(), call.CodeBadRequest, "row 301 missing from index i")
}

func TestIndexOfAnAlteredCollationNamesTheWayOn(t *testing.T) {
	file := altered(t, "CREATE TABLE t (a TEXT); CREATE INDEX i ON t (a); INSERT INTO t VALUES ('a'), ('B'), ('c'), ('D')", "TEXT", "TEXT COLLATE NOCASE")
	wantRefusal(t, file, engine.DefaultLimits(), call.CodeBadRequest, "run REINDEX")
}

func TestRandomRowid(t *testing.T) {
	const columns, rows = "(a TEXT DEFAULT ') RANDOM ROWID')", "INSERT INTO t (rowid, a) VALUES (4433412906245401374, 'x');"
	for options, left := range map[string]string{" RANDOM ROWID": "", " STRICT, random /* */ rowid": " STRICT", "RANDOM ROWID,STRICT": " STRICT"} {
		for _, upload := range []io.Reader{
			altered(t, "CREATE TABLE t "+columns+"; CREATE INDEX i ON t (a);"+rows+"SELECT 1", columns, columns+options),
			strings.NewReader("CREATE TABLE t " + columns + options + "; CREATE INDEX i ON t (a);" + rows),
		} {
			result, conn := build(t, upload, false)
			wantLines(t, result.Warnings, `the table "t" has libSQL's RANDOM ROWID`)
			want(t, conn, "INSERT INTO t VALUES ('y'); SELECT rowid FROM t; SELECT sql FROM sqlite_schema WHERE name = 't'; PRAGMA integrity_check",
				"4433412906245401374\n4433412906245401375\nCREATE TABLE t "+columns+left+"\nok")
		}
	}
}

func TestUnknownSyntaxIsNotCalledCorrupt(t *testing.T) {
	wantRefusal(t, altered(t, "CREATE TABLE t (a)", "(a)", "(a) COLUMNAR"), engine.DefaultLimits(), call.CodeBadRequest,
		`the table "t" has a definition that Covey's SQLite does not take: unknown table option: COLUMNAR`)
	for _, create := range []string{"INDEX t ON books (title)", "VIEW t AS SELECT (title) FROM books", "TRIGGER t DELETE ON books BEGIN SELECT (title); END"} {
		upload := func() io.Reader { return altered(t, books+"CREATE "+create, "(title)", "USING diskann (title)") }
		wantRefusal(t, upload(), engine.DefaultLimits(), call.CodeBadRequest, `does not take: near "USING"`)
		wantOnlyBooks(t, upload(), `"t"`)
	}
}
