package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/test/cluster"
)

const (
	// After an answer a client pauses, so that the benchmark leaves the cores to the node.
	shortPause = 100 * time.Millisecond
	// uploadPause is for clients whose every try copies megabytes.
	uploadPause = time.Second
	// holdTime is how long a node lets an answer lie unread.
	holdTime = 30 * time.Second
)

// What a loud call can come to, beside an error code.
const (
	gotOK         = "ok"
	gotUnread     = "left unread"
	gotUnanswered = "unanswered"
	gotClosed     = "closed with a reason"
	gotDropped    = "dropped"
	gotNoSocket   = "not connected"
)

// outcome is what one call came to.
type outcome struct{ code, message string }

// load is one way to be loud.
type load struct {
	name string
	// env has settings for the case in which it runs alone.
	env []string
	// prepare, if set, runs before anything is measured.
	prepare func(context.Context, *loud) error
	// run starts the load's clients.
	run func(context.Context, *loud)
	// late loads block their object, so among others they wait until those have taken hold.
	late bool
	// expects is an error code that would otherwise mean a mistake in the load.
	expects string
	// modest loads ask for nothing that a node may refuse outright, so alone they must get an answer.
	modest bool
}

// loud is a load on one cluster.
type loud struct {
	load
	*covey
	entries []*cluster.Node
	objects []string
	// turns is shared by a case's loads, so that together they reach every object.
	turns   *atomic.Int64
	clients sync.WaitGroup
	// remark, if set, gives the load's own figure at the end.
	remark  func(context.Context) string
	watches []*stopwatch

	mu       sync.Mutex
	counts   map[string]int
	messages map[string]string
}

type loudResult struct {
	load
	counts map[string]int
	// messages has the first of each code.
	messages map[string]string
	remark   string
}

// target is where a call goes.
type target struct {
	node   *cluster.Node
	object string
}

func prepareLoads(ctx context.Context, c *covey, entries []*cluster.Node, tc tenantCase) (louds []*loud, err error) {
	var objects []string
	turns := new(atomic.Int64)
	for _, l := range tc.loads {
		louds = append(louds, &loud{
			load: l, covey: c, entries: entries, objects: tc.objects(l), turns: turns,
			counts: map[string]int{}, messages: map[string]string{},
		})
		objects = append(objects, tc.objects(l)...)
	}
	slices.Sort(objects)
	if err := createAll(ctx, c, slices.Compact(objects)); err != nil {
		return nil, err
	}
	for _, l := range louds {
		if l.prepare == nil {
			continue
		}
		if err := l.prepare(ctx, l); err != nil {
			return nil, fmt.Errorf("prepare %s: %w", l.name, err)
		}
	}
	return louds, nil
}

// start runs the load until ctx ends. It is measured for d.
func (l *loud) start(ctx context.Context, d time.Duration, amongOthers bool) {
	if l.late && amongOthers {
		clock.Sleep(ctx, clock.Real, d/3)
	}
	l.run(ctx, l)
	l.clients.Wait()
}

func (l *loud) nextObject() string { return l.objects[int(l.turns.Add(1))%len(l.objects)] }

// repeat starts clients that each call try, with a pause between, until it returns false.
func (l *loud) repeat(ctx context.Context, clients int, pause time.Duration, try func(client int, at target) (again bool)) {
	for i := range clients {
		l.clients.Go(func() {
			// Out of step, as separate programs would be.
			clock.Sleep(ctx, clock.Real, pause*time.Duration(i)/time.Duration(clients))
			for ctx.Err() == nil && try(i, target{l.entries[i%len(l.entries)], l.nextObject()}) {
				clock.Sleep(ctx, clock.Real, pause)
			}
		})
	}
}

// sent counts calls as unanswered.
func (l *loud) sent(calls int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[gotUnanswered] += calls
}

// got says what calls that were sent came to.
func (l *loud) got(calls int, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[gotUnanswered] -= calls
	if l.counts[o.code] += calls; l.messages[o.code] == "" {
		l.messages[o.code] = o.message
	}
}

func (l *loud) result(ctx context.Context) loudResult {
	l.mu.Lock()
	r := loudResult{load: l.load, counts: maps.Clone(l.counts), messages: maps.Clone(l.messages)}
	l.mu.Unlock()
	maps.DeleteFunc(r.counts, func(_ string, n int) bool { return n == 0 })
	if l.remark != nil {
		ctx, cancel := context.WithTimeout(ctx, quietPatience)
		defer cancel()
		r.remark = l.remark(ctx)
	}
	return r
}

// mistakes are the outcomes of a call that was wrong or broke the node, and was not just refused.
var mistakes = []string{
	gotNoSocket, call.CodeBadRequest, call.CodeInvalidName, call.CodeNotFound, call.CodeForbidden, call.CodeInternal,
	"SQL_PARSE_ERROR", "SQL_NO_STATEMENT", "SQL_MANY_STATEMENTS", "ARGS_INVALID", "SQLITE_ERROR", "SQLITE_AUTH",
}

// flaw says why the load proves nothing, if it does not.
func (r loudResult) flaw(alone bool) string {
	for _, code := range mistakes {
		if r.counts[code] > 0 && code != r.expects {
			return fmt.Sprintf("%s got %s", r.name, code)
		}
	}
	if len(r.counts) == 0 || len(r.counts) == 1 && r.counts[gotDropped] > 0 || alone && r.modest && r.counts[gotOK] == 0 {
		return r.name + " did nothing"
	}
	return ""
}
