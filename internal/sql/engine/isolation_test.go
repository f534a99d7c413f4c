package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Each of these is one function call that would run for hours.
const (
	haystack   = "printf('%.8000000c', 'a')"
	needle     = "printf('%.4000000c', 'a') || 'b'"
	stuckInstr = "instr(" + haystack + ", " + needle + ")"
)

var stuckCalls = []string{
	stuckInstr,
	"replace(" + haystack + ", " + needle + ", '')",
	haystack + " LIKE '%' || printf('%.40000c', 'a') || 'b'",
	haystack + " REGEXP '(?:a|b|aa){1000}[cd]'",
}

func newShared(t *testing.T, options engine.Options, schema string) *object {
	t.Helper()
	o := newWith(t, options, enginetest.NewHost())
	o.script(schema)
	return o
}

// neighbour is another object on the same engine.
func (o *object) neighbour(name string) *object {
	host := enginetest.NewHost()
	return &object{t: o.t, engine: o.engine, host: host, db: o.engine.Open(name, host)}
}

// charged runs a request as a face does, with its answer charged to a pool.
func (o *object) charged(pool *share.Pool, r *call.Request) (*call.Response, error) {
	memory := pool.Begin(o.t.Context(), "o")
	defer memory.End()
	return o.db.Call(memory, r, nil)
}

