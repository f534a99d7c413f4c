package client

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// concurrentFeeds is how many objects of a prefix are read at once.
	concurrentFeeds = 16
	// failedFeedPause is when an object whose changes could not be read is tried again.
	failedFeedPause = 10 * time.Second
	causeDelete     = "delete"
)

// PrefixChangesOptions adjusts [Admin.Changes].
type PrefixChangesOptions struct {
	// After has a position for each object that has been read before. Any other begins at its oldest.
	After map[string]string
	// Tables and UntilNow are as in [ChangesOptions].
	Tables   []string
	UntilNow bool
	// Passed, unless nil, is as in [ChangesOptions], and is called by the loop's goroutine.
	// The position is empty for an object that is gone, whose own can be forgotten.
	Passed func(object, position string)
}

// ObjectEvent is an event of one of many objects.
type ObjectEvent struct {
	Object string `json:"object"`
	Event
}

// Changes is [Object.Changes] for every object of a prefix that has capture=true, also those that are made later.
// An object that has not changed costs no request. Each one's events are in order, and those of different ones are mixed.
//
// An error that comes with an object's name is about that one alone: the others go on, and it is tried again. Any other is the last thing yielded.
func (a Admin) Changes(ctx context.Context, prefix string, options PrefixChangesOptions) iter.Seq2[ObjectEvent, error] {
	return func(yield func(ObjectEvent, error) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f := &prefixFeed{
			PrefixChangesOptions: options, ctx: ctx, client: a.client, running: &running, yield: yield, steps: make(chan func() bool),
			listed: map[string]string{}, owed: map[string]bool{}, reading: map[string]bool{}, failed: map[string]string{},
		}
		if f.After = maps.Clone(options.After); f.After == nil {
			f.After = map[string]string{}
		}
		if f.Passed == nil {
			f.Passed = func(string, string) {}
		}
		running.Go(func() { f.list(prefix) })
		f.run()
	}
}

// prefixFeed belongs to the loop's goroutine. The others hand it steps, each of which reports whether to go on.
type prefixFeed struct {
	PrefixChangesOptions
	ctx     context.Context
	client  *Client
	running *sync.WaitGroup
	yield   func(ObjectEvent, error) bool
	steps   chan func() bool

	// listed has the positions that the cluster gave last, and complete is set once it has given any.
	listed   map[string]string
	complete bool
	// queue has the objects that are owed a look, unless they are being read.
	queue         []string
	owed, reading map[string]bool
	// failed has the last error of each object that has one.
	failed map[string]string
}

func (f *prefixFeed) run() {
	retry := time.NewTicker(failedFeedPause)
	defer retry.Stop()
	for f.startReading(); !f.UntilNow || !f.complete || len(f.reading) > 0; f.startReading() {
		select {
		case step := <-f.steps:
			if !step() {
				return
			}
		case <-retry.C:
			for name := range f.failed {
				if !f.UntilNow {
					f.owe(name)
				}
			}
		case <-f.ctx.Done():
			f.yield(ObjectEvent{}, f.ctx.Err())
			return
		}
	}
}

func (f *prefixFeed) hand(step func() bool) bool {
	select {
	case f.steps <- step:
		return true
	case <-f.ctx.Done():
		return false
	}
}

func (f *prefixFeed) list(prefix string) {
	request := underPrefix(http.MethodGet, prefix, "/positions")
	err := f.client.keepStreaming(f.ctx, 0, func() adminRequest { return request }, func(stream io.Reader) error {
		for lines, first := json.NewDecoder(stream), true; ; first = false {
			var line struct {
				failureLine
				Positions map[string]string
			}
			if err := lines.Decode(&line); err != nil {
				return streamCut(err)
			}
			whole := first
			if err := line.err(); err != nil || !f.hand(func() bool { f.note(line.Positions, whole); return true }) || f.UntilNow {
				return err
			}
		}
	})
	if err != nil {
		f.hand(func() bool { f.yield(ObjectEvent{}, err); return false })
	}
}

func (f *prefixFeed) note(positions map[string]string, whole bool) {
	if f.complete = true; whole {
		clear(f.listed)
		for name := range f.After {
			if positions[name] == "" {
				f.owe(name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		if f.listed[name] = positions[name]; positions[name] == "" {
			delete(f.listed, name)
		}
		f.owe(name)
	}
}

func (f *prefixFeed) owe(name string) {
	if !f.owed[name] && !f.reading[name] {
		f.queue = append(f.queue, name)
	}
	f.owed[name] = true
}

func (f *prefixFeed) startReading() {
	for len(f.queue) > 0 && len(f.reading) < concurrentFeeds {
		name := f.queue[0]
		f.queue = f.queue[1:]
		if delete(f.owed, name); f.After[name] == f.listed[name] {
			delete(f.failed, name)
			continue
		}
		f.reading[name] = true
		options := ChangesOptions{After: f.After[name], Tables: f.Tables, UntilNow: true, Passed: func(position string) {
			f.hand(func() bool { f.pass(name, position); return true })
		}}
		f.running.Go(func() { f.read(name, options) })
	}
}

func (f *prefixFeed) pass(name, position string) {
	if f.After[name] = position; position == "" {
		delete(f.After, name)
	}
	f.Passed(name, position)
}

func (f *prefixFeed) read(name string, options ChangesOptions) {
	var failure error
	deleted := false
	for e, err := range f.client.Object(name).Changes(f.ctx, options) {
		if failure = err; err != nil || !f.hand(func() bool { f.After[name] = e.Position; return f.yield(ObjectEvent{name, e}, nil) }) {
			break
		}
		deleted = e.Reset == causeDelete
	}
	f.hand(func() bool { return f.finish(name, deleted, failure) })
}

func (f *prefixFeed) finish(name string, deleted bool, err error) bool {
	if delete(f.reading, name); f.owed[name] {
		f.queue = append(f.queue, name)
	}
	last := f.failed[name]
	delete(f.failed, name)
	switch code := ErrorCode(err); {
	case code == CodeNotFound:
		// It was purged, which leaves nothing to tell of the deletion.
		goOn := deleted || f.After[name] == "" || f.yield(ObjectEvent{name, Event{Time: time.Now().UTC(), Reset: causeDelete}}, nil)
		if goOn {
			f.pass(name, "")
		}
		return goOn
	case err == nil && deleted:
		f.pass(name, "")
	case err == nil, f.ctx.Err() != nil, code == CodeBadRequest && f.listed[name] == "": // no longer recorded
	default:
		f.failed[name] = cmp.Or(code, err.Error())
		return last == f.failed[name] || f.yield(ObjectEvent{Object: name}, err)
	}
	return true
}
