package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/capture"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/sql/govalue"
)

// captured returns the changes of each transaction that has any.
func (o *object) captured() (transactions [][]client.Change) {
	var reader capture.Reader
	for _, note := range o.host.Notes() {
		var changes []client.Change
		reader.Reset(bytes.NewReader(note))
		for ended := false; !ended; {
			c, err := reader.Next()
			switch ended = errors.Is(err, io.EOF); {
			case err != nil && !ended:
				o.t.Fatal(err)
			case !ended && c.Op != capture.OpEnd:
				changes = append(changes, client.Change{Table: c.Table, Op: string(c.Op), Old: record(c.Columns, c.Old), New: record(c.Columns, c.New), SQL: c.SQL})
			case changes != nil:
				transactions, changes = append(transactions, changes), nil
			}
		}
	}
	return transactions
}

func record(columns []string, values []*call.Value) client.Record {
	if values == nil {
		return nil
	}
	r := client.Record{}
	for i, v := range values {
		r[columns[i]] = govalue.Decode(v)
	}
	return r
}

func showChanges(transactions [][]client.Change) string {
	var lines []string
	for _, changes := range transactions {
		var shown []string
		for _, c := range changes {
			text := c.Op + " " + c.Table
			for _, row := range []client.Record{c.Old, c.New} {
				if row != nil {
					text += " " + strings.TrimPrefix(fmt.Sprint(map[string]any(row)), "map")
				}
			}
			shown = append(shown, strings.TrimSpace(text+" "+c.SQL))
		}
		lines = append(lines, strings.Join(shown, ", "))
	}
	return strings.Join(lines, " | ")
}

func newCaptured(t *testing.T) *object {
	return newWith(t, engine.Options{Rules: func(string) engine.Rules { return engine.Rules{Capture: true} }}, enginetest.NewHost())
}

func TestWhatIsCaptured(t *testing.T) {
	const plainTable = "CREATE TABLE t(id INTEGER PRIMARY KEY, v UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b');"
	for name, c := range map[string]struct{ schema, script, want string }{
		"an update":            {plainTable, "UPDATE t SET v = 'c' WHERE id = 1", "update t [id:1 v:a] [id:1 v:c]"},
		"a new key":            {plainTable, "UPDATE t SET id = 7 WHERE id = 1", "update t [id:1 v:a] [id:7 v:a]"},
		"no change":            {plainTable, "UPDATE t SET v = v", ""},
		"no WHERE":             {plainTable, "DELETE FROM t", "delete t [id:1 v:a], delete t [id:2 v:b]"},
		"REPLACE":              {plainTable, "REPLACE INTO t VALUES (3, 'a')", "delete t [id:1 v:a], insert t [id:3 v:a]"},
		"a rollback":           {plainTable, "BEGIN; DELETE FROM t; ROLLBACK", ""},
		"to a savepoint":       {plainTable, "BEGIN; DELETE FROM t WHERE id = 1; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT", "delete t [id:1 v:a]"},
		"there and back":       {plainTable, "BEGIN; UPDATE t SET v = 'c' WHERE id = 1; UPDATE t SET v = 'a' WHERE id = 1; COMMIT", "update t [id:1 v:a] [id:1 v:c], update t [id:1 v:c] [id:1 v:a]"},
		"a TEMP table":         {"", "CREATE TEMP TABLE t(v); INSERT INTO t VALUES (1)", ""},
		"WITHOUT ROWID":        {"CREATE TABLE w(v, k TEXT PRIMARY KEY) WITHOUT ROWID; INSERT INTO w VALUES (1, 'k')", "UPDATE w SET v = 2", "update w [k:k v:1] [k:k v:2]"},
		"a whole real":         {"CREATE TABLE r(v REAL)", "INSERT INTO r VALUES (2.5), (1e100); DELETE FROM r WHERE v < 3", "insert r [v:2.5], insert r [v:1e+100] | delete r [v:2.5]"},
		"a cascade":            {plainTable + "CREATE TABLE c(p REFERENCES t ON DELETE CASCADE); INSERT INTO c VALUES (1)", "DELETE FROM t WHERE id = 1", "delete t [id:1 v:a], delete c [p:1]"},
		"a trigger":            {plainTable + "CREATE TABLE l(v); CREATE TRIGGER r AFTER DELETE ON t BEGIN INSERT INTO l VALUES (old.v); END", "DELETE FROM t WHERE id = 1", "delete t [id:1 v:a], insert l [v:a]"},
		"an added column":      {plainTable, "ALTER TABLE t ADD n DEFAULT 5; DELETE FROM t WHERE id = 1", "schema t ALTER TABLE t ADD n DEFAULT 5 | delete t [id:1 n:5 v:a]"},
		"a renamed column":     {plainTable, "ALTER TABLE t RENAME v TO w; DELETE FROM t WHERE id = 1", "schema t ALTER TABLE t RENAME v TO w | delete t [id:1 w:a]"},
		"a dropped column":     {"CREATE TABLE d(a, b); INSERT INTO d VALUES (1, 2)", "ALTER TABLE d DROP a; DELETE FROM d", "schema d ALTER TABLE d DROP a | delete d [b:2]"},
		"a copy of old rows":   {"CREATE TABLE a(x); INSERT INTO a VALUES (1); ALTER TABLE a ADD y DEFAULT 5; CREATE TABLE b(x, y DEFAULT 5)", "INSERT INTO b SELECT * FROM a", "insert b [x:1 y:5]"},
		"defaults of old rows": {"CREATE TABLE a(x); INSERT INTO a VALUES (1); ALTER TABLE a ADD y TEXT DEFAULT 1.50; ALTER TABLE a ADD z DEFAULT word; ALTER TABLE a ADD n; INSERT INTO a VALUES (2, NULL, NULL, 3); CREATE TABLE b(x, y TEXT DEFAULT 1.50, z DEFAULT word, n)", "INSERT INTO b SELECT * FROM a", "insert b [n:<nil> x:1 y:1.50 z:word], insert b [n:3 x:2 y:<nil> z:<nil>]"},
		"generated columns":    {"CREATE TABLE g(a, v AS (a + 1), s AS (a + 2) STORED, z)", "INSERT INTO g VALUES (1, 9)", "insert g [a:1 s:3 z:9]"},
		"full text":            {"CREATE VIRTUAL TABLE f USING fts5(body)", "INSERT INTO f VALUES ('word')", "insert f [body:word rowid:1]"},
		"a VACUUM":             {plainTable, "VACUUM", ""},
		"AUTOINCREMENT":        {"CREATE TABLE s(id INTEGER PRIMARY KEY AUTOINCREMENT)", "INSERT INTO s VALUES (NULL); ANALYZE", "insert s [id:1]"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newCaptured(t)
			o.script(c.schema)
			before := len(o.captured())
			o.script(c.script)
			if got := showChanges(o.captured()[before:]); got != c.want {
				t.Errorf("captured %s\nwant     %s", got, c.want)
			}
		})
	}
}

func TestKeysAreNotCaptured(t *testing.T) {
	o := newCaptured(t)
	o.script("CREATE TABLE t(v)")
	for range 2 {
		if _, err := o.call(keyed("k", request("INSERT INTO t VALUES (1)"))); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := showChanges(o.captured()), "schema t CREATE TABLE t(v) | insert t [v:1]"; got != want {
		t.Errorf("captured %s, want %s", got, want)
	}
}
