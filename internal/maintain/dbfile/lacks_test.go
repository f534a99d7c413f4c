package dbfile_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

const books = "CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT); INSERT INTO books VALUES (1, 'Emma');\n"

// fts4 is a table of that module as sqlite3's .dump writes it.
const fts4 = `PRAGMA writable_schema=ON;
	INSERT INTO sqlite_schema VALUES ('table', 'search', 'search', 0, 'CREATE VIRTUAL TABLE search USING fts4(body)');
	CREATE TABLE search_content (docid INTEGER PRIMARY KEY, c0body); CREATE TABLE search_segdir (level, root);
	PRAGMA writable_schema=OFF;`

type noTokens struct{}

func (noTokens) Tokenize(fts5.TokenizeFlag, string, string, fts5.TokenCallback) error {
	return nil
}

// application returns the file that a script makes in a program with functions, a collation and a tokenizer of its own.
func application(t *testing.T, script string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.db")
	conn := must(sqlite3.Open(path))
	first := func(ctx sqlite3.Context, args ...sqlite3.Value) { ctx.ResultValue(args[0]) }
	for _, err := range []error{
		conn.CreateFunction("title_sort", 1, sqlite3.DETERMINISTIC|sqlite3.INNOCUOUS, first),
		conn.CreateFunction("lower", 2, sqlite3.DETERMINISTIC|sqlite3.INNOCUOUS, first),
		conn.CreateFunction("libsql_vector_idx", 1, sqlite3.DETERMINISTIC|sqlite3.INNOCUOUS, first),
		conn.CreateCollation("localized", func(a, b []byte) int { return bytes.Compare(b, a) }),
		fts5.RegisterCustom(conn, func(api *fts5.API) error {
			return api.CreateTokenizer("words", func([]string) (fts5.Tokenizer, error) { return noTokens{}, nil })
		}),
		conn.Exec("PRAGMA synchronous=OFF; PRAGMA foreign_keys=OFF; PRAGMA trusted_schema=ON;" + script),
		conn.Close(),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return must(os.ReadFile(path))
}

// inEachForm gives a script as a dump, and as files that are stored in different ways.
func inEachForm(t *testing.T, script string, test func(t *testing.T, upload func() io.Reader)) {
	for form, data := range map[string][]byte{
		"dump": []byte(script), "file": application(t, script), "WAL mode": application(t, "PRAGMA journal_mode=WAL;"+script),
		"small pages": application(t, "PRAGMA page_size=1024;"+script),
	} {
		t.Run(form, func(t *testing.T) { test(t, func() io.Reader { return bytes.NewReader(data) }) })
	}
}

func build(t *testing.T, upload io.Reader, skip bool) (*dbfile.Result, *sqlite3.Conn) {
	t.Helper()
	result, err := dbfile.Build(t.Context(), upload, t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits(), SkipUnusable: skip})
	if err != nil {
		t.Fatal(err)
	}
	return result, open(t, result.Path)
}

func wantLines(t *testing.T, lines []string, parts ...string) {
	t.Helper()
	if len(lines) != len(parts) {
		t.Fatalf("got %q, want lines with %q", lines, parts)
	}
	for i, part := range parts {
		if !strings.Contains(lines[i], part) {
			t.Errorf("got %q, want %q in it", lines[i], part)
		}
	}
}

// wantOnlyBooks checks that skipping leaves a sound database, with nothing else in it, that takes every write.
func wantOnlyBooks(t *testing.T, upload io.Reader, skipped ...string) {
	t.Helper()
	result, conn := build(t, upload, true)
	wantLines(t, result.Skipped, skipped...)
	wantLines(t, result.Warnings)
	want(t, conn, `SELECT name FROM sqlite_schema; PRAGMA integrity_check; INSERT INTO books VALUES (2, 'b');
		UPDATE books SET title = 'c' WHERE id = 2; DELETE FROM books WHERE id = 2; SELECT title FROM books`, "books\nok\nEmma")
}

