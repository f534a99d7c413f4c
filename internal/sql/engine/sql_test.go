package engine_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

const table = "CREATE TABLE t(id INTEGER PRIMARY KEY, v UNIQUE);"

// story runs lines of "SQL => answer" on one stream. A line with no arrow expects no rows.
func story(t *testing.T, text string) {
	t.Helper()
	o := newObject(t, table)
	s := o.stream()
	for line := range strings.Lines(strings.TrimSpace(text)) {
		sql, want, ok := strings.Cut(strings.TrimSpace(line), " => ")
		if !ok {
			want = "ok"
		}
		s.want(sql, want)
	}
	o.want("PRAGMA integrity_check", "ok")
}

func TestBehavesAsSQLite(t *testing.T) {
	for name, text := range map[string]string{
		"counters": `
			INSERT INTO t(v) VALUES ('a'), ('b') RETURNING id => 1|2
			SELECT last_insert_rowid(), changes(), total_changes() => 2,2,2
			UPDATE t SET v = 'c' WHERE id = 1
			SELECT last_insert_rowid(), changes(), total_changes() => 2,1,3`,
		"conflicts": `
			INSERT INTO t VALUES (1, 1), (2, 1) => SQLITE_CONSTRAINT
			SELECT count(*) FROM t => 0
			INSERT OR FAIL INTO t VALUES (1, 1), (2, 1) => SQLITE_CONSTRAINT
			SELECT count(*) FROM t => 1
			INSERT INTO t VALUES (5, 5), ('x', 6) => SQLITE_MISMATCH
			BEGIN
			INSERT INTO t VALUES (3, 3)
			INSERT OR ROLLBACK INTO t VALUES (4, 3) => SQLITE_CONSTRAINT
			COMMIT => SQLITE_ERROR
			SELECT count(*) FROM t => 1`,
		"savepoints": `
			SAVEPOINT a
			INSERT INTO t(v) VALUES (1)
			SAVEPOINT "B"
			SAVEPOINT a
			INSERT INTO t(v) VALUES (2)
			RELEASE a
			ROLLBACK TRANSACTION TO SAVEPOINT b
			BEGIN => SQLITE_ERROR
			RELEASE c => SQLITE_ERROR
			RELEASE A
			ROLLBACK => SQLITE_ERROR
			SELECT v FROM t => 1`,
		"foreign keys": `
			CREATE TABLE late(p REFERENCES t DEFERRABLE INITIALLY DEFERRED)
			CREATE TABLE now(p REFERENCES t)
			INSERT INTO late VALUES (1) => SQLITE_CONSTRAINT
			BEGIN
			INSERT INTO late VALUES (1)
			PRAGMA foreign_keys = off
			COMMIT => SQLITE_CONSTRAINT
			INSERT INTO t VALUES (1, 1)
			END
			PRAGMA defer_foreign_keys = on
			BEGIN
			INSERT INTO now VALUES (2)
			INSERT INTO t VALUES (2, 2)
			COMMIT
			PRAGMA defer_foreign_keys => 0
			INSERT INTO now VALUES (3) => SQLITE_CONSTRAINT
			PRAGMA foreign_keys(0)
			INSERT INTO now VALUES (3)
			PRAGMA foreign_key_check => now,2,t,0`,
		"extensions": `
			CREATE VIRTUAL TABLE f USING fts5(body)
			CREATE VIRTUAL TABLE r USING rtree(id, lo, hi)
			CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT INTO f VALUES (new.v); INSERT INTO r VALUES (new.id, 1, 3); END
			INSERT INTO t(v) VALUES ('quick fox')
			SELECT highlight(f, 0, '[', ']') FROM f('fox') => quick [fox]
			SELECT id FROM r WHERE lo < 2 AND hi > 2 => 1
			SELECT 'Abc' REGEXP '(?i)^a', NULL REGEXP 'a', '{"a":[7]}' ->> '$.a[0]', sqrt(4), "text" => 1,NULL,7,2,text
			DELETE FROM f_data => SQLITE_ERROR
			ANALYZE
			PRAGMA optimize
			VACUUM
			SELECT count(*) FROM f('quick') => 1`,
		"schema changes": `
			INSERT INTO t VALUES (1, 'a')
			SELECT * FROM t => 1,a
			ALTER TABLE t ADD COLUMN w DEFAULT 7
			SELECT * FROM t => 1,a,7
			ALTER TABLE t RENAME TO u
			SELECT name FROM pragma_table_info('u') => id|v|w
			PRAGMA user_version = 12
			PRAGMA main.user_version => 12`,
		"habitual pragmas": `
			PRAGMA journal_mode = DELETE => wal
			PRAGMA synchronous = OFF
			PRAGMA synchronous => 2
			PRAGMA busy_timeout = 5000 => 0
			PRAGMA cache_size = -64000
			PRAGMA page_size = 512
			PRAGMA wal_checkpoint(TRUNCATE) => 0,0,0
			VACUUM
			PRAGMA page_size => 4096
			PRAGMA case_sensitive_like = true
			SELECT 'a' LIKE 'A' => 0
			PRAGMA query_only = 1
			DELETE FROM t => SQLITE_READONLY`,
		"guards": `
			ATTACH ':memory:' AS other => SQLITE_AUTH
			EXPLAIN ATTACH 'a' || 'b' AS other => SQLITE_AUTH
			VACUUM main INTO 'copy.db' => SQLITE_AUTH
			PRAGMA writable_schema = on => SQLITE_AUTH
			PRAGMA schema_version = 1 => SQLITE_AUTH
			PRAGMA max_page_count = 1 => SQLITE_AUTH
			PRAGMA foreign_keys = off and more => SQL_PARSE_ERROR
			EXPLAIN PRAGMA foreign_keys = off => SQLITE_AUTH
			UPDATE sqlite_schema SET sql = '' => SQLITE_ERROR
			SELECT load_extension('x') => SQLITE_ERROR
			SELECT * FROM pragma_foreign_keys => 1`,
		"bad text": `
			SELEC 1 => SQL_PARSE_ERROR
			BEGIN NOW => SQL_PARSE_ERROR
			; -- nothing => SQL_NO_STATEMENT
			SELECT 1; DELETE FROM t => SQL_MANY_STATEMENTS
			BEGIN; SELECT 1 => SQL_MANY_STATEMENTS
			SELECT 1;; -- end => 1
			SELECT ? => ARGS_INVALID
			SELECT * FROM missing => SQLITE_ERROR`,
		"alter column": `
			CREATE TABLE a(id integer PRIMARY KEY, n text /* , */ CHECK (n IN (1, '2', 2)), p, CHECK ("a"."id" > 0))
			CREATE INDEX an ON a(n)
			INSERT INTO a VALUES (1, '2', NULL)
			ALTER TABLE a ADD COLUMN d DEFAULT 'old'
			ALTER TABLE "a" ALTER COLUMN "n" TO "n" integer NOT NULL DEFAULT 5; -- as drizzle-kit does
			ALTER TABLE a ALTER COLUMN d TO d DEFAULT 'new'
			ALTER TABLE a ALTER COLUMN p TO p REFERENCES t(id)
			INSERT INTO a(id) VALUES (2)
			SELECT typeof(n), n, d FROM a WHERE n > 0 => integer,2,old|integer,5,new
			INSERT INTO a(p) VALUES (9) => SQLITE_CONSTRAINT
			ALTER TABLE a ALTER COLUMN p TO p NOT NULL => SQLITE_CONSTRAINT
			ALTER TABLE a ALTER COLUMN p TO p UNIQUE => SQLITE_ERROR
			ALTER TABLE t ALTER COLUMN v TO v text => SQLITE_ERROR
			ALTER TABLE a ALTER COLUMN id TO id text PRIMARY KEY => SQLITE_ERROR
			ALTER TABLE a ALTER COLUMN p TO p, extra => SQL_PARSE_ERROR
			ALTER TABLE a ALTER COLUMN p TO p DEFAULT => SQL_PARSE_ERROR
			ALTER TABLE a ALTER COLUMN p TO q => SQLITE_ERROR
			ALTER TABLE a ALTER COLUMN x TO x => SQLITE_ERROR
			ALTER TABLE a ALTER COLUMN d TO d COLLATE NOCASE
			SELECT id FROM a WHERE d = 'OLD' => 1
			UPDATE sqlite_schema SET sql = '' => SQLITE_ERROR`,
	} {
		t.Run(name, func(t *testing.T) { story(t, text) })
	}
}

