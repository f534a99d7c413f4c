package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	count  = "SELECT count(*) FROM t"
	insert = "INSERT INTO t DEFAULT VALUES"
)

func TestNothingOfOneStreamReachesAnother(t *testing.T) {
	o := newObject(t, table)
	a := o.stream().do("PRAGMA foreign_keys = off", insert)
	o.want("SELECT last_insert_rowid(), changes(), total_changes(), foreign_keys FROM pragma_foreign_keys", "0,0,0,1")
	a.do("PRAGMA temp.user_version = 5")
	o.want("PRAGMA temp.user_version", "0")
	a.do("CREATE TEMP TABLE mine(v)", "INSERT INTO mine VALUES (1)", "BEGIN", insert)
	o.want("SELECT * FROM mine", "SQLITE_ERROR")
	o.want(count, "1")
	a.want("SELECT count(*) FROM t, mine", "2")
	a.do("COMMIT", "DROP TABLE mine")
	wantEqual(t, o.db.Busy(), false)
}

func TestAStreamThatHoldsNothingOutlivesATakeover(t *testing.T) {
	o := newObject(t, table)
	light := o.stream().do("PRAGMA recursive_triggers = on", insert)
	heavy := o.stream().do("BEGIN", insert)
	wantEqual(t, o.db.Holds(light.state), false)
	wantEqual(t, o.db.Holds(heavy.state), true)
	o.takeOver()
	light.want("SELECT last_insert_rowid(), recursive_triggers FROM pragma_recursive_triggers", "1,1")
	heavy.want("COMMIT", "call STREAM_EXPIRED")
	o.want(count, "1")
}

func TestAStreamCannotCarryJustAnyPragma(t *testing.T) {
	o := newObject(t, table)
	for name, value := range map[string]string{"writable_schema": "1", "foreign_keys": "1; DROP TABLE t"} {
		(&stream{object: o, state: &call.Stream{Pragmas: map[string]string{name: value}}}).want(count, "call BAD_REQUEST")
	}
}

func TestARequestOfASessionRunsOnce(t *testing.T) {
	o := newObject(t, table)
	s := o.stream().do("BEGIN")
	again := s.request(insert)
	s.do(insert)
	o.wantOf(again, "call STREAM_EXPIRED")
	s.do("COMMIT")
	o.want(count, "1")
}

func TestAReadTransactionKeepsItsSnapshotAndBlocksNoWriter(t *testing.T) {
	o := newObject(t, table)
	s := o.stream().do("BEGIN", "SAVEPOINT a")
	o.want(insert, "ok")
	s.want(count, "1") // the snapshot is taken by the first read
	o.want(insert, "ok")
	s.want(count, "1")
	s.do("CREATE TEMP TABLE notes(v)", "INSERT INTO notes SELECT id FROM t")
	response := o.wantOf(s.request(insert), "SQLITE_BUSY")
	wantEqual(t, response.GetResults()[0].GetFailure().GetExtendedCode(), 517)
	s.state = response.GetStream()
	s.send(s.request("COMMIT", count, "SELECT count(*) FROM notes"), "ok; 2; 1")
}

func TestADeferredTransactionQueuesAtItsFirstWrite(t *testing.T) {
	o := newObject(t, table)
	reader := o.stream().do("BEGIN")
	reader.want(count, "0")
	holder := o.stream().do("BEGIN IMMEDIATE")
	upgraded := o.queue(reader.request(insert, "COMMIT"))
	fresh := o.queue(o.stream().do("BEGIN").request(insert, count, "COMMIT"))
	whole := o.queue(request("BEGIN", count, insert, "COMMIT"))
	o.want(count, "0") // reads do not queue
	holder.do("ROLLBACK")
	wantEqual(t, <-upgraded, "ok; ok")
	wantEqual(t, <-fresh, "ok; 2; ok")
	wantEqual(t, <-whole, "ok; 2; ok; ok")
}