func TestObjectsThatKeepADatabaseOut(t *testing.T) {
	const index = `the index "i" on "books" `
	for name, c := range map[string]struct{ sql, message string }{
		"index expression": {"CREATE INDEX i ON books (title_sort(title));", index + `needs the function "title_sort"`},
		"partial index":    {"CREATE INDEX i ON books (id) WHERE title_sort(title) > 'a';", index + `needs the function "title_sort"`},
		"index collation":  {"CREATE INDEX i ON books (title COLLATE localized);", index + `needs the collation "localized"`},
		"WHERE collation":  {"CREATE INDEX i ON books (id) WHERE title > 'a' COLLATE localized;", index + `needs the collation "localized"`},
		"other arguments":  {"CREATE INDEX i ON books (lower(title, 'tr'));", index + `needs the function "lower" with other arguments`},
		"tokenizer":        {"CREATE VIRTUAL TABLE s USING fts5(a, tokenize='words'); INSERT INTO s VALUES ('x');", `the virtual table "s" needs the tokenizer "words"`},
		"under porter":     {`CREATE VIRTUAL TABLE s USING fts5(a, tokenize = "porter words 1");`, `the virtual table "s" needs the tokenizer "words"`},
		"vector index": {`CREATE TABLE libsql_vector_meta_shadow (name); CREATE INDEX i ON books (libsql_vector_idx(title));
			CREATE TABLE i_shadow (k); CREATE INDEX i_shadow_idx ON i_shadow (k);`, index + "cannot be built: vector index: unexpected vector column type"},
	} {
		t.Run(name, func(t *testing.T) {
			inEachForm(t, books+c.sql, func(t *testing.T, upload func() io.Reader) {
				wantRefusal(t, upload(), engine.DefaultLimits(), call.CodeBadRequest, c.message)
				wantRefusal(t, upload(), engine.DefaultLimits(), call.CodeBadRequest, "import with --skip-unusable")
				wantOnlyBooks(t, upload(), c.message)
			})
		})
	}
}

func TestFunctionsOfLibSQLAreNotLacking(t *testing.T) {
	conn := imported(t, strings.NewReader(`CREATE TABLE t (id DEFAULT (uuid4()), a COLLATE text_nocase, b AS (translit(a)) STORED);
		CREATE INDEX i ON t (sha256(a)); INSERT INTO t (a) VALUES ('É');`))
	want(t, conn, "PRAGMA integrity_check; SELECT length(id) || b FROM t WHERE a = 'é'", "ok\n36E")
}

func TestTablesAreNeverLeftOut(t *testing.T) {
	for columns, need := range map[string]string{
		"(a TEXT COLLATE localized)":                           `collation "localized"`,
		"(a TEXT, UNIQUE (a COLLATE localized))":               `collation "localized"`,
		"(a TEXT COLLATE localized PRIMARY KEY) WITHOUT ROWID": `collation "localized"`,
		"(a CHECK (a > '' COLLATE localized))":                 `collation "localized"`,
		"(a CHECK (title_sort(t.a) > ''))":                     `function "title_sort"`,
		"(a CHECK (lower(a, 'tr') > ''))":                      `function "lower"`,
		"(a, b AS (title_sort(a)))":                            `function "title_sort"`,
		"(a, b AS (title_sort(a)) STORED)":                     `function "title_sort"`,
	} {
		t.Run(columns, func(t *testing.T) {
			inEachForm(t, "CREATE TABLE t "+columns+"; CREATE INDEX i ON t (a);", func(t *testing.T, upload func() io.Reader) {
				for _, skip := range []bool{false, true} {
					_, err := dbfile.Build(t.Context(), upload(), t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits(), SkipUnusable: skip})
					if text := fmt.Sprint(err); !strings.Contains(text, `the table "t" needs the `+need) || !strings.Contains(text, ".dump") || strings.Contains(text, "--skip") {
						t.Errorf("skip %v: %v", skip, err)
					}
				}
			})
		})
	}
}

