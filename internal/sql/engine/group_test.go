package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/storage/wal"
)

const groupSchema = table + `
	CREATE TABLE late(p REFERENCES t DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE now(p REFERENCES t);
	CREATE VIRTUAL TABLE f USING fts5(body);
	INSERT INTO t VALUES (1, 'taken');
	PRAGMA foreign_keys = off; INSERT INTO late VALUES (77);`

const everything = "SELECT 't', id, length(v) FROM t UNION ALL SELECT 'late', p, 0 FROM late UNION ALL SELECT 'now', p, 0 FROM now UNION ALL SELECT 'f', rowid, 0 FROM f('word')"

// together queues the requests behind an open transaction, and lets them go at once.
func (o *object) together(requests []*call.Request) (answers [][]byte) {
	holder := o.stream().do("BEGIN IMMEDIATE")
	answers = make([][]byte, len(requests))
	var wg sync.WaitGroup
	for i, r := range requests {
		wg.Go(func() { answers[i] = wholeAnswer(o.call(r)) })
		eventually(o.t, func() bool { return o.db.QueuedWriters() == i+1 })
	}
	holder.do("ROLLBACK")
	wg.Wait()
	return answers
}

func wholeAnswer(response *call.Response, err error) []byte {
	return fmt.Appendf(nil, "%v %v", response, err)
}

func onStream(state *call.Stream, r *call.Request) *call.Request {
	r.Stream, r.Close = state, false
	return r
}

// tellers holds each way in which a caller could tell that it shared a transaction.
var tellers = map[string]func() *call.Request{
	"plain":          func() *call.Request { return request(insert + " RETURNING id") },
	"batch":          func() *call.Request { return transaction(insert, count, insert) },
	"failed batch":   func() *call.Request { return transaction(insert, "INSERT INTO t VALUES (1, 1)") },
	"abort":          func() *call.Request { return request("INSERT INTO t(v) VALUES (NULL), ('taken')") },
	"or fail":        func() *call.Request { return request("INSERT OR FAIL INTO t(v) VALUES (NULL), ('taken')") },
	"or rollback":    func() *call.Request { return transaction(insert, "INSERT OR ROLLBACK INTO t(v) VALUES ('taken')") },
	"mismatch":       func() *call.Request { return request("INSERT INTO t(id) VALUES (NULL), ('x')") },
	"deferred":       func() *call.Request { return request("INSERT INTO late VALUES (9999)") },
	"deferred batch": func() *call.Request { return transaction(insert, "INSERT INTO late VALUES (9999)") },
	"deferred and fixed": func() *call.Request {
		return transaction("INSERT INTO late VALUES (77)", "INSERT INTO t(id) VALUES (77)")
	},
	"closed while open": func() *call.Request { return request("BEGIN", insert) },
	"rolled back":       func() *call.Request { return request("BEGIN", insert, "ROLLBACK", count) },
	"savepoint's name": func() *call.Request {
		return request("BEGIN", insert, "ROLLBACK TO member", "RELEASE member", "COMMIT")
	},
	"commit after commit": func() *call.Request { return request(insert, "COMMIT", "ROLLBACK") },
	"full-text":           func() *call.Request { return onStream(nil, request("INSERT INTO f VALUES ('word')")) },
	"database full":       func() *call.Request { return request("INSERT INTO now VALUES (zeroblob(3000000))") },
	"answer too large":    func() *call.Request { return request("INSERT INTO t DEFAULT VALUES RETURNING zeroblob(300000)") },
	"keyed":               func() *call.Request { return keyed("k", request(insert+" RETURNING id")) },
	"key reused":          func() *call.Request { return keyed("k", transaction(insert)) },
	"pragma":              func() *call.Request { return request("PRAGMA foreign_keys = off", "INSERT INTO now VALUES (9999)") },
	"foreign key":         func() *call.Request { return request("INSERT INTO now VALUES (9999)") },
	"stream's pragma": func() *call.Request {
		return onStream(&call.Stream{Pragmas: map[string]string{"foreign_keys": "0"}}, request("INSERT INTO now VALUES (9999)"))
	},
	"counters": func() *call.Request {
		return onStream(&call.Stream{LastInsertRowid: 40, Changes: 2, TotalChanges: 5}, request(insert+" RETURNING changes()", "SELECT last_insert_rowid(), changes(), total_changes()"))
	},
	"others' counters": func() *call.Request {
		return request("UPDATE t SET id = id WHERE id = 1 RETURNING last_insert_rowid(), changes(), total_changes()")
	},
}