func TestTheRestOfARolledBackTransactionFails(t *testing.T) {
	o := newObject(t, table+"INSERT INTO t VALUES (1, 1)")
	s := &stream{object: o, blind: true}
	for end, want := range map[string]string{"COMMIT": "SQLITE_ERROR", "ROLLBACK": "ok"} {
		s.do("BEGIN", insert)
		s.want("INSERT OR ROLLBACK INTO t VALUES (1, 1)", "SQLITE_CONSTRAINT")
		s.want(insert, "SQLITE_ABORT")
		s.want(end, want)
		s.want(count, "1")
	}
}

func TestReadOnly(t *testing.T) {
	o := newObject(t, table)
	for _, sql := range []string{insert, "WITH c AS (SELECT 1) DELETE FROM t", "CREATE TEMP TABLE x(v)", "PRAGMA user_version = 1", "PRAGMA optimize", "VACUUM", "ANALYZE", "BEGIN IMMEDIATE"} {
		r := keyed("k", request("PRAGMA query_only = off", sql))
		r.ReadOnly = true
		o.wantOf(r, "ok; FORBIDDEN")
	}
	s := o.stream().do("BEGIN", insert)
	r := s.request("COMMIT")
	r.ReadOnly = true
	s.send(r, "FORBIDDEN")
	s.do("ROLLBACK")
	for _, begin := range []string{"BEGIN READONLY", "BEGIN TRANSACTION READONLY"} {
		o.wantOf(request(begin, insert, count, "COMMIT"), "ok; SQLITE_READONLY; 0; ok")
	}
	wantEqual(t, o.host.Commits(), 1)
}

func TestAReplicaServesWhatOnlyReads(t *testing.T) {
	o := newObject(t, table)
	replica := &object{t: t, db: o.engine.Open("o", o.host.Replica())}
	open := func(sqls ...string) *call.Request { return replica.stream().request(sqls...) }
	for r, reads := range map[*call.Request]bool{
		request(count, "PRAGMA foreign_keys = off", "PRAGMA table_info(t)", "EXPLAIN "+insert): true,
		transaction(count): true, open("BEGIN READONLY", count): true, request("BEGIN", count): true,
		open("BEGIN", count): false, open("SAVEPOINT a"): false, request("BEGIN IMMEDIATE", "COMMIT"): false,
		request(count, "WITH c AS (SELECT 1) "+insert): false, request("PRAGMA user_version = 1"): false,
		{Ops: []*call.Op{{Kind: call.Op_KIND_SEQUENCE, Statement: statement(count + ";" + insert)}}}: false,
	} {
		_, err := replica.call(r)
		if engine.OnlyReads(r) != reads || errors.Is(err, engine.NeedsWriter{}) == reads {
			t.Errorf("%v: OnlyReads is %v, and the replica said %v", r, engine.OnlyReads(r), err)
		}
	}
	s := replica.stream().do("BEGIN READONLY")
	s.want(count, "0")
	wantEqual(t, engine.OnlyReads(s.request(count)), false)
	o.want(insert, "ok")
	s.send(s.request(count, "COMMIT", count), "0; ok; 1")
}

func TestIdleAndLongTransactionsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObject(t, table)
		limits := engine.DefaultLimits()
		wantExpired := func(s *stream, code, limit string) {
			t.Helper()
			if _, err := o.call(s.request("COMMIT")); !call.HasCode(err, code) || !strings.Contains(err.Error(), limit) {
				t.Fatalf("got %v, want %s and %s", err, code, limit)
			}
		}
		reader, temp := o.stream().do("BEGIN"), o.stream().do("CREATE TEMP TABLE x(v)")
		light, abandoned := o.stream().do("PRAGMA foreign_keys = 0"), o.stream().do("BEGIN", insert)
		o.wantOf(request(insert, count), "ok; 1") // waits out the abandoned one
		wantExpired(abandoned, call.CodeTransactionTimeout, "LIMIT_TRANSACTION_IDLE_SECS")
		reader.want(count, "1")

		long := o.stream().do("BEGIN")
		for start := time.Now(); time.Since(start) < limits.TransactionTime; time.Sleep(7 * time.Second) {
			long.do(insert)
		}
		wantExpired(long, call.CodeTransactionTimeout, "LIMIT_TRANSACTION_SECS")
		wantExpired(reader, call.CodeTransactionTimeout, "LIMIT_STREAM_IDLE_SECS")
		wantExpired(temp, call.CodeStreamExpired, "LIMIT_STREAM_IDLE_SECS")
		light.want(count, "1")

		time.Sleep(time.Minute)
		wantEqual(t, o.engine.Stats().Connections, 0)
		wantEqual(t, o.host.OpenViews(), 0)
	})
}

