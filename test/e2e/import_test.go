//go:build linux

package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/coveydb/covey/test/cluster"
)

func applicationFile(name string) string { return filepath.Join("testdata", "applications", name) }

func (s *site) wantRows(object, sql, want string) {
	s.t.Helper()
	if got, _ := s.covey("sql", object, "--format", "list", "--no-headers", sql); got != want+"\n" {
		s.t.Errorf("%s: got %q, want %q", sql, got, want)
	}
}

func TestFilesOfOtherApplications(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 1, Env: []string{"OBJECT_REPLICAS=1"}})
	imports := func(status int, name string, words ...string) {
		t.Helper()
		s.wantCommand(status, []string{"import", name, applicationFile(name + ".db")}, words...)
	}
	imports(1, "app-collation", `table "authors"`, `collation "localized"`, ".dump")
	for name, words := range map[string][]string{
		"index-on-app-function": {`index "books_in_shelf_order"`, `function "title_sort"`},
		"fts5-own-tokenizer":    {`table "search"`, `tokenizer "words"`},
	} {
		imports(1, name, append(words, "--skip-unusable")...)
		s.wantCommand(0, []string{"import", name, applicationFile(name + ".db"), "--skip-unusable"}, append(words, "left out: ")...)
	}
	s.wantRows("index-on-app-function", "INSERT INTO books (title) VALUES ('new') RETURNING title", "new")

	imports(0, "libsql-vector-index", "Imported")
	s.wantRows("libsql-vector-index", "SELECT name FROM sqlite_schema; SELECT id FROM vector_top_k('films_near', '[1,0,0]', 2)", "films\nfilms_near\n1\n3")

	imports(0, "trigger-with-app-function", "warning: ", `trigger "books_sort"`, `function "title_sort"`, `DROP TRIGGER "books_sort"`)
	s.wantRows("trigger-with-app-function", `DROP TRIGGER "books_sort"; INSERT INTO books (title) VALUES ('new') RETURNING title`, "new")

	imports(0, "fts4-with-trigger", `table "search"`, "fts4", `trigger "notes_search"`)
	s.wantRows("fts4-with-trigger", `DROP TRIGGER notes_search; DROP TABLE search; SELECT name FROM sqlite_schema;
		CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO notes (body) VALUES ('wren');
		INSERT INTO search SELECT body FROM notes; SELECT body FROM search('wren')`, "notes\nwren")

	imports(0, "libsql-altered-type", "Imported")
	s.wantRows("libsql-altered-type", "SELECT quote(code) FROM items", "'42'")
	imports(0, "libsql-altered-not-null", "warning: ", `column "name"`)
	s.wantRows("libsql-altered-not-null", "SELECT count(*) FROM items WHERE typeof(name) = 'null'", "1")
	imports(0, "libsql-random-rowid", "warning: ", "RANDOM ROWID")
	s.wantRows("libsql-random-rowid", "SELECT rowid FROM events", "2881087300784686607\n3373191651980258189")
	s.wantCommand(0, []string{"import", "kept", applicationFile("fts4-with-trigger.db")})
	for _, name := range []string{"kept", "libsql-altered-not-null"} {
		exported := filepath.Join(s.Dir, name+".db")
		s.wantCommand(0, []string{"export", name, exported})
		s.wantCommand(0, []string{"import", name + "-again", exported}, "warning: ")
	}
	s.wantCommand(0, []string{"verify"}, " 0 problems")

	dump := applicationFile("fts5-dump.sql")
	s.wantCommand(1, []string{"sql", "dump", string(must(os.ReadFile(dump)))}, "writable_schema", "covey import dump")
	s.wantCommand(0, []string{"import", "dump", dump, "--replace"})
	s.wantRows("dump", "SELECT body FROM search('kite')", "red kite")
}

func TestCSVMakesATableAndAddsToIt(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 2})
	orders := applicationFile("orders.csv")
	s.wantCommand(1, []string{"import", "shop", orders}, "CSV", "--table")
	s.wantCommand(0, []string{"import", "shop", orders, "--table", "orders"}, "2 rows", "postcode TEXT, total REAL")
	s.wantCommand(1, []string{"import", "shop", orders}, "CSV", "--table")

	more := filepath.Join(s.Dir, "more.csv")
	check(t, os.WriteFile(more, []byte("\ufefforder;postcode;total\r\n;;\r\n3;01067;1,250\r\n"), 0o600))
	s.wantCommand(1, []string{"import", "shop", more, "--table", "orders"}, "line 3", "--decimal")
	s.wantCommand(0, []string{"import", "shop", more, "--table", "orders", "--decimal", "comma", "--delimiter", ";"}, "Added 1 row")
	s.wantRows("shop", `SELECT "order", quote(postcode), quote(total) FROM orders`, "1|'00501'|12.5\n2|'10115'|7.0\n3|'01067'|1.25")
}