// wantNoCallerCanTell compares every answer, and the rows, with those of one call at a time.
func wantNoCallerCanTell(t *testing.T, names ...string) {
	t.Helper()
	limits := engine.Limits{DatabaseBytes: 1 << 20, AnswerBytes: 200_000}
	alone, shared := newLimited(t, limits, groupSchema), newLimited(t, limits, groupSchema)
	var requests []*call.Request
	for _, name := range names {
		requests = append(requests, tellers[name]())
	}
	for i, got := range shared.together(requests) {
		if want := wholeAnswer(alone.call(requests[i])); !bytes.Equal(got, want) {
			t.Fatalf("call %d of %q\n got %s\nwant %s", i, names, got, want)
		}
	}
	shared.want(everything, show(alone.call(request(everything))))
	shared.want("PRAGMA integrity_check", "ok")
}

func TestNoCallerCanTellThatItSharedATransaction(t *testing.T) {
	for name := range tellers {
		t.Run(name, func(t *testing.T) {
			wantNoCallerCanTell(t, name, "plain", name, "deferred", "batch", name)
			wantNoCallerCanTell(t, "plain", name, "counters", name, "deferred", "foreign key")
		})
	}
}

func TestNoCallerCanTellInAnyOrder(t *testing.T) {
	names, random := slices.Sorted(maps.Keys(tellers)), rand.New(rand.NewPCG(1, 2))
	for range 10 {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		wantNoCallerCanTell(t, names...)
	}
}

// SQLite counts violations made less violations repaired, so one caller's
// repair of an old orphan could cancel the next caller's new one.
func TestARepairedOrphanDoesNotHideTheNextCallersOrphan(t *testing.T) {
	const schema = `CREATE TABLE tree(id INTEGER PRIMARY KEY, p REFERENCES tree DEFERRABLE INITIALLY DEFERRED);
		PRAGMA foreign_keys = off; INSERT INTO tree VALUES (1, 77);`
	for _, repair := range []*call.Request{
		request("INSERT INTO tree VALUES (2, 77), (77, NULL)"),
		transaction("INSERT INTO tree VALUES (2, 77)", "INSERT INTO tree VALUES (77, NULL)"),
	} {
		alone, shared := newObject(t, schema), newObject(t, schema)
		requests := []*call.Request{request("INSERT INTO tree VALUES (9, NULL)"), repair, request("INSERT INTO tree VALUES (3, 88)")}
		for i, got := range shared.together(requests) {
			wantEqual(t, string(got), string(wholeAnswer(alone.call(requests[i]))))
		}
		shared.want("SELECT count(*) FROM tree WHERE id = 3", "0")
		shared.want("SELECT * FROM tree", show(alone.call(request("SELECT * FROM tree"))))
	}
}

func TestQueuedWritesShareOneCommitAndWaitForItsTicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObject(t, table)
		holder := o.stream().do("BEGIN IMMEDIATE")
		var answers []<-chan string
		for i := range 20 {
			answers = append(answers, o.queue(keyed(fmt.Sprint(i), request(insert))), o.queue(transaction(insert)))
		}
		o.host.Hold()
		o.start(holder.request("ROLLBACK"))
		synctest.Wait()
		wantEqual(t, o.host.Commits(), 2)
		wantEqual(t, o.host.Waiting(), 40)
		o.host.End()
		for _, answer := range answers {
			wantEqual(t, <-answer, "call OUTCOME_UNKNOWN")
		}
	})
}

func TestAnInterruptedOrGreedyMemberTakesNoOtherWithIt(t *testing.T) {
	o := newLimited(t, engine.Limits{ObjectMemoryBytes: 8 << 20}, table)
	holder := o.stream().do("BEGIN IMMEDIATE")
	first := o.queue(request(insert))
	greedy := o.queue(request("INSERT INTO t(v) VALUES (randomblob(20000000))"))
	second := o.queue(request(insert))
	ctx, cancel := context.WithCancel(context.Background())
	interrupted := make(chan error)
	go func() {
		_, err := o.db.Call(ctx, transaction(insert, endless), nil)
		interrupted <- err
	}()
	eventually(t, func() bool { return o.db.QueuedWriters() == 4 })
	last := o.queue(request(insert))
	holder.do("ROLLBACK")
	wantEqual(t, <-first, "ok")
	wantEqual(t, <-greedy, "LIMIT_EXCEEDED")
	wantEqual(t, <-second, "ok") // while the endless one still runs
	cancel()
	wantEqual(t, <-interrupted, context.Canceled)
	wantEqual(t, <-last, "ok")
	o.want(count, "3")
}