func TestR1NothingLeavesBeforeItsTicket(t *testing.T) {
	for name, prepare := range map[string]func(*object) *call.Request{
		"write":          func(*object) *call.Request { return request(insert) },
		"read":           func(*object) *call.Request { return request(count) },
		"error":          func(*object) *call.Request { return request("INSERT INTO t VALUES (1, 1)") },
		"no change":      func(*object) *call.Request { return request("DELETE FROM t WHERE id = 9") },
		"rolled back":    func(*object) *call.Request { return request("BEGIN", insert, count, "ROLLBACK") },
		"replay":         func(*object) *call.Request { return keyed("k", request("INSERT INTO t VALUES (1, 1)")) },
		"key reused":     func(*object) *call.Request { return keyed("k", request(insert)) },
		"in transaction": func(o *object) *call.Request { return o.stream().do("BEGIN IMMEDIATE").request(count) },
		"small cursor":   func(*object) *call.Request { return cursorOver(insert + " RETURNING id") },
		"large cursor":   func(*object) *call.Request { return cursorOver("SELECT * FROM t, generate_series(1, 9000)") },
		"writing cursor": func(*object) *call.Request {
			return cursorOver("BEGIN", insert, "SELECT * FROM t, generate_series(1, 9000)", "COMMIT")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := newObject(t, table)
				o.wantOf(keyed("k", request("INSERT INTO t VALUES (1, 1)")), "ok")
				r, left := prepare(o), make(chan struct{}, 1000)
				var emit call.Emit
				if strings.HasSuffix(name, "cursor") {
					emit = func(*call.Entry) error { left <- struct{}{}; return nil }
				}
				o.host.Hold()
				go func() {
					_, _ = o.db.Call(context.Background(), r, emit)
					left <- struct{}{}
				}()
				synctest.Wait()
				wantEqual(t, len(left), 0)
				o.host.Release()
				synctest.Wait()
				wantEqual(t, len(left) > 0, true)
			})
		})
	}
}

func TestF1WritersDoNotWaitForAFlightAndReadersSeeNothingUnreleased(t *testing.T) {
	o := newObject(t, table)
	o.host.Hold()
	var answers []<-chan string
	for i, r := range []*call.Request{request(insert), request(insert, count), request(count)} {
		answers = append(answers, o.start(r))
		eventually(t, func() bool { return o.host.Waiting() == i+1 })
	}
	wantEqual(t, o.host.Commits(), 3)
	o.host.Release()
	for i, want := range []string{"ok", "ok; 2", "0"} {
		wantEqual(t, <-answers[i], want)
	}
}

func TestF7OnlyACallThatLeftNoTraceGoesElsewhere(t *testing.T) {
	o := newObject(t, table)
	reader := o.stream().do("BEGIN")
	o.host.Hold()
	var answers []<-chan string
	for i, r := range []*call.Request{request(insert), request(insert, "DELETE FROM t WHERE 0"), request(insert, count), request("DELETE FROM t WHERE 0"), request(count), reader.request(count)} {
		answers = append(answers, o.start(r))
		eventually(t, func() bool { return o.host.Waiting() == i+1 })
	}
	o.host.End()
	for i, want := range []string{"call OUTCOME_UNKNOWN", "call OUTCOME_UNKNOWN", "call OUTCOME_UNKNOWN", "elsewhere", "elsewhere", "call STREAM_EXPIRED"} {
		wantEqual(t, <-answers[i], want)
	}
	wantEqual(t, o.db.Busy(), false)
}