func TestValuesComeBackUnchanged(t *testing.T) {
	o := newObject(t, table)
	for _, arg := range []any{nil, math.MinInt64, math.MaxInt64, math.Inf(1), "", "a\x00b😀", "\xff", []byte{}, bytes.Repeat([]byte{0, 7}, 1<<20)} {
		response, err := o.call(&call.Request{Ops: []*call.Op{execute("REPLACE INTO t VALUES (1, ?)", arg), execute("SELECT v FROM t")}})
		if err != nil {
			t.Fatal(err)
		}
		got, want := response.GetResults()[1].GetRows().GetValues()[0], value(arg)
		if got.GetType() != want.GetType() || got.GetInteger() != want.GetInteger() || got.GetReal() != want.GetReal() || !bytes.Equal(got.GetBytes(), want.GetBytes()) {
			t.Errorf("got %.80v, want %.80v", got, want)
		}
	}
}

func TestArguments(t *testing.T) {
	o := newObject(t, "")
	for names, want := range map[string]string{":a b": "0,1,0", "a @b": "0,1,0", "a": "ARGS_INVALID", "a b c": "ARGS_INVALID", "a a b": "ARGS_INVALID"} {
		op := execute("SELECT :a, @b, :a")
		for i, name := range strings.Fields(names) {
			op.Statement.NamedArgs = append(op.Statement.NamedArgs, &call.NamedArg{Name: name, Value: value(i)})
		}
		o.wantOf(&call.Request{Ops: []*call.Op{op}}, want)
	}
	o.wantFailure(execute("EXPLAIN SELECT ?", 1, 2), call.CodeArgsInvalid, "1 parameters")
	o.wantFailure(execute("SELECT ?", 1, 2), call.CodeArgsInvalid, "1 parameters")
	o.wantFailure(execute("BEGIN", 1), call.CodeArgsInvalid, "0 parameters")
	o.wantFailure(execute("SELECT 1\x00; DROP TABLE t"), call.CodeParse, "NUL")
}