func (o *object) awaitActivity(state engine.State) (found engine.Activity) {
	eventually(o.t, func() bool {
		all := o.engine.Activities("o")
		i := slices.IndexFunc(all, func(a engine.Activity) bool { return a.State == state })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func awaitStuck(t *testing.T, n int) { eventually(t, func() bool { return cpu.Stuck() == n }) }

func TestALongFunctionCallIsStoppedByItsLimit(t *testing.T) {
	o := newLimited(t, engine.Limits{StatementTime: 300 * time.Millisecond}, "CREATE TABLE t(x)")
	for _, expression := range stuckCalls {
		o.wantFailure(execute("SELECT "+expression), call.CodeLimitExceeded, "LIMIT_STATEMENT_SECS")
	}
	o.wantFailure(execute("INSERT INTO t SELECT 1 UNION ALL SELECT "+stuckInstr), call.CodeLimitExceeded, "LIMIT_STATEMENT_SECS")
	o.want("SELECT count(*) FROM t", "0")
	awaitStuck(t, 0)
}

func TestALongFunctionCallIsStoppedFromOutside(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(x)")
	write := func() *call.Request { return transaction("INSERT INTO t VALUES (1)", "SELECT "+stuckInstr) }

	ctx, leave := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { _, err := o.db.Call(ctx, write(), nil); done <- err }()
	awaitStuck(t, 1)
	o.want("SELECT count(*) FROM t", "0")
	leave()
	wantEqual(t, <-done, context.Canceled)

	answer := o.start(write())
	awaitStuck(t, 1)
	running := o.awaitActivity(engine.StateRunning)
	if running.SQL != "SELECT "+stuckInstr || !running.HoldsWriter || !o.engine.Cancel(running.ID) {
		t.Fatalf("%+v", running)
	}
	wantEqual(t, <-answer, "call CANCELLED")
	wantEqual(t, o.engine.Cancel(running.ID), false)

	answer = o.start(write())
	awaitStuck(t, 1)
	o.takeOver()
	wantEqual(t, <-answer, "elsewhere")
	o.want("SELECT count(*) FROM t", "0")
}

func TestAStuckCallDoesNotTakeItsGroupWithIt(t *testing.T) {
	o := newLimited(t, engine.Limits{StatementTime: 500 * time.Millisecond}, "CREATE TABLE t(x)")
	holder := o.stream().do("BEGIN IMMEDIATE")
	before := o.queue(request("INSERT INTO t VALUES (1)"))
	stuck := o.queue(request("INSERT INTO t VALUES (" + stuckInstr + ")"))
	after := o.queue(request("INSERT INTO t VALUES (3)"))
	holder.do("COMMIT")
	wantEqual(t, <-before+" "+<-stuck+" "+<-after, "ok LIMIT_EXCEEDED ok")
	o.want("SELECT x FROM t", "1|3")
}

// A halt may come at any moment of a statement that reads, sorts and spills.
func TestStatementsSurviveBeingStoppedAnywhere(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(x); INSERT INTO t SELECT randomblob(100000) FROM generate_series(1, 100)")
	for i := range 30 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(3*i)*time.Millisecond)
		_, err := o.db.Call(ctx, request("BEGIN", "INSERT INTO t SELECT upper(hex(x)) FROM t ORDER BY x", "SELECT "+stuckInstr), nil)
		cancel()
		wantEqual(t, err, context.DeadlineExceeded)
	}
	o.want("SELECT count(*) FROM t", "100")
	o.want("PRAGMA integrity_check", "ok")
}

func TestLikeStillUsesAnIndex(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(x TEXT COLLATE NOCASE); CREATE INDEX by_x ON t(x)")
	if plan := show(o.call(request("EXPLAIN QUERY PLAN SELECT * FROM t WHERE x LIKE 'ab%'"))); !strings.Contains(plan, "SEARCH") {
		t.Fatal(plan)
	}
}

func TestCompiledPatternsCountAsMemory(t *testing.T) {
	o := newShared(t, engine.Options{Limits: engine.Limits{ObjectMemoryBytes: 16 << 20}, Memory: share.NewMemory(1<<30, nil)}, "")
	o.wantFailure(execute("SELECT 'x' REGEXP printf('(?:%.3000c0){1000}', 'a')"), "SQLITE_ERROR", "more than the limit of 100000")
	const one = "'x' REGEXP '(?:aaaaaaaaaa){1000}'"
	o.wantFailure(execute("SELECT "+one+strings.Repeat(", "+one, 20)), call.CodeLimitExceeded, "LIMIT_OBJECT_MEMORY_MB")
	// A pattern that changes with each row is let go with each.
	o.want("SELECT sum('x' REGEXP '(?:aaaaaaaaaa){1000}' || value) FROM generate_series(1, 20)", "0")
}

func TestTheNodesMemoryBoundsStatementsAndAnswers(t *testing.T) {
	memory := share.New(share.Options{Limit: 16 << 20, Small: 2 << 20, Exhausted: "NODE_MEMORY_MB"})
	o := newShared(t, engine.Options{Memory: memory}, "CREATE TABLE t(x)")
	o.wantFailure(execute("SELECT length(randomblob(20000000))"), call.CodeLimitExceeded, "NODE_MEMORY_MB")
	o.script(`CREATE VIEW wide AS SELECT 1 AS "` + strings.Repeat("c", 500_000) + `" WHERE 0`)
	for name, r := range map[string]*call.Request{
		"rows":           request("SELECT zeroblob(100000) FROM generate_series(1, 200)"),
		"column names":   request(slices.Repeat([]string{"SELECT * FROM wide"}, 40)...),
		"error texts":    request(slices.Repeat([]string{"SELECT json_extract('{}', printf('%.100000c', 'p'))"}, 1100)...),
		"rows of writes": request("INSERT INTO t SELECT value FROM generate_series(1, 200) RETURNING zeroblob(100000)"),
	} {
		response, err := o.charged(memory, r)
		last := response.GetResults()[len(r.Ops)-1].GetFailure()
		if err != nil || !strings.Contains(last.GetMessage(), "NODE_MEMORY_MB") || response.SizeVT() > 16<<20 {
			t.Errorf("%s: %v, %.200v, with an answer of %d bytes", name, err, last, response.SizeVT())
		}
	}
	o.want("SELECT count(*) FROM t", "0")
}

func TestAHugeErrorTextIsCutBeforeItIsCopied(t *testing.T) {
	o := newShared(t, engine.Options{}, "CREATE TABLE t(x)")
	const failing = "SELECT json_extract('{}', printf('%.20000000c', 'e'))"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	o.wantFailure(execute(failing), "SQLITE_ERROR", "eee... (cut short)")
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 10_000_000 {
		t.Errorf("%d bytes were allocated", after.TotalAlloc-before.TotalAlloc)
	}
	o.wantFailure(execute(failing), "SQLITE_ERROR", "bad JSON path: 'eee")
	o.want("SELECT count(*) FROM t", "0")
}

func TestIdleTransactionsMakeRoomForANeighbour(t *testing.T) {
	memory := share.New(share.Options{Limit: 32 << 20, Small: 2 << 20, Patience: time.Minute, Exhausted: "NODE_MEMORY_MB"})
	o := newShared(t, engine.Options{Memory: memory}, "CREATE TABLE t(x)")
	var streams []*stream
	for memory.Stats().Used < 25<<20 {
		s := o.stream().do("BEGIN READONLY")
		s.want("SELECT length(randomblob(2000000)) FROM (SELECT count(*) FROM t)", "2000000")
		streams = append(streams, s)
	}
	o.neighbour("quiet").want("SELECT length(randomblob(6000000))", "6000000")
	evicted := 0
	for _, s := range streams {
		if _, err := s.call(s.request("COMMIT")); err != nil {
			if evicted++; !call.HasCode(err, call.CodeStreamExpired) || !strings.Contains(err.Error(), "NODE_MEMORY_MB") {
				t.Fatal(err)
			}
		}
	}
	if evicted == 0 || evicted == len(streams) {
		t.Fatalf("%d of %d transactions were ended", evicted, len(streams))
	}
}

func TestIdleConnectionsMakeRoomForANeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := share.New(share.Options{Limit: 32 << 20, Small: 2 << 20, Exhausted: "NODE_MEMORY_MB"})
		o := newShared(t, engine.Options{Memory: memory}, "")
		for i := 0; memory.Stats().Used < 25<<20; i++ {
			o.neighbour(fmt.Sprint("idle", i)).want("SELECT 1", "1")
		}
		time.Sleep(2 * time.Second)
		o.want("SELECT length(randomblob(6000000))", "6000000")
		if stats := memory.Stats(); stats.Evictions+stats.Refusals > 0 {
			t.Errorf("somebody suffered for an idle connection: %+v", stats)
		}
	})
}