func TestConcurrentTransfersKeepTheirSum(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 0), (2, 0)")
	const take, give, sum = "UPDATE t SET v = v - 1 WHERE id = 1", "UPDATE t SET v = v + 1 WHERE id = 2", "SELECT sum(v) FROM t"
	var wg sync.WaitGroup
	for client := range 16 {
		wg.Go(func() {
			for i := range 50 {
				r := keyed(fmt.Sprint(client/2, "/", i), transaction(take, give)) // each is sent twice
				if got := show(o.call(r)) + "; " + show(o.call(request(sum))); got != "ok; ok; ok; ok; -; 0" {
					t.Error(got)
				}
			}
		})
	}
	wg.Wait()
	o.want("SELECT v FROM t", "-400|400")
}

func TestAMemberWithASecondTransactionGoesAlone(t *testing.T) {
	o := newObject(t, table)
	holder := o.stream().do("BEGIN IMMEDIATE")
	leader, member := o.queue(request(insert)), o.queue(request("BEGIN", count, "COMMIT", insert))
	holder.do("ROLLBACK")
	wantEqual(t, <-leader, "ok")
	wantEqual(t, <-member, "ok; 1; ok; ok")
	o.want(count, "2")
}

func TestACancelledCallLeavesTheQueueAndTheOthersStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObject(t, table)
		holder := o.stream().do("BEGIN IMMEDIATE")
		first := o.queue(request(insert))
		ctx, cancel := context.WithCancel(context.Background())
		cancelled := make(chan error)
		go func() {
			_, err := o.db.Call(ctx, request(insert), nil)
			cancelled <- err
		}()
		synctest.Wait()
		last := o.queue(request(insert))
		cancel()
		wantEqual(t, <-cancelled, context.Canceled)
		wantEqual(t, o.db.QueuedWriters(), 2)
		holder.do("ROLLBACK")
		wantEqual(t, <-first+<-last, "okok")
		o.want(count, "2")
	})
}

func TestCallsQueuedBehindAnEndedResidencyGoElsewhere(t *testing.T) {
	o := newObject(t, table)
	holder := o.stream().do("BEGIN IMMEDIATE")
	first, second := o.queue(request(insert)), o.queue(request(insert))
	o.host.End()
	<-o.start(holder.request("ROLLBACK"))
	wantEqual(t, <-first, "elsewhere")
	wantEqual(t, <-second, "elsewhere")
}

// gatedHost stops each call for a view until it is let through.
type gatedHost struct {
	*enginetest.Host
	released, head chan struct{}
}

func (h gatedHost) Released(ctx context.Context) (wal.View, engine.Ticket, error) {
	<-h.released
	return h.Host.Released(ctx)
}

func (h gatedHost) Head(ctx context.Context) (wal.View, error) {
	<-h.head
	return h.Host.Head(ctx)
}

func TestNoGroupTakesACallThatHasBegunAlone(t *testing.T) {
	for _, end := range []string{"ROLLBACK", "COMMIT"} {
		synctest.Test(t, func(t *testing.T) {
			o := newObject(t, table)
			host := gatedHost{o.host, make(chan struct{}), make(chan struct{})}
			o.db.Close()
			o.db = o.engine.Open("o", host)

			// It gets the writer at once, gives it up with its first transaction, and queues behind a leader.
			alone := o.start(request("BEGIN", count, end, insert))
			synctest.Wait()
			leader := o.queue(request(insert))
			close(host.released)
			synctest.Wait()
			wantEqual(t, o.db.QueuedWriters(), 1)
			close(host.head)

			wantEqual(t, <-leader, "ok")
			wantEqual(t, <-alone, "ok; 0; ok; ok")
			o.want(count, "2")
		})
	}
}