func TestAPlanNeedsNoArguments(t *testing.T) {
	o := newObject(t, table)
	some := execute("EXPLAIN QUERY PLAN SELECT :a FROM t WHERE v = ? OR v = :b")
	some.Statement.NamedArgs = []*call.NamedArg{{Name: "a", Value: value(1)}}
	for op, want := range map[*call.Op]string{
		execute("EXPLAIN SELECT ?"):                                    "Variable",
		execute("EXPLAIN INSERT INTO t VALUES (?, ?)", 1):              "Insert",
		execute("EXPLAIN QUERY PLAN SELECT * FROM t WHERE id = :some"): "SEARCH t USING INTEGER PRIMARY KEY",
		some: "SEARCH t USING COVERING INDEX",
	} {
		if got := show(o.call(&call.Request{Ops: []*call.Op{op}})); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", op.GetStatement().GetSql(), got)
		}
	}
}

func TestAFailedStatementKeepsRowsOnlyUnderFail(t *testing.T) {
	for sql, want := range map[string]string{
		"INSERT INTO s VALUES (1), (2), ('a')":         "NULL",
		"INSERT OR FAIL INTO s VALUES (1), (2), ('a')": "NULL", // a type is no conflict
		"INSERT INTO u VALUES (1), (2), (1)":           "NULL",
		"INSERT OR FAIL INTO u VALUES (1), (2), (1)":   "1,2",
	} {
		for way, send := range map[string]func(*object){
			"alone":  func(o *object) { o.want(sql, "SQLITE_CONSTRAINT") },
			"keyed":  func(o *object) { o.wantOf(keyed("k", request(sql)), "SQLITE_CONSTRAINT") },
			"first":  func(o *object) { o.together([]*call.Request{request(sql), request(insert)}) },
			"second": func(o *object) { o.together([]*call.Request{request(insert), request(sql)}) },
		} {
			t.Run(way+" "+sql, func(t *testing.T) {
				o := newObject(t, table+"CREATE TABLE s(x INTEGER) STRICT; CREATE TABLE u(x INTEGER UNIQUE)")
				send(o)
				o.want("SELECT group_concat(x) FROM (SELECT x FROM s UNION ALL SELECT x FROM u)", want)
			})
		}
	}
}