func TestTemporaryDiskIsBoundedForTheObjectAndTheNode(t *testing.T) {
	const fill = "CREATE TEMP TABLE big AS SELECT zeroblob(1000000) FROM generate_series(1, 30)"
	temp := share.New(share.Options{Limit: 100 << 20, Exhausted: "NODE_TEMP_MB"})
	o := newShared(t, engine.Options{Limits: engine.Limits{DatabaseBytes: 1 << 20}, Temp: temp}, "")
	o.stream().do(fill)
	o.stream().do(fill)
	o.wantFailure(execute(fill), call.CodeLimitExceeded, "OBJECT_DB_MAX_MB")
	o.neighbour("second").wantFailure(execute(strings.Replace(fill, "30", "60", 1)), call.CodeLimitExceeded, "NODE_TEMP_MB")
	o.neighbour("third").stream().do(strings.Replace(fill, "30", "10", 1))
}

func TestAConnectionIsKeptForItsLargeSchema(t *testing.T) {
	o := newObject(t, "")
	for i := range 40 {
		o.script(fmt.Sprintf("CREATE TABLE t%d(%s)", i, `"`+strings.Repeat("c", 500_000)+`"`))
	}
	o.want("SELECT count(*) FROM t7", "0")
	if s := o.engine.Stats(); s.IdleConnections != 1 || s.MemoryBytes < 16<<20 {
		t.Fatalf("%+v", s)
	}
}

func TestKeysStayWithinTheSizeLimit(t *testing.T) {
	const pages = 64
	o := newLimited(t, engine.Limits{DatabaseBytes: pages * 4096}, "CREATE TABLE t(x); INSERT INTO t VALUES (0); CREATE TABLE big AS SELECT zeroblob(100000)")
	fill := func(sql string) {
		t.Helper()
		for i := 0; ; i++ {
			if got := show(o.call(keyed(fmt.Sprintf("%s %0100d", sql, i), request(sql)))); got == "call SQLITE_FULL" {
				return
			} else if got != "ok" || i > 10_000 {
				t.Fatalf("write %d: %s", i, got)
			}
		}
	}
	fill("UPDATE t SET x = 1 - x")
	o.want(fmt.Sprintf("SELECT page_count <= %d FROM pragma_page_count", pages), "1")
	fill("DELETE FROM t WHERE 0")
	o.want(fmt.Sprintf("SELECT page_count <= %d FROM pragma_page_count", pages+pages/16+64), "1")
	o.wantOf(keyed("makes room", request("DELETE FROM big")), "ok")
	o.wantOf(keyed("has room", request("UPDATE t SET x = 2")), "ok")
}

func TestRulesHoldFromTheNextCall(t *testing.T) {
	var rules atomic.Pointer[engine.Rules]
	rules.Store(&engine.Rules{})
	o := newShared(t, engine.Options{Rules: func(string) engine.Rules { return *rules.Load() }}, "CREATE TABLE t(x)")
	open := o.stream().do("BEGIN", "INSERT INTO t VALUES (1)")
	rules.Store(&engine.Rules{BlockWrites: true})
	open.want("COMMIT", call.CodeBlocked)
	open.do("ROLLBACK")
	o.wantOf(request("INSERT INTO t VALUES (1)", "SELECT count(*) FROM t"), "BLOCKED; 0")

	rules.Store(&engine.Rules{MaxBytes: 1 << 20, BeginImmediate: true})
	o.wantFailure(execute("INSERT INTO t VALUES (zeroblob(2000000))"), "SQLITE_FULL", "max_size_mb")
	first := o.stream().do("BEGIN")
	o.wantOf(transaction("SELECT count(*) FROM t"), "ok; 0; ok; -")
	second := o.queue(o.stream().request("BEGIN", "SELECT count(*) FROM t"))
	first.do("INSERT INTO t VALUES (1)", "COMMIT")
	wantEqual(t, <-second, "ok; 1")
}

