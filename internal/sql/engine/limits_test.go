package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	forever     = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) "
	endless     = forever + "SELECT count(*) FROM c"
	endlessRows = forever + "SELECT n FROM c"
)

func nested(open, core string, depth int) string {
	return strings.Repeat(open, depth) + core + strings.Repeat(")", depth)
}

func TestCarelessSQLGetsAnErrorWhileANeighbourWrites(t *testing.T) {
	o := newLimited(t, engine.Limits{SQLBytes: 100 << 10, ValueBytes: 4 << 20, AnswerBytes: 1 << 20, ObjectMemoryBytes: 16 << 20}, table)
	neighbour := &object{t: t, db: o.engine.Open("neighbour", enginetest.NewHost())}
	neighbour.script(table)
	for _, c := range []struct {
		op    *call.Op
		limit string
	}{
		{execute(endlessRows), "LIMIT_ANSWER_MB"},
		{execute("INSERT INTO t(v) SELECT value FROM generate_series(1, 20000) RETURNING id"), "LIMIT_ANSWER_MB"},
		{execute("SELECT randomblob(1000000000)"), "LIMIT_VALUE_MB"},
		{execute("INSERT INTO t(v) VALUES (?)", make([]byte, 5<<20)), "LIMIT_VALUE_MB"},
		{execute("SELECT length(max(" + strings.Repeat("randomblob(3000000), ", 20) + "1))"), "LIMIT_OBJECT_MEMORY_MB"},
		{execute("SELECT '" + strings.Repeat("x", 100<<10) + "'"), "LIMIT_SQL_KB"},
		{execute("SELECT " + nested("(", "1", 5000)), "depth"},
		{execute("SELECT " + nested("(SELECT ", "1", 5000)), "depth"},
		{execute("SELECT " + nested("abs(", "1", 5000)), "depth"},
		{execute("SELECT v" + strings.Repeat(" || v", 1000) + " FROM t"), "depth"},
		{execute("CREATE TABLE deep(v CHECK (v" + strings.Repeat(" || v", 300) + "))"), "depth"},
		{execute("SELECT 1" + strings.Repeat(" + id", 5000) + " FROM t"), "depth"},
	} {
		o.wantFailure(c.op, call.CodeLimitExceeded, c.limit)
		neighbour.want(insert, "ok")
		o.want(count, "0")
	}
	o.want("SELECT count(*) FROM t WHERE v = 0"+strings.Repeat(" OR v > id", 990), "0")
	o.want("CREATE TABLE deep(v CHECK (v"+strings.Repeat(" || v", 240)+" <> ''))", "ok")
	o.takeOver()
	o.want("INSERT INTO deep VALUES (1)", "ok")
}

func TestRunawayReadsStopNeitherTheWriterNorANeighbour(t *testing.T) {
	o := newObject(t, table)
	neighbour := &object{t: t, db: o.engine.Open("neighbour", enginetest.NewHost())}
	neighbour.script(table)
	for range 20 {
		o.start(request(endless))
	}
	eventually(t, func() bool { return o.host.OpenViews() == 20 && o.engine.Stats().Connections == 9 })
	for range 20 {
		o.want(insert, "ok")
		neighbour.want(insert, "ok")
	}
	neighbour.want(count, "20")
}

func TestSQLIsAsDeepAsSQLiteAllows(t *testing.T) {
	o := newObject(t, table)
	terms := func(n int, operator string) string {
		return "SELECT NULL" + strings.Repeat(" "+operator+" SELECT NULL", n-1)
	}
	o.want("INSERT INTO t(v) "+terms(500, "UNION ALL"), "ok")
	o.want(count, "500")
	for operator, want := range map[string]string{"UNION ALL": "500", "UNION": "1", "INTERSECT": "1", "EXCEPT": "0"} {
		o.want("SELECT count(*) FROM ("+terms(500, operator)+")", want)
		o.want("SELECT count(*) FROM ("+terms(500, operator)+" ORDER BY 1)", want)
		o.wantFailure(execute(terms(501, operator)), "SQLITE_ERROR", "too many terms in compound SELECT")
	}
	o.want("SELECT length(id"+strings.Repeat(" || id", 990)+") FROM t WHERE id = 1", "991")
	o.want("SELECT "+nested("abs(", "-id", 800)+" FROM t WHERE id = 1", "1")
	o.want("CREATE VIEW wide AS "+terms(500, "UNION ALL"), "ok")
	o.takeOver()
	o.want("SELECT count(*) FROM wide", "500")
}