func TestCountersAndDescriptions(t *testing.T) {
	o := newObject(t, table)
	results := o.wantOf(request("INSERT INTO t VALUES (7, 1)", "UPDATE t SET v = 2", "SELECT id FROM t"), "ok; ok; 7").GetResults()
	for i, want := range []struct {
		affected uint64
		hasRowid bool
	}{{1, true}, {1, false}, {0, false}} {
		wantEqual(t, results[i].GetRows().GetAffected(), want.affected)
		wantEqual(t, results[i].GetRows().LastInsertRowid != nil, want.hasRowid)
	}
	describe := func(sql string) *call.Description {
		return o.wantOf(&call.Request{Ops: []*call.Op{{Kind: call.Op_KIND_DESCRIBE, Statement: statement(sql)}}}, "-").GetResults()[0].GetDescription()
	}
	d := describe("DELETE FROM t WHERE v IN (?, :b) RETURNING id")
	if !slices.Equal(d.GetParameters(), []string{"", ":b"}) || d.GetReadOnly() || d.GetColumns()[0].GetName() != "id" {
		t.Fatal(d)
	}
	wantEqual(t, describe("SELECT id FROM t").GetColumns()[0].GetDeclaredType(), "INTEGER")
	wantEqual(t, describe("EXPLAIN SELECT 1").GetExplain(), true)
	wantEqual(t, describe("BEGIN READONLY").GetReadOnly(), true)
	o.want("SELECT count(*) FROM t", "1")
}

func TestAConnectionFollowsAnothersCommits(t *testing.T) {
	o := newObject(t, table+"CREATE VIRTUAL TABLE f USING fts5(body)")
	replica := &object{t: t, db: o.engine.Open("o", o.host.Replica())}
	for _, step := range [][3]string{
		{"INSERT INTO f VALUES ('a')", "SELECT count(*) FROM f('a')", "1"},
		{"INSERT INTO f VALUES ('a')", "SELECT count(*) FROM f('a')", "2"},
		{"INSERT INTO t VALUES (1, 1)", "SELECT * FROM t", "1,1"},
		{"UPDATE t SET v = 2", "SELECT * FROM t", "1,2"},
		{"ALTER TABLE t ADD COLUMN w", "SELECT * FROM t UNION SELECT 1, 2, NULL", "1,2,NULL"},
		{"VACUUM", "SELECT * FROM t", "1,2,NULL"},
	} {
		o.want(step[0], "ok")
		replica.want(step[1], step[2])
	}
	wantEqual(t, o.engine.Stats().Connections, 2)
}

func TestARolledBackWriteToAnRTreeLeavesNoSnapshotBehind(t *testing.T) {
	o := newObject(t, table+"CREATE VIRTUAL TABLE r USING rtree(id, low, high); INSERT INTO r VALUES (1, 0, 0)")
	s := o.stream() // has the other connection whenever o needs one
	s.send(s.request("BEGIN", count), "ok; 0")
	o.want("INSERT OR ROLLBACK INTO r VALUES (2, 0, 0), (3, 9, 0)", "SQLITE_CONSTRAINT")
	s.send(s.request(insert, "COMMIT", "BEGIN", count), "ok; ok; ok; 1")
	o.want(count, "1")
}

func TestAnothersWriteToAFullTextIndexIsNoDamage(t *testing.T) {
	for _, check := range []string{"PRAGMA integrity_check", "SELECT * FROM pragma_quick_check"} {
		o := newObject(t, "CREATE VIRTUAL TABLE f USING fts5(body); INSERT INTO f VALUES ('word')")
		s := o.stream().do("CREATE TEMP TABLE keeps_the_connection(x)")
		for range 2 { // the second time, the statement is cached
			s.want("SELECT count(*) > 0 FROM f('word')", "1")
			o.want("INSERT INTO f VALUES ('word')", "ok")
			s.want(check, "ok")
		}
		o.want("INSERT INTO f VALUES ('word')", "ok")
		s.do("BEGIN", "CREATE TABLE migrated(x)", check, "COMMIT")
	}
}

