package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/share"
)

func tables(n int) (schema string) {
	for i := range n {
		schema += fmt.Sprintf(`CREATE TABLE table_%d(id INTEGER PRIMARY KEY, owner_id INTEGER NOT NULL REFERENCES table_0(id),
			title VARCHAR(200) NOT NULL CHECK (length(title) > 0), created_at INTEGER DEFAULT (unixepoch()));`, i)
	}
	return schema
}

const schemaWithFunctions = `
	CREATE TABLE t(id DEFAULT (uuid()), name CHECK (text_length(name) < 9), backwards AS (reverse(name)));
	CREATE INDEX by_hash ON t(md5(name)) WHERE starts_with(name, 'a');
	CREATE VIEW v AS SELECT translit(name) AS plain, median(length(id)) AS middle FROM t;
	CREATE TABLE log(line);
	CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT INTO log VALUES (lpad(new.name, 4, '.')); END;
	INSERT INTO t(name) VALUES ('aé');`

func TestANewConnectionHasTheFunctionsOfItsSchema(t *testing.T) {
	for _, before := range []string{"", tables(40)} {
		o := newObject(t, before+schemaWithFunctions)
		for _, c := range [][2]string{
			{"SELECT * FROM v", "ae,36"},
			{"SELECT backwards FROM t", "éa"},
			{"INSERT INTO t(name) VALUES ('much too long')", "SQLITE_CONSTRAINT"},
			{"INSERT INTO t(name) VALUES ('ab') RETURNING length(id)", "36"},
			{"SELECT * FROM log", "..aé|..ab"},
			{"VACUUM", "ok"},
			{"REINDEX", "ok"},
			{"ALTER TABLE log RENAME TO journal", "ok"},
			{"ALTER TABLE t ALTER COLUMN id TO id TEXT DEFAULT (uuid7()) CHECK (uuid_str(id) = id)", "ok"},
			{"PRAGMA integrity_check", "ok"},
		} {
			o.takeOver()
			o.want(c[0], c[1])
		}
	}
}

func TestAnOpenConnectionGetsTheFunctionsOfANewSchema(t *testing.T) {
	o := newObject(t, "CREATE VIEW v AS SELECT 'old'")
	// A TEMP table ties the stream to its connection, where the query stays compiled.
	reader := o.stream().do("CREATE TEMP TABLE mine(x)")
	reader.want("SELECT * FROM v", "old")
	o.script("DROP VIEW v; CREATE VIEW v AS SELECT reverse('wen')")
	reader.want("SELECT * FROM v", "new")
}

func TestFunctionsCountAsMemory(t *testing.T) {
	o := newShared(t, engine.Options{Limits: engine.Limits{ObjectMemoryBytes: 8 << 20}, Memory: share.NewMemory(1<<30, nil)}, "")
	for _, sql := range []string{
		"SELECT median(value) FROM generate_series(1, 2e6)",
		"SELECT length(repeat('a', 2e7))",
		"SELECT 'a' REGEXP '" + strings.Repeat("(a?)", 1000) + "'",
	} {
		o.wantFailure(execute(sql), call.CodeLimitExceeded, "LIMIT_OBJECT_MEMORY_MB")
	}
	o.wantFailure(execute("SELECT repeat('a', 1e9)"), call.CodeLimitExceeded, "LIMIT_VALUE_MB")
	o.want("SELECT median(value) FROM generate_series(1, 500001)", "250001")
}

func TestSlowFunctionsAreStoppedByTheLimit(t *testing.T) {
	o := newShared(t, engine.Options{Limits: engine.Limits{StatementTime: 200 * time.Millisecond}, Memory: share.NewMemory(1<<30, nil)}, "")
	for _, expression := range []string{
		"levenshtein(repeat('a', 1e6), repeat('b', 1e6))",
		"edit_distance(repeat('a', 9e4), repeat('b', 9e4))",
		"regexp_replace(repeat('a', 1e6), 'a*b|a', '')",
		"regexp_substr(repeat('a', 8e6), '(a|b|aa){1000}[cd]')",
		"median(value) FROM generate_series(1, 1e12)",
		"count(blake3(x || value)) FROM (SELECT repeat('a', 3e7) AS x), generate_series(1, 1e6)",
	} {
		o.wantFailure(execute("SELECT "+expression), call.CodeLimitExceeded, "LIMIT_STATEMENT_SECS")
	}
}

func BenchmarkOpenConnection(b *testing.B) {
	for _, c := range [][2]string{{"1 table", tables(1)}, {"40 tables", tables(40)}, {"40 tables and uuid", tables(40) + "CREATE TABLE t(id DEFAULT (uuid()))"}} {
		b.Run(c[0], func(b *testing.B) {
			o := newObject(b, c[1])
			var memory int64
			b.ReportAllocs()
			for b.Loop() {
				o.db.Close()
				o.db = o.engine.Open("o", o.host)
				o.mustRun(request("SELECT * FROM table_0"))
				memory = o.engine.Stats().MemoryBytes
			}
			b.ReportMetric(float64(memory), "B/connection")
		})
	}
}
