//go:build linux

package e2e_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const (
	insertEntry = "INSERT INTO entries VALUES (?, ?)"

	writers            = 4
	writeInterval      = 5 * time.Millisecond
	maxWritesPerWriter = 50_000
)

// fate is what a write's answer promised.
type fate int

const (
	inDoubt fate = iota
	acknowledged
	didNotRun
)

// ledger writes numbered entries to an object, and remembers each answer. The
// table has no unique key, so that a write that ran twice shows.
type ledger struct {
	t      *testing.T
	object string
	acked  atomic.Int64

	mu       sync.Mutex
	fates    []fate
	failures []string
}

// newLedger creates an object through a node, which thereby owns it.
func newLedger(t *testing.T, n *cluster.Node, object string) *ledger {
	t.Helper()
	run(t, n, object, "CREATE TABLE entries (id INTEGER, body TEXT)")
	run(t, n, object, "CREATE INDEX by_id ON entries (id)")
	return &ledger{t: t, object: object}
}

func entryBody(id int) string {
	return strings.Repeat(fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, id))), 8)
}

func (l *ledger) begin() (id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fates = append(l.fates, inDoubt)
	return len(l.fates) - 1
}

func (l *ledger) end(id int, ok bool, code, failure string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case ok:
		l.fates[id] = acknowledged
		l.acked.Add(1)
		return
	case code == client.CodeUnavailable || code == codeNotSent:
		l.fates[id] = didNotRun
	case code != client.CodeOutcomeUnknown && code != "":
		l.t.Errorf("a write to %s failed with neither of the two codes: %s", l.object, failure)
	}
	l.failures = append(l.failures, failure)
}

// tryWrite sends one entry over plain HTTP, once.
func (l *ledger) tryWrite(n *cluster.Node) answer {
	id := l.begin()
	a := try(l.t, n, l.object, insertEntry, id, entryBody(id))
	l.end(id, a.ok(), a.Code, a.String())
	return a
}

// write adds entries, each of which must be acknowledged.
func (l *ledger) write(n *cluster.Node, entries int) {
	l.t.Helper()
	for range entries {
		if a := l.tryWrite(n); !a.ok() {
			l.t.Fatalf("a write to %s through %s: %v", l.object, n.Name, a)
		}
	}
}

// load writes over plain HTTP through each node in turn, dead or alive, until stop.
func (l *ledger) load(nodes ...*cluster.Node) (stop func()) {
	return l.repeat(func(turn int) { l.tryWrite(nodes[turn%len(nodes)]) })
}

// loadWithDriver writes through the Go driver until stop.
func (l *ledger) loadWithDriver(driver *client.Client) (stop func()) {
	return l.repeat(func(int) { l.writeWithDriver(driver) })
}

func (l *ledger) writeWithDriver(driver *client.Client) {
	id := l.begin()
	_, err := driver.Object(l.object).Exec(l.t.Context(), insertEntry, id, entryBody(id))
	l.end(id, err == nil, client.ErrorCode(err), fmt.Sprint(err))
}

func (l *ledger) repeat(write func(turn int)) (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var group sync.WaitGroup
	for first := range writers {
		group.Go(func() {
			pace := time.Tick(writeInterval)
			for turn := first; turn < maxWritesPerWriter && ctx.Err() == nil; turn++ {
				write(turn)
				<-pace
			}
		})
	}
	stop = func() { cancel(); group.Wait() }
	l.t.Cleanup(stop)
	return stop
}

// awaitMore waits until the load has had that many more writes acknowledged.
func (l *ledger) awaitMore(writes int64) {
	l.t.Helper()
	goal := l.acked.Load() + writes
	if err := cluster.Await(l.t.Context(), l.object+" takes more writes", func() bool { return l.acked.Load() >= goal }); err != nil {
		failures := l.failed()
		l.t.Fatalf("%v; the last failures: %q", err, failures[max(0, len(failures)-3):])
	}
}

func (l *ledger) failed() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.failures)
}

func (l *ledger) wantNoFailure() {
	l.t.Helper()
	if failures := l.failed(); len(failures) > 0 {
		l.t.Errorf("%d writes to %s failed, the first with: %s", len(failures), l.object, failures[0])
	}
}

// audit checks, through each node, that every acknowledged entry is there, whole
// and once, that no refused entry is, and that the database is sound.
func (l *ledger) audit(nodes ...*cluster.Node) {
	l.t.Helper()
	for _, n := range nodes {
		l.mu.Lock()
		fates := slices.Clone(l.fates)
		l.mu.Unlock()
		bodies := map[string][]any{}
		for _, row := range run(l.t, n, l.object, "SELECT id, body FROM entries").Rows {
			id := fmt.Sprint(row[0])
			bodies[id] = append(bodies[id], row[1])
		}
		for id, promised := range fates {
			if problem := judge(promised, bodies[fmt.Sprint(id)], entryBody(id)); problem != "" {
				l.t.Fatalf("%s through %s: entry %d of %d %s", l.object, n.Name, id, len(fates), problem)
			}
		}
		wantValue(l.t, n, l.object, "PRAGMA integrity_check", "ok")
	}
}

func judge(promised fate, found []any, body string) (problem string) {
	switch {
	case len(found) == 0 && promised == acknowledged:
		return "was acknowledged, and is lost"
	case len(found) > 0 && promised == didNotRun:
		return "was said not to have run, and is there"
	case len(found) > 1:
		return "was written more than once"
	case len(found) == 1 && found[0] != body:
		return "is damaged"
	}
	return ""
}
