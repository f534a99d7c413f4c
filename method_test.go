package covey_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey"
	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/coveytest"
)

// run calls a function as a method, on an object that has a table t. It returns the result or the error, and what t then has.
func run(t *testing.T, body func(*covey.Tx) (any, error)) string {
	m := covey.NewMethod("m", func(tx *covey.Tx, _ struct{}) (any, error) { return body(tx) })
	c := coveytest.New(t, m)
	c.Exec("Acme", "CREATE TABLE t(v UNIQUE ON CONFLICT ABORT, at DATETIME); INSERT INTO t VALUES (1, '2027-01-02 03:04:05')")
	result, err := coveytest.Call(c, "Acme", m, struct{}{})
	if err != nil {
		result = err
	}
	var content string
	if err := c.QueryRow("acme", "SELECT group_concat(v) FROM t").Scan(&content); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(result, " | ", content)
}

func exec(query string, args ...any) func(*covey.Tx) (any, error) {
	return func(tx *covey.Tx) (any, error) {
		result, err := tx.Exec(query, args...)
		if err != nil {
			return nil, err
		}
		return result.RowsAffected()
	}
}

func TestTx(t *testing.T) {
	for name, c := range map[string]struct {
		body func(*covey.Tx) (any, error)
		want string
	}{
		"its object":      {func(tx *covey.Tx) (any, error) { return tx.Object(), nil }, "acme | 1"},
		"named arguments": {exec("INSERT INTO t(v) VALUES (:a), (:a + 1)", sql.Named("a", 2)), "2 | 1,2,3"},
		"a script":        {exec("INSERT INTO t(v) VALUES (2); CREATE TABLE u(v); SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; INSERT INTO t(v) VALUES (3)"), "1 | 1,2,3"},
		"a failed script": {exec("INSERT INTO t(v) VALUES (2); INSERT INTO t(v) VALUES (1)"), "SQLITE_CONSTRAINT: statement 2: UNIQUE constraint failed: t.v | 1"},
		"COMMIT":          {exec("INSERT INTO t(v) VALUES (2); COMMIT"), "SQLITE_ERROR: statement 2: a method is one transaction, which commits when it returns no error: it cannot run COMMIT | 1"},
		"no rows": {func(tx *covey.Tx) (any, error) {
			return errors.Is(tx.QueryRow("SELECT v FROM t WHERE false").Scan(new(int)), sql.ErrNoRows), nil
		}, "true | 1"},
		"a time": {func(tx *covey.Tx) (any, error) {
			var at time.Time
			err := tx.QueryRow("SELECT at FROM t").Scan(&at)
			return at, err
		}, "2027-01-02T03:04:05Z | 1"},
		"an error that is handled": {func(tx *covey.Tx) (any, error) {
			_, _ = tx.Exec("INSERT INTO t(v) VALUES (2)")
			_, err := tx.Exec("INSERT INTO t(v) VALUES (3), (1)")
			return client.ErrorCode(err), nil
		}, "SQLITE_CONSTRAINT | 1,2"},
		"an error that ends the transaction": {func(tx *covey.Tx) (any, error) {
			_, _ = tx.Exec("INSERT OR ROLLBACK INTO t(v) VALUES (1)")
			_, _ = tx.Exec("INSERT INTO t(v) VALUES (2)")
			return "ok", nil
		}, "SQLITE_CONSTRAINT: UNIQUE constraint failed: t.v | 1"},
		"writes between rows, which are left open": {func(tx *covey.Tx) (any, error) {
			tx.QueryRow("SELECT 1")
			rows, err := tx.Query("VALUES (2), (3), (4)")
			for v := 0; err == nil && v < 3 && rows.Next(); {
				if err = rows.Scan(&v); err == nil {
					_, err = tx.Exec("INSERT INTO t(v) VALUES (?)", v)
				}
			}
			return nil, err
		}, "<nil> | 1,2,3"},
		"a result with no JSON": {func(tx *covey.Tx) (any, error) {
			_, err := tx.Exec("INSERT INTO t(v) VALUES (2)")
			return func() {}, err
		}, "METHOD_FAILED: the result has no JSON: json: unsupported type: func() | 1"},
		"Again with another type": {func(tx *covey.Tx) (any, error) { return nil, tx.Again(time.Time{}, 5) },
			"ARGS_INVALID: the argument does not fit m: json: cannot unmarshal number into Go value of type struct {} | 1"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := run(t, c.body); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestSQLCannotReachScheduledCalls(t *testing.T) {
	again := covey.NewMethod("again", func(tx *covey.Tx, _ int) (any, error) { return nil, tx.Again(tx.Now().Add(time.Hour), 0) })
	query := covey.NewMethod("query", func(tx *covey.Tx, text string) (any, error) { return exec(text)(tx) })
	c := coveytest.New(t, again, query)
	if _, err := coveytest.Call(c, "a", again, 0); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"DELETE FROM libsql_covey_calls", "UPDATE libsql_covey_calls SET target = 'b'", "DROP TABLE libsql_covey_calls",
		"SELECT * FROM libsql_covey_calls", "CREATE TABLE libsql_covey_inbox(v)", "CREATE TRIGGER r AFTER INSERT ON libsql_covey_calls BEGIN SELECT 1; END"} {
		if _, err := coveytest.Call(c, "a", query, text); err == nil || !strings.Contains(err.Error(), "libsql_covey") && !strings.Contains(err.Error(), "not authorized") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAFailingCallBacksOffAndIsSetAside(t *testing.T) {
	var tries []time.Duration
	var start time.Time
	fail := covey.NewMethod("fail", func(tx *covey.Tx, _ int) (any, error) {
		tries = append(tries, tx.Now().Sub(start))
		return nil, errors.New("no")
	})
	begin := covey.NewMethod("begin", func(tx *covey.Tx, to string) (any, error) {
		return nil, fail.Schedule(tx, to, tx.Now().Add(time.Second), 0)
	})
	for _, target := range []string{"a", "b"} {
		c := coveytest.New(t, fail, begin)
		tries, start = nil, c.Now()
		if _, err := coveytest.Call(c, "a", begin, target); err != nil {
			t.Fatal(err)
		}
		c.Advance(24 * time.Hour)
		calls := c.Calls("a")
		if got, want := fmt.Sprint(tries, calls.SetAside, calls.Calls[0].Error), "[1s 2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 8m32s] 1METHOD_FAILED: no"; got != want {
			t.Errorf("on %s: got %s, want %s", target, got, want)
		}
	}
}

func TestAgainRepeatsUntilItStops(t *testing.T) {
	tick := covey.NewMethod("tick", func(tx *covey.Tx, left int) (any, error) {
		_, err := tx.Exec("INSERT INTO ticks VALUES (?)", left)
		if err == nil && left > 0 {
			err = tx.Again(tx.Now().Add(time.Hour), left-1)
		}
		return nil, err
	})
	c := coveytest.New(t, tick)
	c.Exec("a", "CREATE TABLE ticks(v)")
	if _, err := coveytest.Call(c, "a", tick, 3); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		by   time.Duration
		want string
	}{{time.Hour - time.Microsecond, "3"}, {time.Microsecond, "3,2"}, {100 * time.Hour, "3,2,1,0"}} {
		var got string
		c.Advance(step.by)
		if err := c.QueryRow("a", "SELECT group_concat(v) FROM ticks").Scan(&got); err != nil || got != step.want {
			t.Fatalf("got %s (%v), want %s", got, err, step.want)
		}
	}
}