func TestDeferringKeysLeavesNoStatementThatIgnoresRestrict(t *testing.T) {
	o := newObject(t, table+"CREATE TABLE child(p REFERENCES t ON DELETE RESTRICT DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (1, 1); INSERT INTO child VALUES (1)")
	for range 2 { // the second time, the statement was cached before
		o.wantOf(request("BEGIN", "PRAGMA defer_foreign_keys = on", "DELETE FROM t", "ROLLBACK"), "ok; ok; ok; ok")
		o.wantOf(request("BEGIN", "DELETE FROM t", "ROLLBACK"), "ok; SQLITE_CONSTRAINT; ok")
	}
}

func TestAnOrdinaryCommitLeavesPageOneAlone(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(v)")
	for range 3 {
		o.want("INSERT INTO t VALUES (1)", "ok")
		if pages := o.host.LastPages(); !slices.Equal(pages, []uint32{2}) {
			t.Fatalf("wrote pages %v", pages)
		}
	}
}

func fill(rows string) string {
	return "INSERT INTO t(v) SELECT randomblob(1000) FROM generate_series(1, " + rows + ")"
}

func TestTransactionsLargerThanMemory(t *testing.T) {
	o := newLimited(t, engine.Limits{ObjectMemoryBytes: 12 << 20}, "CREATE TABLE t(v);"+fill("16000"))
	o.stream().do("BEGIN", "UPDATE t SET v = zeroblob(1100)", "SAVEPOINT a", "DELETE FROM t", "ROLLBACK TO a", "ROLLBACK")
	o.want("SELECT count(*), sum(length(v)) FROM (SELECT v FROM t GROUP BY v)", "16000,16000000")
	o.wantOf(request("DELETE FROM t WHERE rowid % 4 = 0", "VACUUM", "PRAGMA freelist_count"), "ok; ok; 0")
	wantEqual(t, inStockSQLite(t, o.host.File(), "SELECT (SELECT count(*) FROM t) || integrity_check FROM pragma_integrity_check"), "12000ok")
}

// inStockSQLite opens the stored bytes as a file, with none of the engine in the way.
func inStockSQLite(t *testing.T, file []byte, sql string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "copy.db")
	must(t, os.WriteFile(path, file, 0o600))
	c, err := sqlite3.Open(path)
	must(t, err)
	defer c.Close()
	s, _, err := c.Prepare(sql)
	must(t, err)
	defer s.Close()
	s.Step()
	must(t, s.Err())
	return s.ColumnText(0)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportedFiles(t *testing.T) {
	for _, pragma := range []string{"encoding='UTF-16be'", "auto_vacuum=FULL", "auto_vacuum=INCREMENTAL", "journal_mode=WAL", "checksums"} {
		t.Run(pragma, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "in.db")
			c, err := sqlite3.Open(path)
			must(t, err)
			must(t, c.Exec("PRAGMA "+pragma+"; CREATE TABLE t(v); INSERT INTO t VALUES ('é')"))
			if pragma == "checksums" {
				must(t, c.EnableChecksums("main"))
			}
			must(t, c.Close())
			file, err := os.ReadFile(path)
			must(t, err)

			o := newOn(t, engine.Limits{}, enginetest.NewHostFrom(file))
			o.wantOf(keyed("k", request(fill("200"))), "ok")
			o.script("DELETE FROM t WHERE rowid > 1; PRAGMA incremental_vacuum; INSERT INTO t VALUES ('😀')")
			o.takeOver()
			o.wantOf(keyed("k", request(fill("200"))), "ok")
			o.wantOf(request("SELECT v FROM t", "PRAGMA integrity_check", "SELECT name FROM sqlite_schema"), "é|😀; ok; t")
			if strings.HasPrefix(pragma, "auto_vacuum") {
				o.want("SELECT page_count < 10 FROM pragma_page_count", "1")
			}
			wantEqual(t, inStockSQLite(t, o.host.File(), "SELECT integrity_check || journal_mode FROM pragma_integrity_check, pragma_journal_mode"), "okdelete")
		})
	}
}