func TestObjectsThatAreKeptWithAWarning(t *testing.T) {
	const trigger, function = `the trigger "g" on "books" `, `needs the function "title_sort"`
	for name, c := range map[string]struct {
		sql   string
		lines []string
	}{
		"insert trigger": {"CREATE TRIGGER g AFTER INSERT ON books BEGIN SELECT title_sort(new.title); END;", []string{trigger + function}},
		"update trigger": {"CREATE TRIGGER g BEFORE UPDATE OF title ON books WHEN title_sort(new.title) BEGIN SELECT 1; END;", []string{trigger + function}},
		"delete trigger": {"CREATE TRIGGER g DELETE ON books BEGIN SELECT old.title < 'a' COLLATE localized; END;", []string{trigger + `needs the collation "localized"`}},
		"view":           {"CREATE VIEW v AS SELECT title_sort(title) FROM books;", []string{`the view "v" ` + function}},
		"view collation": {"CREATE VIEW v AS SELECT title FROM books ORDER BY title COLLATE localized;", []string{`the view "v" needs the collation "localized"`}},
		"view of dbstat": {"CREATE VIEW v AS SELECT * FROM dbstat;", []string{`the view "v" needs the table "dbstat"`}},
		"no content":     {"CREATE VIRTUAL TABLE s USING fts5(a, content=gone);", []string{`the virtual table "s" needs the table "gone"`}},
		"what leans on a view": {`CREATE VIEW v AS SELECT title_sort(title) AS a FROM books; CREATE VIEW w AS SELECT * FROM v;
			CREATE TRIGGER g INSTEAD OF INSERT ON w BEGIN SELECT 1; END;`, []string{`"v" ` + function, `"w" ` + function, `"g" on "w" ` + function}},
		"module": {fts4 + "CREATE TRIGGER g AFTER INSERT ON books BEGIN INSERT INTO search VALUES (new.title); END;",
			[]string{`"search" cannot be used: no such module: fts4`, trigger + `needs a virtual table of the module "fts4"`}},
	} {
		t.Run(name, func(t *testing.T) {
			inEachForm(t, books+c.sql, func(t *testing.T, upload func() io.Reader) {
				result, _ := build(t, upload(), false)
				wantLines(t, result.Warnings, c.lines...)
				wantLines(t, result.Warnings[:1], "run DROP ")
				wantLines(t, result.Skipped)
				wantOnlyBooks(t, upload(), c.lines...)
			})
		})
	}
}

func TestFaultsOfATableThatIsKept(t *testing.T) {
	for sql, warning := range map[string]string{
		"CREATE TABLE t (a, b DEFAULT (title_sort('x')), c DEFAULT (abs(1)), d DEFAULT '(');": `the DEFAULT of the column "b" in the table "t" needs the function "title_sort"`,
		"CREATE TABLE t (a REFERENCES gone);":                                                 `a foreign key of the table "t" needs the table "gone"`,
		"CREATE TABLE t (a REFERENCES books (title));":                                        `a foreign key of the table "t" needs a PRIMARY KEY or UNIQUE index`,
	} {
		inEachForm(t, books+sql+"CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1; END;", func(t *testing.T, upload func() io.Reader) {
			result, _ := build(t, upload(), true)
			wantLines(t, result.Warnings, warning)
			wantLines(t, result.Skipped)
		})
	}
}

func TestSkippingKeepsAllThatWorks(t *testing.T) {
	const sound = `CREATE TABLE log (a, b AS (a || '!') COLLATE NOCASE, book REFERENCES books); CREATE INDEX by_title ON books (lower(title)) WHERE title > '.';
		CREATE VIEW inbox AS SELECT a FROM log; CREATE TRIGGER posts INSTEAD OF INSERT ON inbox BEGIN INSERT INTO log (a) VALUES (new.a); END;
		CREATE TRIGGER logs AFTER INSERT ON books BEGIN INSERT INTO inbox VALUES (new.title); END;
		CREATE VIRTUAL TABLE bare USING fts5(a, content='', columnsize=0, tokenize='porter ascii'); CREATE TABLE search_history (a);`
	inEachForm(t, books+sound+fts4+`
		CREATE TRIGGER sorts AFTER INSERT ON books BEGIN SELECT title_sort(1); END;
		CREATE UNIQUE INDEX once ON books (title_sort(title));
		CREATE VIRTUAL TABLE own USING fts5(title, content=own_content, tokenize=words); CREATE TABLE own_content (title);
		CREATE VIRTUAL TABLE terms USING fts5vocab(own, row);
		CREATE TRIGGER feeds AFTER DELETE ON books BEGIN DELETE FROM own; END;`, func(t *testing.T, upload func() io.Reader) {
		result, conn := build(t, upload(), true)
		all := strings.Join(result.Skipped, "\n")
		for _, part := range []string{`"search"`, `"sorts"`, `"once"`, "It was UNIQUE", `first copy "search_content"`, `"own"`, `"terms"`, `"feeds" on "books" needs the table "own"`} {
			if len(result.Skipped) != 6 || !strings.Contains(all, part) {
				t.Errorf("want six, with %s: %s", part, all)
			}
		}
		want(t, conn, `SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema WHERE name NOT LIKE 'bare_%';
			INSERT INTO books VALUES (2, 'Kim'); SELECT b FROM log; PRAGMA integrity_check`,
			"bare books by_title inbox log logs own_content posts search_history\nKim!\nok")
	})
}

func TestSoundSchemaHasNoWarning(t *testing.T) {
	inEachForm(t, books, func(t *testing.T, upload func() io.Reader) { wantOnlyBooks(t, upload()) })
	result, _ := build(t, bytes.NewReader(database(t, string(fixture("seed.sql")))), true)
	wantLines(t, append(result.Warnings, result.Skipped...))
}

