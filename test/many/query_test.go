package many_test

import (
	"database/sql"
	"math"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestAReadWakesNobodyAndWritesNothing(test *testing.T) {
	own := startSite()
	defer own.close()
	t := own.tenants(test)
	t.cold(good, numbered(12)...)
	t.cold("CREATE TABLE t (a); INSERT INTO t VALUES (1); CREATE TABLE large (b); INSERT INTO large SELECT randomblob(1 << 20) FROM generate_series(1, 6);", "large")
	writes := func() float64 {
		return own.metric(`covey_bucket_requests_total{op="put"`) + own.metric(`covey_bucket_requests_total{op="swap"`)
	}
	wrote, fetched := writes(), own.metric(`covey_bucket_bytes_total{op="get"`)
	t.wantRows("SELECT sum(a) AS n FROM t", "SELECT sum(n), max(object) FROM results", "sum(n) max(object)|37 large")
	t.equal([]float64{writes() - wrote, own.metric("covey_activations_total")}, "[0 0]")
	if fetched = own.metric(`covey_bucket_bytes_total{op="get"`) - fetched; wrote == 0 || fetched < 1<<19 || fetched > 3<<20 {
		t.Errorf("it fetched %.0f bytes of an object of 6 MB, after %.0f writes", fetched, wrote)
	}
}

func TestAReadHasEveryAcknowledgedWrite(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "b")
	t.exec("a", createT)
	for i := range 5 {
		t.exec("a", "INSERT INTO t VALUES (10)")
		t.wantRows("SELECT sum(a) AS n FROM t", "", "object n|a "+string(rune('1'+i))+"0|b 3")
	}
}

func TestValuesArgumentsAndNamesKeepTheirForm(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a")
	args := []any{int64(math.MaxInt64), 2.0, math.Inf(-1), "'; \"é\n", []byte{0, 255}, nil}
	for _, then := range []string{"", "SELECT * FROM results"} {
		text, _, err := t.query("SELECT ? AS object, ? AS x, ? AS X, ? AS \"a b\", ? AS b, ? AS n", client.QueryAllOptions{Args: args, Then: then})
		t.check(err)
		t.equal(text, "object object:1 x X:1 a b b n|a 9223372036854775807 2 -Inf '; \"é\n [0 255] <nil>")
	}
	text, _, err := t.query("SELECT typeof(:a) AS a", client.QueryAllOptions{Args: []any{sql.Named("a", 2.0)}})
	t.check(err)
	t.equal(text, "object a|a real")
}

func TestLargeAnswersAreWholeAndInOrder(test *testing.T) {
	t := newTenants(test)
	t.cold("CREATE TABLE t (a); INSERT INTO t SELECT value FROM generate_series(1, 20000);", "a", "c")
	t.cold(good, "b")
	t.want("c", "SELECT 1", "1")
	t.wantRows("SELECT a FROM t", "SELECT object, min(rowid) AS first, sum(a) AS n FROM results GROUP BY 1", "object first n|a 1 200010000|b 20001 3|c 20003 200010000")
}

func TestAPartialResultNeverPassesForAWholeOne(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a", "d")
	t.cold(createLog+";", "b")
	t.cold("CREATE TABLE t (a, b); INSERT INTO t VALUES (4, 4);", "c")
	text, failures, err := t.query("SELECT * FROM t", client.QueryAllOptions{})
	t.equal(text, "object a|a 1|a 2|d 1|d 2")
	t.equal(failures, "[{b SQLITE_ERROR no such table: t} {c BAD_REQUEST its columns are (a, b), and those of a are (a): name the columns that all have}]")
	t.wantError(err, "INCOMPLETE: 2 of 4 objects failed")

	must(t.admin.Set(t.Context(), t.prefix+"b", client.SettingsChange{Set: client.SettingValues{Block: new(client.BlockAll)}}))
	_, failures, _ = t.query("SELECT 1", client.QueryAllOptions{})
	t.equal(failures, "[{b BLOCKED b is blocked by its operator (block=all)}]")

	options := client.QueryAllOptions{Then: "SELECT sum(a) FROM results"}
	text, _, err = t.query("SELECT a FROM t", options)
	t.equal([]string{text, client.ErrorCode(err)}, "[ INCOMPLETE]")
	options.Partial = true
	text, _, err = t.query("SELECT a FROM t", options)
	t.equal([]string{text, client.ErrorCode(err)}, "[sum(a)|10 INCOMPLETE]")
}

func TestAnObjectThatFailsMidwayLeavesNoRowInTheResults(test *testing.T) {
	t := newTenants(test)
	t.cold("CREATE TABLE t (a); INSERT INTO t SELECT value FROM generate_series(1, 20000); INSERT INTO t VALUES ('{');", "a")
	t.cold(good, "b")
	text, failures, _ := t.query("SELECT json(a) AS a FROM t", client.QueryAllOptions{Then: "SELECT sum(a) FROM results", Partial: true})
	t.equal([]any{text, failures}, "[sum(a)|3 [{a SQLITE_ERROR malformed JSON}]]")
}

func TestAWriteIsOneTransactionOnEachObjectAndCanBeFinished(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "awake", "cold")
	t.cold("CREATE TABLE t (a CHECK (a < 20));", "strict")
	t.want("awake", "SELECT 1", "1")
	for range 2 {
		text, failures, err := t.query("INSERT INTO t VALUES (10); UPDATE t SET a = a * 2", client.QueryAllOptions{Write: true, Key: "once"})
		t.equal([]any{text, failures[0].Name, client.ErrorCode(err)}, "[object changes|awake 4|cold 4 strict INCOMPLETE]")
	}
	t.wantRows("SELECT sum(a) AS n FROM t", "", "object n|awake 26|cold 26|strict <nil>")
	t.equal(t.inspect("cold").Sealed, "true")
	text, _, err := t.query("DELETE FROM t WHERE a = ? RETURNING a", client.QueryAllOptions{Write: true, Args: []any{20}})
	t.check(err)
	t.equal(text, "object a|awake 20|cold 20")
}

func TestWhatWouldFailEverywhereIsRefusedOnce(test *testing.T) {
	t := newTenants(test)
	_, _, err := t.query("SELECT 1", client.QueryAllOptions{})
	t.wantError(err, "no object's name begins with")
	t.cold(good, "a")
	for _, c := range []struct{ sql, then, cause string }{
		{"DELETE FROM t", "", "needs --write"},
		{"WITH x AS (SELECT 1) DELETE FROM t", "", "needs --write"},
		{"PRAGMA user_version = 3", "", "needs --write"},
		{"SELECT 1; SELECT 2", "", "is one statement"},
		{"BEGIN", "", "cannot have BEGIN"},
		{"-- nothing", "", "has no statement"},
		{"SELEC 1", "", "syntax error"},
		{"SELECT 1", "DROP TABLE results", "--then is one statement that reads"},
		{"SELECT 1", "ATTACH 'x' AS x", "ATTACH"},
		{"SELECT a FROM t", "SELECT sum(n) FROM results", `--then: no such column: n; the table results has "object", "a"`},
		{"SELECT a FROM t", "SELECT abs(-9223372036854775807 - a) FROM results", "--then: integer overflow"},
	} {
		_, failures, err := t.query(c.sql, client.QueryAllOptions{Then: c.then})
		t.wantError(err, c.cause)
		t.equal(failures, "[]")
	}
	t.want("a", "SELECT count(*) FROM t", "2")
}