func TestDrainLetsOpenTransactionsFinish(t *testing.T) {
	o := newObject(t, table)
	o.stream().do("CREATE TEMP TABLE x(v)")
	s := o.stream().do("BEGIN", insert)
	queued := o.queue(request(insert))
	drained := make(chan struct{})
	go func() { o.db.Drain(context.Background()); close(drained) }()
	wantEqual(t, <-queued, "elsewhere")
	o.want(count, "elsewhere")
	s.do(insert, "COMMIT")
	<-drained
	o.takeOver()
	o.want(count, "2")
}

func TestDrainRollsBackWhatOutlastsIt(t *testing.T) {
	o := newObject(t, table)
	s := o.stream().do("BEGIN", insert)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	o.db.Drain(ended)
	wantEqual(t, o.host.OpenViews(), 0)
	s.want("COMMIT", "call STREAM_EXPIRED")
}

func TestCloseInterruptsEverything(t *testing.T) {
	o := newObject(t, table)
	reading, writing := o.start(request(endless)), o.start(request("INSERT INTO t(v) "+endless))
	eventually(t, func() bool { return o.host.OpenViews() == 2 })
	queued := o.queue(request(insert))
	o.db.Close()
	wantEqual(t, o.host.OpenViews(), 0)
	for _, answer := range []<-chan string{reading, writing, queued} {
		wantEqual(t, <-answer, "elsewhere")
	}
}

func TestACursorStreamsPastTheAnswerLimit(t *testing.T) {
	o := newLimited(t, engine.Limits{AnswerBytes: 1 << 20}, table)
	var kinds []byte
	rows := 0
	response, err := o.db.Call(context.Background(), cursorOver(insert, "SELECT value, 'x' FROM generate_series(1, 30000)", "SELEC"), func(e *call.Entry) error {
		for i, v := range e.GetRows().GetValues() {
			if i%2 == 0 {
				rows++
				wantEqual(t, v.GetInteger(), int64(rows))
			}
		}
		if kind := " BREF"[e.GetKind()]; kind != 'R' || kinds[len(kinds)-1] != 'R' {
			kinds = append(kinds, '0'+byte(e.GetStep()), kind)
		}
		return nil
	})
	must(t, err)
	wantEqual(t, string(kinds), "0B0E1B1R1E2F")
	wantEqual(t, rows, 30000)
	wantEqual(t, len(response.GetResults()), 0)
}

func TestACursorOfManySmallStepsStreamsEachOnce(t *testing.T) {
	o := newLimited(t, engine.Limits{AnswerBytes: 10_000}, table)
	const steps = 100
	ended := 0
	_, err := o.db.Call(context.Background(), cursorOver(slices.Repeat([]string{"INSERT INTO t DEFAULT VALUES RETURNING zeroblob(1000)"}, steps)...), func(entry *call.Entry) error {
		if entry.GetKind() == call.Entry_KIND_END {
			wantEqual(t, int(entry.GetStep()), ended)
			ended++
		}
		return nil
	})
	wantEqual(t, err, nil)
	wantEqual(t, ended, steps)
}

func TestAStalledCursorHoldsUpNeitherWritersNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObject(t, table)
		resume, answers := make(chan struct{}), make(chan string)
		stall := func(sqls ...string) {
			go func() {
				answers <- show(o.db.Call(context.Background(), cursorOver(sqls...), func(*call.Entry) error { <-resume; return nil }))
			}()
			synctest.Wait()
		}
		stall("BEGIN", insert, endlessRows, "COMMIT")
		o.wantOf(request(insert, count), "ok; 1")
		close(resume)
		wantEqual(t, <-answers, "call TRANSACTION_TIMEOUT")

		resume = make(chan struct{})
		stall(endlessRows)
		o.db.Close()
		wantEqual(t, o.host.OpenViews(), 0)
		close(resume)
		wantEqual(t, <-answers, "call STREAM_EXPIRED")
	})
}