func TestScriptThatUsesWhatIsUnusable(t *testing.T) {
	const fill = "\nINSERT INTO books VALUES (9, 'x'); DELETE FROM books WHERE id = 9;"
	script := books + "CREATE TRIGGER g AFTER INSERT ON books BEGIN SELECT title_sort(1); END;" + fill
	wantRefusal(t, strings.NewReader(script), engine.DefaultLimits(), call.CodeBadRequest, `line 3: the trigger "g" on "books" needs the function "title_sort"`)
	wantOnlyBooks(t, strings.NewReader(script), `"g"`)

	script = books + `CREATE VIRTUAL TABLE s USING fts4(a, tokenize=icu); INSERT INTO s VALUES ('a'); INSERT OR REPLACE INTO s_content VALUES (1, 'a');
		CREATE TRIGGER g AFTER INSERT ON books BEGIN INSERT INTO s VALUES (new.title); END;` + fill
	wantRefusal(t, strings.NewReader(script), engine.DefaultLimits(), call.CodeBadRequest, `line 2: the virtual table "s" cannot be used: no such module: fts4`)
	wantOnlyBooks(t, strings.NewReader(script), `"s"`, `"g" on "books" needs the table "s"`)

	_, err := dbfile.Build(t.Context(), strings.NewReader(script+"INSERT INTO books (title) SELECT a FROM s;"), t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits(), SkipUnusable: true})
	if !strings.Contains(fmt.Sprint(err), "line 4: no such table: s") {
		t.Errorf("rows that come from a table that was left out: %v", err)
	}
	wantRefusal(t, strings.NewReader("CREATE TABLE t (a, b DEFAULT (next_id()));\nINSERT INTO t (a) VALUES (1);"), engine.DefaultLimits(), call.CodeBadRequest,
		`line 2: the DEFAULT of the column "b" in the table "t" needs the function "next_id"`)
}

// SQLite places this error within the CREATE TABLE, far past the end of the INSERT.
func TestErrorInAnotherStatementsTextIsNoPanic(t *testing.T) {
	script := `CREATE TABLE t (a); PRAGMA writable_schema=ON;
		UPDATE sqlite_schema SET sql = 'CREATE TABLE t (a CHECK (a IS NOT NULL AND length(a) > 0 AND title_sort(a)))';
		PRAGMA writable_schema=RESET; INSERT INTO t VALUES (1);`
	wantRefusal(t, strings.NewReader(script), engine.DefaultLimits(), call.CodeBadRequest, `line 3: the table "t" needs the function "title_sort"`)
}

func TestViewThatOverflowsTheStackIsAWarning(t *testing.T) {
	// Each compound begins with the one before, so the text itself is flat.
	deep := "CREATE VIEW deep AS WITH c0 AS (SELECT 1 AS a)"
	for i := range 10 {
		deep += fmt.Sprintf(", c%d AS (SELECT max(a) AS a FROM c%d%s)", i+1, i, strings.Repeat(" UNION ALL SELECT 1", 499))
	}
	script := books + deep + " SELECT a FROM c10; CREATE VIEW v AS SELECT title_sort(1);"
	result, _ := build(t, strings.NewReader(script), false)
	wantLines(t, result.Warnings, `the view "deep" is nested more deeply`, `the view "v" needs`)
	wantOnlyBooks(t, strings.NewReader(script), `"deep"`, `"v"`)
}

func TestLongCompoundIsUsable(t *testing.T) {
	compound := "SELECT 1 AS a" + strings.Repeat(" UNION ALL SELECT 1", 499)
	result, conn := build(t, strings.NewReader("CREATE VIEW v AS "+compound+"; CREATE TABLE t AS SELECT * FROM v;"), true)
	wantLines(t, append(result.Warnings, result.Skipped...))
	want(t, conn, "SELECT count(*) FROM t", "500")
}

func TestRefusalListsEveryObjectUpToABound(t *testing.T) {
	script := books
	for i := range 25 {
		script += fmt.Sprintf("CREATE INDEX i%d ON books (title_sort(title));", i)
	}
	file := application(t, script)
	wantRefusal(t, bytes.NewReader(file), engine.DefaultLimits(), call.CodeBadRequest, `"i19" on "books" needs the function "title_sort", which Covey lacks; and 5 more`)
	if result, _ := build(t, bytes.NewReader(file), true); len(result.Skipped) != 25 {
		t.Errorf("skipped: %q", result.Skipped)
	}
}
