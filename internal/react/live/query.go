package live

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/follow"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// A query rests for as long as it has run, and at least leastRest, so that busy writers cannot make it spin.
	leastRest             = 10 * time.Millisecond
	firstRetry, lastRetry = 50 * time.Millisecond, 2 * time.Second
)

// query is one statement on one object, for all who watch it. Its object's lock guards it.
type query struct {
	object    *watched
	key       string
	statement *call.Statement
	// memory is its context, and is charged for what it keeps.
	memory   *share.Call
	watchers int

	// begun and ended count its runs, and differing the results that were not the same as the last.
	begun, ended, differing uint64
	result                  []byte
	read                    []uint32
	// passing is the error of the last run, if another may fare better. final ends the query.
	passing, final error
	// changed closes at the end of each run.
	changed chan struct{}

	// running is set while it has a goroutine, and wanted if that is to run it again.
	running, wanted bool
	// meanwhile has what was touched during the run, whose pages are not known yet.
	meanwhile pageSet
	restUntil time.Time
	// failingSince is when the first of the runs began that have failed in a row, or zero.
	failingSince time.Time
}

// sight is what a watcher has been shown.
type sight struct {
	// run is the first that is fresh enough for it.
	run       uint64
	differing uint64
}

func newQuery(w *watched, key string, statement *call.Statement) *query {
	return &query{object: w, key: key, statement: statement, memory: w.s.Memory.Begin(context.Background(), w.name), changed: make(chan struct{})}
}

// freshFrom has the query run for a new watcher, unless the result at hand is known to be the present one.
func (q *query) freshFrom(ctx context.Context) sight {
	w := q.object
	w.mu.Lock()
	defer w.mu.Unlock()
	if begun := q.begun; q.ended > 0 && !q.running {
		w.mu.Unlock()
		present := w.s.Follower.Look(ctx, w.name)
		if w.mu.Lock(); q.begun > begun {
			return sight{run: begun + 1}
		}
		if present != (follow.Mark{}) && !w.at.Before(present) && !q.running {
			return sight{run: q.ended}
		}
	}
	q.wantLocked()
	return sight{run: q.begun + 1}
}

// await returns the next result for a watcher. Only one that has had none is told at once of an error that may pass.
func (q *query) await(ctx context.Context, seen *sight) ([]byte, error) {
	for w := q.object; ; {
		w.mu.Lock()
		fresh, differing, result, passing, final, changed := q.ended >= seen.run, q.differing, q.result, q.passing, q.final, q.changed
		w.mu.Unlock()
		switch {
		case final != nil:
			return nil, final
		case fresh && passing != nil && seen.differing == 0:
			return nil, passing
		case fresh && differing != seen.differing:
			seen.differing = differing
			return result, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.memory.Done():
			return nil, q.memory.Evicted()
		}
	}
}

func (q *query) touchLocked(touched pageSet) {
	if q.begun > q.ended {
		q.meanwhile.addAll(touched)
	} else if touched.meets(q.read) {
		q.wantLocked()
	}
}

func (q *query) wantLocked() {
	if q.wanted = true; !q.running && q.final == nil {
		q.running = true
		go q.keepCurrent()
	}
}

// keepCurrent has a goroutine of its own, so that SQLite's deep stack goes when it is done.
func (q *query) keepCurrent() {
	w := q.object
	if clock.Real.Wait(q.memory, w.placed) != nil {
		return
	}
	for retry, again := firstRetry, true; again; {
		if rest := time.Until(q.restUntil); rest > 0 && !clock.Sleep(q.memory, clock.Real, rest) {
			return
		}
		w.mu.Lock()
		q.begun, q.wanted = q.begun+1, false
		w.mu.Unlock()
		began := time.Now()
		var result []byte
		var read []uint32
		err := w.s.Follower.Failures().Contain("run a live query", w.name, func() (err error) {
			result, read, err = q.run()
			return err
		})
		rest := max(time.Since(began), leastRest)
		if err == nil {
			retry, q.failingSince = firstRetry, time.Time{}
		} else {
			q.failingSince = cmp.Or(q.failingSince, began)
			rest, retry = retry, min(2*retry, lastRetry)
		}
		q.restUntil = time.Now().Add(min(rest, lastRetry))
		again = q.publish(result, read, err)
	}
}

func (q *query) run() (result []byte, read []uint32, _ error) {
	s, name := q.object.s, q.object.name
	memory := s.Memory.Begin(q.memory, name)
	defer memory.End()
	op := &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: q.statement}
	response, err := s.Caller.Call(memory, &call.Request{Object: name, Ops: []*call.Op{op}, Close: true, ReadOnly: true, WantsPages: true}, nil)
	if err != nil {
		return nil, nil, cmp.Or(q.memory.Err(), err)
	}
	answer, read := response.GetResults()[0], response.GetPagesRead()
	if f := answer.GetFailure(); f != nil {
		return nil, nil, f
	}
	// It may show the counts of pages, whose changes are passed over.
	if bytes.Contains(bytes.ToLower(q.statement.GetSql()), []byte("pragma_")) {
		read = nil
	}
	// Its JSON is seldom larger than what it is made of.
	if err := q.memory.Charge(response.MemoryBytes()); err != nil {
		return nil, nil, err
	}
	err = memory.Bulk(response.MemoryBytes(), func() { result = s.Render(answer.GetRows()) })
	q.memory.Keep(int64(cap(result) + 4*len(read)))
	return result, read, err
}

// publish reports whether to run again.
func (q *query) publish(result []byte, read []uint32, err error) (again bool) {
	w := q.object
	w.mu.Lock()
	defer w.mu.Unlock()
	switch q.passing = nil; {
	case err == nil:
		if q.read = read; !bytes.Equal(result, q.result) {
			q.result, q.differing = result, q.differing+1
		}
	case mayPass(err) && time.Since(q.failingSince) <= w.s.Follower.Patience():
		q.passing, q.wanted = err, true
	default:
		// The next to ask starts anew.
		if q.final = err; w.queries[q.key] == q {
			delete(w.queries, q.key)
		}
	}
	q.ended, q.running = q.begun, q.final == nil && (q.wanted || q.meanwhile.meets(q.read))
	close(q.changed)
	q.changed, q.meanwhile = make(chan struct{}), pageSet{}
	return q.running
}

func mayPass(err error) bool {
	return call.HasCode(err, call.CodeUnavailable) || call.HasCode(err, call.CodeRateLimited)
}