func TestSQLThatOverflowsSQLitesStackSpoilsOneConnection(t *testing.T) {
	var views strings.Builder
	views.WriteString("CREATE VIEW v0 AS SELECT 1 AS n;")
	for i := range 8 {
		fmt.Fprintf(&views, "CREATE VIEW v%d AS SELECT max(n) AS n FROM v%d%s;", i+1, i, strings.Repeat(" UNION ALL SELECT 1", 499))
	}
	o := newObject(t, table+"BEGIN;"+views.String()+"COMMIT")
	s := o.stream().do("CREATE TEMP TABLE x(v)", "BEGIN", insert)
	s.send(s.request("SELECT * FROM v8", insert), "LIMIT_EXCEEDED; STREAM_EXPIRED")
	s.want(count, "call STREAM_EXPIRED")
	o.wantOf(request(insert, count, "SELECT max(n) FROM v2"), "ok; 1; 1")
}

func TestAnEndlessStatementRunsOutOfTime(t *testing.T) {
	o := newOn(t, engine.Limits{StatementTime: 50 * time.Millisecond}, enginetest.NewHost())
	o.wantFailure(execute(endless), call.CodeLimitExceeded, "LIMIT_STATEMENT_SECS")
	o.wantFailure(execute("CREATE TABLE u AS "+endlessRows), call.CodeLimitExceeded, "LIMIT_STATEMENT_SECS")
	wantEqual(t, o.host.Commits(), 0)
	var last *call.Entry
	_, err := o.db.Call(context.Background(), cursorOver(endlessRows), func(e *call.Entry) error { last = e; return nil })
	must(t, err)
	wantEqual(t, last.GetFailure().GetCode(), call.CodeLimitExceeded)

	o = newOn(t, engine.Limits{TransactionTime: 50 * time.Millisecond}, enginetest.NewHost())
	o.wantOf(request("BEGIN IMMEDIATE", endless, "COMMIT"), "ok; TRANSACTION_TIMEOUT; SQLITE_ERROR")
}

func TestConnectionsShareTheirObjectsMemory(t *testing.T) {
	o := newLimited(t, engine.Limits{ObjectMemoryBytes: 20 << 20}, table)
	const hungry = "SELECT length(randomblob(12000000))"
	s := o.stream().do("BEGIN")
	s.want(hungry, "12000000")
	o.wantFailure(execute(hungry), call.CodeLimitExceeded, "LIMIT_OBJECT_MEMORY_MB")
	o.want(insert, "ok")
	s.do("COMMIT")
	o.want(hungry, "12000000")
}

func TestAFullDatabaseStillReadsAndDeletes(t *testing.T) {
	o := newLimited(t, engine.Limits{DatabaseBytes: 256 << 10}, "CREATE TABLE t(v)")
	for show(o.call(request(fill("1")))) == "ok" {
	}
	o.wantFailure(execute(fill("1")), "SQLITE_FULL", "OBJECT_DB_MAX_MB")
	o.wantOf(keyed("a", request(fill("1"))), "SQLITE_FULL")
	o.want("PRAGMA page_count", "64")
	o.wantOf(keyed("b", request("DELETE FROM t WHERE rowid = 1")), "ok")
	o.wantOf(request(fill("8"), "DELETE FROM t WHERE rowid < 100", "VACUUM"), "SQLITE_FULL; ok; ok")
	o.wantOf(keyed("a", request(fill("1"))), "ok")
}

func TestQueuesAndStreamsAreBounded(t *testing.T) {
	o := newLimited(t, engine.Limits{QueuedCalls: 1, Streams: 2}, table)
	wantRefused := func(r *call.Request, limit string) {
		t.Helper()
		if _, err := o.call(r); !call.HasCode(err, call.CodeUnavailable) || !strings.Contains(err.Error(), limit) {
			t.Fatalf("got %v, want %s", err, limit)
		}
	}
	holder := o.stream().do("BEGIN", insert)
	o.stream().do("BEGIN")
	wantRefused(o.stream().request("BEGIN"), "LIMIT_STREAMS")
	queued := o.queue(request(insert))
	wantRefused(request(insert), "LIMIT_QUEUED_CALLS")
	o.want(count, "0")
	holder.do("COMMIT")
	wantEqual(t, <-queued, "ok")
}