func TestUsageIsTheSameWhateverIsCached(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(x); CREATE TABLE log(x); CREATE TRIGGER logs AFTER INSERT ON t BEGIN INSERT INTO log VALUES (1); END")
	cost := func(r *call.Request) call.Usage {
		before := o.db.Usage()
		_, _ = o.call(r)
		return o.db.Usage().Since(before)
	}
	write := func() *call.Request {
		return keyed("k", request("INSERT INTO t SELECT zeroblob(3000) FROM generate_series(1, 50)"))
	}
	if first, replay := cost(write()), cost(write()); first.Calls != 1 || first.RowsWritten != 100 || first.Run <= 0 || replay != (call.Usage{Calls: 1}) {
		t.Fatalf("%+v, and then %+v", first, replay)
	}
	warm := cost(request("SELECT max(x) FROM t"))
	o.takeOver()
	if cold := cost(request("SELECT max(x) FROM t")); warm.PagesRead < 50 || cold.PagesRead < warm.PagesRead || cold.PagesRead > warm.PagesRead+4 || warm.RowsWritten != 0 {
		t.Fatalf("warm %+v, cold %+v", warm, cold)
	}
}

func TestSlowStatementsAreLoggedWithoutTheirValues(t *testing.T) {
	var log bytes.Buffer
	o := newWith(t, engine.Options{Limits: engine.Limits{SlowStatement: 1}, Log: slog.New(slog.NewTextHandler(&log, nil))}, enginetest.NewHost())
	o.wantOf(&call.Request{Ops: []*call.Op{execute("SELECT length(?) + length('secret') + 4242", "hidden")}}, "4254")
	if line := log.String(); !strings.Contains(line, `object=o`) || !strings.Contains(line, `sql="SELECT length(?) + length(?) + ?"`) {
		t.Fatal(line)
	}
}

func TestAWriteThatCommittedIsNeverSaidNotToHave(t *testing.T) {
	var blocked atomic.Bool
	o := newShared(t, engine.Options{Rules: func(string) engine.Rules { return engine.Rules{BlockWrites: blocked.Load()} }}, "CREATE TABLE t(x)")
	refuse := func(*call.Entry) error { return call.Fail(call.CodeUnavailable, "there is no room for the answer") }
	for _, blocked := range []func(){func() {}, func() { blocked.Store(true) }} {
		blocked()
		o.wantOf(keyed("one", request("INSERT INTO t VALUES (1)")), "ok")
		o.wantOf(keyed("batch", transaction("INSERT INTO t VALUES (2)")), "ok; ok; ok; -")
		wantEqual(t, show(o.db.Call(t.Context(), keyed("cursor", cursorOver("INSERT INTO t VALUES (3) RETURNING x")), refuse)), "call OUTCOME_UNKNOWN")
	}
	o.wantOf(keyed("new", request("INSERT INTO t VALUES (4)")), "BLOCKED")
	o.want("SELECT x FROM t", "1|2|3")
	blocked.Store(false)
	o.wantOf(keyed("new", request("INSERT INTO t VALUES (4)")), "ok")
}

func TestTheObjectWithTheMostStuckStatementsLosesOne(t *testing.T) {
	o := newOn(t, engine.Limits{}, enginetest.NewHost())
	o.engine.LimitStuck(3)
	const stuck = "SELECT instr(printf('%.6000000c', 'a'), printf('%.3000000c', 'a') || 'b')"
	type ending struct{ object, message string }
	ended := make(chan ending, 4)
	for i, statements := range []int{1, 2, 1} {
		name := fmt.Sprint("tenant", i)
		db := o.neighbour(name).db
		for range statements {
			go func() {
				response, _ := db.Call(t.Context(), request(stuck), nil)
				ended <- ending{name, fmt.Sprint(response.GetResults())}
			}()
		}
	}
	if first := <-ended; first.object != "tenant1" || !strings.Contains(first.message, "at most 3 at once") {
		t.Fatalf("%+v", first)
	}
}
