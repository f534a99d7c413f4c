package sqldump_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqldump"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, statements ...string) *sqlite3.Conn {
	t.Helper()
	conn := must(sqlite3.Open(path))
	t.Cleanup(func() { conn.Close() })
	check(t, engine.Register(conn))
	for _, text := range statements {
		check(t, conn.Exec(text))
	}
	return conn
}

// content shows each value of a script's rows with its type and its very bytes.
func content(t *testing.T, conn *sqlite3.Conn, script string) (rows []string) {
	t.Helper()
	for query := range sqltext.Statements(script) {
		before := len(rows)
		check(t, sqlitevm.EachRow(conn, query, nil, func(row *sqlite3.Stmt) error {
			line := query
			for i := range row.ColumnCount() {
				if kind := row.ColumnType(i); kind == sqlite3.FLOAT {
					line += fmt.Sprintf(" %x", row.ColumnFloat(i))
				} else {
					line += fmt.Sprintf(" %v %q", kind, row.ColumnRawBlob(i))
				}
			}
			rows = append(rows, line)
			return nil
		}))
		if len(rows) == before {
			t.Fatalf("%s gives nothing to compare", query)
		}
	}
	return rows
}

func dump(t *testing.T, conn *sqlite3.Conn, options sqldump.Options) string {
	t.Helper()
	var text strings.Builder
	check(t, sqldump.Write(&text, conn, options))
	return text.String()
}

// wantRoundTrip loads the dump both ways, and compares what a script gives.
func wantRoundTrip(t *testing.T, source *sqlite3.Conn, options sqldump.Options, script string) {
	t.Helper()
	text, want := dump(t, source, options), content(t, source, script)
	compare := func(t *testing.T, path string) {
		got := content(t, open(t, path), script)
		if len(got) != len(want) {
			t.Fatalf("%d rows, want %d", len(got), len(want))
		}
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("\n got %.300s\nwant %.300s", got[i], want[i])
			}
		}
	}
	t.Run("import", func(t *testing.T) {
		result, err := dbfile.Build(t.Context(), strings.NewReader(text), t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits()})
		check(t, err)
		compare(t, result.Path)
	})
	t.Run("sqlite3", func(t *testing.T) {
		if _, err := exec.LookPath("sqlite3"); err != nil {
			t.Skip(err)
		}
		path := filepath.Join(t.TempDir(), "loaded.db")
		shell := exec.CommandContext(t.Context(), "sqlite3", "-bail", path)
		shell.Stdin = strings.NewReader(text)
		if output, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%v: %.500s", err, output)
		}
		compare(t, path)
	})
}

func TestSchemasComeBack(t *testing.T) {
	source := open(t, ":memory:", `PRAGMA user_version=-7; PRAGMA application_id=9;
		CREATE TABLE child (parent REFERENCES counted);
		CREATE TABLE counted (id INTEGER PRIMARY KEY AUTOINCREMENT, a, twice AS (a * 2), thrice AS (a * 3) STORED, b);
		CREATE TABLE keyed (k TEXT, n INTEGER, PRIMARY KEY (n DESC, k)) WITHOUT ROWID, STRICT;
		CREATE TABLE "it's ""odd"";
.quit" ("select", [a b], "é");
		CREATE TABLE sqlitex (a); CREATE TABLE pragma_table_xinfo (a);
		CREATE TABLE checked (a CHECK (a > 0));
		CREATE TABLE notes (body);
		CREATE VIRTUAL TABLE "note's index" USING fts5(body, content=notes);
		CREATE VIRTUAL TABLE docs USING fts5(body);
		CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1);
		CREATE VIEW named AS SELECT a FROM counted;
		CREATE TRIGGER through INSTEAD OF INSERT ON named BEGIN INSERT INTO counted (a) VALUES (new.a); END;
		CREATE TRIGGER noted AFTER INSERT ON counted BEGIN INSERT INTO child VALUES (new.id); INSERT INTO docs VALUES ('fox ' || new.id); END;
		INSERT INTO named VALUES (1), (2), (3); DELETE FROM child WHERE parent = 3; DELETE FROM counted WHERE id = 3;
		INSERT INTO keyed VALUES ('a', 1), ('b', 2);
		INSERT INTO "it's ""odd"";
.quit" VALUES (1, 2, 3);
		INSERT INTO sqlitex VALUES (1); INSERT INTO pragma_table_xinfo VALUES (1);
		PRAGMA ignore_check_constraints=ON; INSERT INTO checked VALUES (0); PRAGMA ignore_check_constraints=OFF;
		INSERT INTO notes (rowid, body) VALUES (5, 'red fox'), (9, 'grey wolf'); INSERT INTO "note's index" ("note's index") VALUES ('rebuild');
		INSERT INTO boxes VALUES (1, 0, 1), (2, 5, 6);`,
		"CREATE INDEX by_a ON counted (a) WHERE a > 0 -- to the end", "CREATE INDEX by_b ON counted (b) /* never closed", "CREATE VIEW commented AS SELECT 1 -- too", "ANALYZE")
	wantRoundTrip(t, source, sqldump.Options{}, `PRAGMA user_version; PRAGMA application_id;
		SELECT type, name, tbl_name, iif(name IN ('by_a', 'by_b'), '', sql) FROM sqlite_schema WHERE name != 'sqlite_stat4' ORDER BY name;
		SELECT * FROM child; SELECT * FROM counted; SELECT * FROM keyed; SELECT * FROM "it's ""odd"";
.quit"; SELECT * FROM sqlitex; SELECT * FROM pragma_table_xinfo; SELECT * FROM checked; SELECT * FROM commented;
		SELECT * FROM sqlite_sequence; SELECT * FROM sqlite_stat1; SELECT rowid, body FROM "note's index"('wolf');
		SELECT body FROM docs('fox'); SELECT id FROM boxes WHERE x1 > 4; INSERT INTO counted (a) VALUES (4) RETURNING id; SELECT * FROM docs('4')`)
}