func TestAMalformedRequestRunsNothing(t *testing.T) {
	o := newObject(t, table)
	forward, deep := transaction(insert), transaction(insert)
	forward.Ops[0].Steps[2].Condition.Step = 2
	for range 200 {
		last := deep.Ops[0].Steps[3]
		last.Condition = &call.Condition{Kind: call.Condition_KIND_NOT, Operands: []*call.Condition{last.Condition}}
	}
	o.wantOf(forward, "call BAD_REQUEST")
	o.wantOf(deep, "call LIMIT_EXCEEDED")
	o.wantOf(&call.Request{Ops: []*call.Op{execute(insert), {}}}, "call BAD_REQUEST")
	o.wantOf(keyed(strings.Repeat("k", 256), request(insert)), "call BAD_REQUEST")
	o.want(count, "0")
}

// faultyHost fails one page's reads, or a commit.
type faultyHost struct {
	*enginetest.Host
	badPage uint32
	commit  func() error
}

type faultyView struct {
	wal.View
	badPage uint32
}

func (h *faultyHost) Released(ctx context.Context) (wal.View, engine.Ticket, error) {
	view, ticket, err := h.Host.Released(ctx)
	return faultyView{view, h.badPage}, ticket, err
}

func (h *faultyHost) Commit(changes wal.Changes) (wal.View, engine.Ticket, error) {
	if h.commit != nil {
		return nil, nil, h.commit()
	}
	return h.Host.Commit(changes)
}

func (v faultyView) ReadPage(n uint32, page []byte) error {
	if n == v.badPage {
		return fmt.Errorf("page %d: %w", n, wal.ErrDamaged)
	}
	return v.View.ReadPage(n, page)
}

func TestAHostsFaultSpoilsOnlyItsCall(t *testing.T) {
	e := engine.New(engine.Options{TempDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	defer e.Close()
	host := &faultyHost{Host: newObject(t, "CREATE TABLE t(v)").host, badPage: 1}
	o := &object{t: t, db: e.Open("o", host)}
	o.want(count, "call DATA_DAMAGED")
	host.badPage = 2
	o.want(count, "DATA_DAMAGED")
	host.badPage, host.commit = 0, func() error { return call.Fail(call.CodeUnavailable, "the disk is full") }
	o.want(insert, "call UNAVAILABLE")
	host.commit = func() error { panic("a broken invariant") }
	o.want(insert, "call OUTCOME_UNKNOWN")
	host.commit = nil
	o.wantOf(request(insert, count), "ok; 1")
}

// FuzzStatement checks the parsers of transaction control, PRAGMA and ALTER
// COLUMN, and that OnlyReads is never wrong.
func FuzzStatement(f *testing.F) {
	for _, sql := range []string{
		insert, endless, "BEGIN DEFERRED TRANSACTION x", "ROLLBACK TO 'a'", "PRAGMA main.user_version(-3)", "VACUUM INTO",
		"ALTER TABLE t ALTER COLUMN v TO v text UNIQUE /*", "WITH a(x) AS (SELECT 1) REPLACE INTO t VALUES (1, 1)", "SELECT '\xff", "SAVEPOINT [",
	} {
		f.Add(sql)
	}
	seed := newObject(f, table).host
	f.Fuzz(func(t *testing.T, sql string) {
		o := newOn(t, engine.Limits{StatementTime: 50 * time.Millisecond, AnswerBytes: 1 << 20}, seed.Successor())
		r := request(sql)
		response, err := o.call(r)
		must(t, err)
		if _, err := proto.Marshal(response); err != nil {
			t.Fatal(err)
		}
		if engine.OnlyReads(r) && o.host.Commits() > 0 {
			t.Fatal("it wrote")
		}
		wantEqual(t, inStockSQLite(t, o.host.File(), "SELECT count(*) >= 0 FROM sqlite_schema"), "1")
	})
}
