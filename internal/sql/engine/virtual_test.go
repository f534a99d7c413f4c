package engine_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

const tableNames = "SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema"

// withVirtual is an object as an import leaves it, with a table named search whose module is missing.
func withVirtual(t *testing.T, using string) *object {
	path := filepath.Join(t.TempDir(), "app.db")
	conn, err := sqlite3.Open(path)
	wantEqual(t, err, nil)
	wantEqual(t, conn.Exec(`PRAGMA synchronous=OFF; CREATE TABLE search_content (docid INTEGER PRIMARY KEY, c0body); INSERT INTO search_content VALUES (1, 'red kite');
		CREATE TABLE search_segdir (level, idx, PRIMARY KEY (level, idx)); CREATE TABLE search_history (a); PRAGMA writable_schema=ON;
		INSERT INTO sqlite_schema VALUES ('table', 'search', 'search', 0, 'CREATE VIRTUAL TABLE search USING `+using+`')`), nil)
	wantEqual(t, conn.Close(), nil)
	file, err := os.ReadFile(path)
	wantEqual(t, err, nil)
	return newOn(t, engine.Limits{}, enginetest.NewHostFrom(file))
}

func TestDropOfATableWhoseModuleIsMissing(t *testing.T) {
	for using, left := range map[string]string{
		"fts4(body)":                         "search_history",
		"FTS3(content)":                      "search_history",
		"fts4(body, content=search_content)": "search_content search_history",
		"vec0(a float[3])":                   "search_content search_history search_segdir sqlite_autoindex_search_segdir_1",
	} {
		o := withVirtual(t, using)
		o.want(`DROP TABLE IF EXISTS main."Search"; -- gone`, "ok")
		o.takeOver()
		o.wantOf(request(tableNames, "PRAGMA integrity_check"), left+"; ok")
	}
}

func TestFTS5ReplacesFTS4(t *testing.T) {
	o := withVirtual(t, "fts4(body)")
	o.script(`BEGIN; CREATE VIRTUAL TABLE fresh USING fts5(body); INSERT INTO fresh (rowid, body) SELECT * FROM search_content;
		DROP TABLE search; ALTER TABLE fresh RENAME TO search; COMMIT`)
	o.want("SELECT rowid, body FROM search('kite')", "1,red kite")
}

func TestDropWithoutAModuleIsAnOrdinaryWrite(t *testing.T) {
	o := withVirtual(t, "fts4(body)")
	s := o.stream().do("CREATE TEMP TABLE mine (a)", "BEGIN", "DROP TABLE search")
	s.want(tableNames, "search_history")
	s.do("ROLLBACK")
	s.want("SELECT c0body FROM search_content", "red kite")

	o.wantFailure(execute("SELECT * FROM search"), "SQLITE_ERROR", "no such module: fts4")
	o.wantFailure(execute("DROP VIEW search"), "SQLITE_ERROR", "")
	o.wantFailure(execute("DROP TABLE search; SELECT 1"), call.CodeManyStatements, "")
	readOnly := request("DROP TABLE search")
	readOnly.ReadOnly = true
	o.wantOf(readOnly, call.CodeForbidden)

	s.do("DROP TABLE search")
	o.want(tableNames, "search_history")
	o.wantFailure(execute("DELETE FROM sqlite_schema"), "SQLITE_ERROR", "may not be modified")
}

func TestNULIsNamedInEveryKindOfStatement(t *testing.T) {
	o := newObject(t, "CREATE TABLE t (a)")
	for _, sql := range []string{"\x00", "BEGIN\x00", "PRAGMA user_version\x00", "PRAGMA table_info('t\x00')", "VACUUM \x00", "ALTER TABLE t ALTER a TO a DEFAULT '\x00'"} {
		o.wantFailure(execute(sql), call.CodeParse, "NUL character")
		o.wantFailure(&call.Op{Kind: call.Op_KIND_SEQUENCE, Statement: statement(sql)}, call.CodeParse, "NUL character")
	}
}