func TestValuesComeBackExactly(t *testing.T) {
	for _, encoding := range []string{"UTF-8", "UTF-16le", "UTF-16be"} {
		t.Run(encoding, func(t *testing.T) {
			source := open(t, ":memory:", "PRAGMA encoding='"+encoding+`'; CREATE TABLE t (v); INSERT INTO t VALUES
				(NULL), (''), (x''), (x'00ff'), (randomblob(200001)), (9223372036854775807), (-9223372036854775808), (1e999), (-1e999), (-0.0), (1.0), (1e17), ('1'),
				('it''s é 🐦'), ('é' || char(10) || '.quit' || char(10) || 'go' || char(10, 9)), (char(97, 0, 98)), (char(97, 13, 10, 13)), (char(65279, 26)),
				(CAST(x'61ffd8d8' AS TEXT)), (replace(hex(zeroblob(50000)), '00', 'a''b'))`)
			insert, _, err := source.Prepare("INSERT INTO t VALUES (?)")
			check(t, err)
			defer insert.Close()
			reals, random := []float64{0.1, math.MaxFloat64, math.SmallestNonzeroFloat64, 0x1p-1022}, rand.New(rand.NewPCG(1, 2))
			for range 5000 {
				reals = append(reals, math.Float64frombits(random.Uint64()), float64(random.IntN(1e9))/1e4)
			}
			for _, f := range reals {
				check(t, errors.Join(insert.BindFloat(1, f), insert.Exec()))
			}
			wantRoundTrip(t, source, sqldump.Options{}, "PRAGMA encoding; SELECT v FROM t")
		})
	}
}

func TestRowidsAreKeptOnRequest(t *testing.T) {
	source := open(t, ":memory:", `CREATE TABLE plain (a); CREATE TABLE descending (a INTEGER PRIMARY KEY DESC); CREATE TABLE aliased (a integer PRIMARY KEY);
		CREATE TABLE hiding (ROWID, _rowid_ AS (1)); CREATE TABLE hidden (rowid, _rowid_, oid); CREATE TABLE none (a INTEGER PRIMARY KEY) WITHOUT ROWID;
		INSERT INTO plain (rowid, a) VALUES (5, 2), (9, 1); CREATE INDEX covering ON plain (a); INSERT INTO descending (rowid, a) VALUES (5, 1); INSERT INTO aliased VALUES (5);
		INSERT INTO hiding (oid, rowid) VALUES (5, 1); INSERT INTO hidden VALUES (7, 8, 9); INSERT INTO none VALUES (5)`)
	wantRoundTrip(t, source, sqldump.Options{PreserveRowids: true},
		"SELECT rowid, a FROM plain; SELECT rowid, a FROM descending; SELECT rowid FROM aliased; SELECT oid, * FROM hiding; SELECT * FROM hidden; SELECT * FROM none")
	if text := dump(t, source, sqldump.Options{}); !strings.Contains(text, "INSERT INTO \"plain\" VALUES(2);\nINSERT INTO \"plain\" VALUES(1);\n") {
		t.Error(text)
	}
}

func TestAnEmptyDatabaseImports(t *testing.T) {
	text := dump(t, open(t, ":memory:"), sqldump.Options{})
	_, err := dbfile.Build(t.Context(), strings.NewReader(text), t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits()})
	check(t, err)
}

func TestARefusedRowEndsTheDumpWithNoCommit(t *testing.T) {
	source := open(t, ":memory:", "CREATE TABLE t (a, b); INSERT INTO t VALUES (zeroblob(90000), NULL), (zeroblob(60000), zeroblob(60000))")
	var text bytes.Buffer
	tooLarge := errors.New("too large")
	err := sqldump.Write(&text, source, sqldump.Options{Hold: func(bytes int64) error {
		if bytes > 100000 {
			return tooLarge
		}
		return nil
	}})
	if !errors.Is(err, tooLarge) || text.Len() == 0 || strings.Contains(text.String(), "COMMIT") {
		t.Errorf("got %v after %d bytes", err, text.Len())
	}
}
