package client_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

func TestValuesRoundTrip(t *testing.T) {
	o := newCluster(t, client.Config{}).Object("a")
	args := []any{nil, int64(math.MinInt64), int64(math.MaxInt64), math.Inf(-1), "", "a\x00b🙂\xff", []byte{}, make([]byte, 3<<20)}
	got := must(o.Exec(t.Context(), "SELECT ?"+strings.Repeat(", ?", len(args)-1), args...))
	if !reflect.DeepEqual(got.Rows, [][]any{args}) {
		t.Errorf("got %.200v", fmt.Sprint(got.Rows))
	}
	wantCode(t, errOf(o.Exec(t.Context(), "SELECT ?", struct{}{})), client.CodeArgsInvalid)
	wantCode(t, errOf(o.Exec(t.Context(), "SELECT ?")), client.CodeArgsInvalid)
}

func TestScanConverts(t *testing.T) {
	o := newCluster(t, client.Config{}).Object("a")
	var (
		n       int
		yes     bool
		text    string
		when    time.Time
		missing sql.Null[int8]
	)
	at := time.Date(2031, 2, 3, 4, 5, 6, 700, time.FixedZone("", 3600))
	row := o.QueryRow(t.Context(), "SELECT '12', :yes, 1.5, @at, NULL", sql.Named("at", at), sql.Named("yes", true))
	wantCode(t, row.Scan(&n, &yes, &text, &when, &missing), "")
	if n != 12 || !yes || text != "1.5" || !when.Equal(at) || missing.Valid {
		t.Errorf("got %v %v %v %v %v", n, yes, text, when, missing)
	}
	for query, want := range map[string]string{"SELECT NULL AS x": `"x": the value is NULL`, "SELECT 1, 2": "2 columns", "SELECT 1 WHERE 0": "no rows", "SELECT 'one'": "invalid syntax"} {
		if err := o.QueryRow(t.Context(), query).Scan(&n); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestABatchIsAllOrNothing(t *testing.T) {
	o := newCluster(t, client.Config{}).withTable()
	insert := func(n int) client.Statement { return client.Statement{SQL: "INSERT INTO t VALUES (?)", Args: []any{n}} }
	results := must(o.Batch(t.Context(), insert(1), insert(2), client.Statement{SQL: "SELECT sum(n) AS s FROM t"}))
	if results[1].LastInsertID != 2 || results[2].Rows[0][0] != int64(3) || results[2].Columns[0].Name != "s" {
		t.Errorf("got %+v", results)
	}
	_, err := o.Batch(t.Context(), insert(3), insert(1), insert(4))
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Code != "SQLITE_CONSTRAINT" || e.ExtendedCode != 2067 || !strings.HasPrefix(err.Error(), "statement 2:") {
		t.Errorf("got %v", err)
	}
	wantCode(t, errOf(o.Batch(t.Context(), insert(5), client.Statement{SQL: "commit"})), client.CodeBadRequest)
	wantRows(t, o, "[[1] [2]]")
}

func TestScriptsRunAsInSQLite(t *testing.T) {
	o, ctx := newCluster(t, client.Config{}).withTable(), t.Context()
	must(o.Exec(ctx, `-- Only a comment;`))
	must(o.Exec(ctx, `CREATE TRIGGER g AFTER INSERT ON t WHEN new.n = 1 BEGIN INSERT INTO t VALUES (10); END; VACUUM; ANALYZE; PRAGMA user_version = 3`))
	wantCode(t, errOf(o.Exec(ctx, "INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2); INSERT INTO t VALUES (1); COMMIT")), "SQLITE_CONSTRAINT")
	wantCode(t, errOf(o.Exec(ctx, "BEGIN; INSERT INTO t VALUES (3)")), client.CodeBadRequest)
	wantCode(t, errOf(o.Exec(ctx, "BEGIN")), client.CodeBadRequest)
	wantCode(t, errOf(o.Exec(ctx, "INSERT INTO t VALUES (?); SELECT 1", 4)), "SQL_MANY_STATEMENTS")
	if got := must(o.Exec(ctx, "INSERT INTO t VALUES (5); PRAGMA user_version")).Rows; fmt.Sprint(got) != "[[3]]" {
		t.Errorf("the last statement gave %v", got)
	}
	wantRows(t, o, "[[1] [5] [10]]")
}

func TestASessionKeepsItsStateToItself(t *testing.T) {
	o, ctx := newCluster(t, client.Config{}).withTable(), t.Context()
	s := o.Session()
	must(s.Exec(ctx, "PRAGMA foreign_keys = off; INSERT INTO t VALUES (7); CREATE TEMP TABLE mine AS SELECT 1 AS x; INSERT INTO t VALUES (8)"))
	var rowid, mine, keys int
	wantCode(t, s.QueryRow(ctx, "SELECT last_insert_rowid(), x FROM mine").Scan(&rowid, &mine), "")
	wantCode(t, s.QueryRow(ctx, "PRAGMA foreign_keys").Scan(&keys), "")
	if rowid != 2 || mine != 1 || keys != 0 {
		t.Errorf("got %d %d %d", rowid, mine, keys)
	}
	if _, err := o.Exec(ctx, "SELECT * FROM mine"); err == nil {
		t.Error("another session sees the TEMP table")
	}
	s.Close()
	wantCode(t, errOf(s.Exec(ctx, "SELECT 1")), client.CodeClosed)
}

func TestAnAutomaticRollbackFailsTheRestOfTheTransaction(t *testing.T) {
	o, ctx := newCluster(t, client.Config{}).withTable(), t.Context()
	s := o.Session()
	must(s.Exec(ctx, "BEGIN; INSERT INTO t VALUES (1)"))
	wantCode(t, errOf(s.Exec(ctx, "INSERT INTO t VALUES (1)")), "SQLITE_CONSTRAINT")
	wantCode(t, s.QueryRow(ctx, "SELECT abs(-9223372036854775808)").Scan(new(any)), "SQLITE_ERROR")
	must(s.Exec(ctx, "SAVEPOINT p; INSERT INTO t VALUES (2); ROLLBACK TO p; RELEASE p"))
	wantCode(t, errOf(s.Exec(ctx, "INSERT OR ROLLBACK INTO t VALUES (1)")), "SQLITE_CONSTRAINT")
	wantCode(t, errOf(s.Exec(ctx, "INSERT INTO t VALUES (3)")), client.CodeTransactionAborted)
	must(s.Exec(ctx, "ROLLBACK; INSERT INTO t VALUES (4)"))
	wantRows(t, o, "[[4]]")
}

func TestAnEndlessResultStreamsAndCanBeLeft(t *testing.T) {
	o := newCluster(t, client.Config{}).withTable()
	rows := must(o.Query(t.Context(), endless))
	for range largeRows {
		if !rows.Next() {
			t.Fatal(rows.Err())
		}
	}
	must(o.Exec(t.Context(), "INSERT INTO t VALUES (1)"))
	if rows.Close(); rows.Next() || rows.Err() != nil {
		t.Errorf("after Close: %v", rows.Err())
	}
}

func TestCancelingAQueryAbortsItsTransaction(t *testing.T) {
	o := newCluster(t, client.Config{}).withTable()
	s := o.Session()
	must(s.Exec(t.Context(), "BEGIN; INSERT INTO t VALUES (1)"))
	ctx, cancel := context.WithCancel(t.Context())
	rows := must(s.Query(ctx, endless))
	for cancel(); rows.Next(); {
	}
	if !errors.Is(rows.Err(), context.Canceled) {
		t.Errorf("got %v", rows.Err())
	}
	wantCode(t, errOf(s.Exec(t.Context(), "COMMIT")), client.CodeTransactionAborted)
	must(s.Exec(t.Context(), "INSERT INTO t VALUES (2)"))
	wantRows(t, o, "[[2]]")
}

func TestTLS(t *testing.T) {
	node := muxtest.StartTLS(t, mux.Options{Caller: enginetest.NewCaller(t)})
	roots := x509.NewCertPool()
	roots.AddCert(node.Certificate())
	trusting := must(client.New(client.Config{URLs: []string{node.URL}, TLS: &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}}}))
	defer trusting.Close()
	wantCode(t, errOf(trusting.Object("a").Exec(t.Context(), "SELECT 1")), "")

	// Neither mistake is retried.
	for _, url := range []string{node.URL, strings.Replace(node.URL, "https", "http", 1)} {
		c := must(client.New(client.Config{URLs: []string{url}}))
		wantCode(t, errOf(c.Object("a").Exec(t.Context(), "SELECT 1")), client.CodeBadRequest)
		c.Close()
	}
}

func TestPingCloseAndBadNames(t *testing.T) {
	c := newCluster(t, client.Config{})
	wantCode(t, errOf(c.Object("a b").Exec(t.Context(), "SELECT 1")), client.CodeInvalidName)
	for _, n := range c.nodes {
		wantCode(t, c.Ping(t.Context()), "")
		n.Kill()
	}
	wantCode(t, c.Ping(t.Context()), client.CodeUnavailable)
	c.Close()
	wantCode(t, errOf(c.Object("a").Exec(t.Context(), "SELECT 1")), client.CodeClosed)
}

func TestTheDriverPullsInNoServer(t *testing.T) {
	deps := string(must(exec.Command("go", "list", "-deps", ".").Output()))
	for _, heavy := range []string{"sqlite", "etcd", "grpc", "aws"} {
		if strings.Contains(deps, heavy) {
			t.Errorf("the driver depends on %s", heavy)
		}
	}
}
