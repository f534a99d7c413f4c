package pack

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// A pack is full at fullBytes, to which each entry counts indexBytes beside its WAL.
	fullBytes, indexBytes = 4 << 20, 1 << 10
	parallelPacks         = 4

	firstRetryDelay, lastRetryDelay = 50 * time.Millisecond, 2 * time.Second
	// minPatience is the least that the write of a pack may take before another is tried in its stead.
	minPatience = 5 * time.Second
	never       = time.Duration(math.MaxInt64 / 2)
)

// Writer writes one node's packs (P1), deletes them (P6), and watches its notice (P5).
type Writer struct {
	store    *Store
	node     protocol.NodeID
	failures *background.Failures
	// noticed is called, in a task, after the notice has changed.
	noticed func()
	// run tells this process's keys from all others. number belongs to Run.
	run, number uint64

	sooner, tidy, look chan struct{}
	notices            atomic.Uint64
	// lastPut is how long the last write of a pack took, or was waited for.
	lastPut atomic.Int64

	mu sync.Mutex
	// due has the feeds that the next pack asks, at dueAt.
	due   []*Feed
	dueAt time.Duration
	// needless has the packs to delete, until that has been tried.
	needless []string
}

// NewWriter returns a node's writer, which does nothing until Run. run is random.
func (s *Store) NewWriter(node protocol.NodeID, run uint64, failures *background.Failures, noticed func()) *Writer {
	return &Writer{
		store: s, node: node, run: run, failures: failures, noticed: noticed, dueAt: never,
		sooner: make(chan struct{}, 1), tidy: make(chan struct{}, 1), look: make(chan struct{}, 1),
	}
}

func wake(task chan struct{}) {
	select {
	case task <- struct{}{}:
	default:
	}
}

// Run writes packs until ctx ends. Deletions and the notice have a task each, so that neither delays one.
func (w *Writer) Run(ctx context.Context) {
	c := w.store.clock
	ctx = bucket.For(ctx, bucket.Packing)
	c.Go(func() { w.deleteNeedless(ctx) })
	c.Go(func() { w.watchNotice(ctx) })
	for delay := time.Duration(0); ; {
		feeds := w.awaitDue(ctx)
		if ctx.Err() != nil {
			return
		}
		failed := w.write(ctx, feeds)
		if len(failed) == 0 {
			delay = 0
			continue
		}
		// With no further write, nothing else would ask for these again.
		for _, f := range failed {
			f.Due(c.Now())
		}
		delay = min(max(2*delay, firstRetryDelay), lastRetryDelay)
		clock.Sleep(ctx, c, delay)
	}
}

func (w *Writer) awaitDue(ctx context.Context) []*Feed {
	for c := w.store.clock; ctx.Err() == nil; {
		switch feeds, at := w.takeDue(c.Now()); {
		case feeds != nil:
			return feeds
		case at == never:
			_ = c.Wait(ctx, w.sooner)
		default:
			c.WaitFor(ctx, at-c.Now(), w.sooner)
		}
	}
	return nil
}

func (w *Writer) takeDue(now time.Duration) (feeds []*Feed, next time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now >= w.dueAt {
		feeds, w.due, w.dueAt = w.due, nil, never
	}
	for _, f := range feeds {
		f.due = false
	}
	return feeds, w.dueAt
}

// load is a draft, with the feed of each entry.
type load struct {
	draft
	feeds []*Feed
	bytes int
}

// write packs what the feeds have, and returns those that must be asked again.
func (w *Writer) write(ctx context.Context, feeds []*Feed) (failed []*Feed) {
	c, slots := w.store.clock, clock.NewSlots(parallelPacks)
	var mu sync.Mutex
	fail := func(feeds ...*Feed) (failing bool) {
		mu.Lock()
		defer mu.Unlock()
		failed = append(failed, feeds...)
		return len(failed) > 0
	}
	var unread []*Feed
	for len(feeds) > 0 {
		// After a failure the rest wait for the retry, so that an outage costs little.
		if _ = c.Wait(context.Background(), slots); fail() {
			fail(feeds...)
			slots.Free()
			break
		}
		l := new(load)
		for ; len(feeds) > 0 && l.bytes < fullBytes; feeds = feeds[1:] {
			if !l.take(ctx, feeds[0]) {
				unread = append(unread, feeds[0])
			}
		}
		w.number++
		key := packKey(w.node, w.run, w.number)
		c.Go(func() {
			defer slots.Free()
			if !w.put(ctx, key, l) {
				fail(l.feeds...)
			}
		})
	}
	for range parallelPacks {
		_ = c.Wait(context.Background(), slots)
	}
	return append(failed, unread...)
}

// take adds what a feed has, and reports whether that could be read.
func (l *load) take(ctx context.Context, f *Feed) bool {
	e, data, err := f.source.Unpacked(ctx)
	if err == nil && len(data) > 0 {
		l.add(entry{Object: f.object, PackEntry: e}, blob.Encode(data))
		l.feeds, l.bytes = append(l.feeds, f), l.bytes+len(data)+indexBytes
	}
	return err == nil
}

// put never repeats a key. A pack that lands although its write failed is left to collection.
func (w *Writer) put(ctx context.Context, key string, l *load) (landed bool) {
	if len(l.entries) == 0 {
		return true
	}
	wake(w.look)
	if err := w.upload(ctx, key, l.encode()); err != nil {
		return false
	}
	p := &ownPack{key: key, uncovered: len(l.entries)}
	for i, f := range l.feeds {
		f.landedIn(p, l.entries[i].Lineage.Length)
		f.source.Packed(l.entries[i].PackEntry)
	}
	return true
}

// upload gives up on a write that hangs, since every object's bound on loss waits behind it.
// Its patience grows with a bucket that is only slow.
func (w *Writer) upload(ctx context.Context, key string, data []byte) error {
	c, patience := w.store.clock, max(minPatience, 2*time.Duration(w.lastPut.Load()))
	began := c.Now()
	impatient, cancel := c.WithTimeout(ctx, patience)
	defer cancel()
	err := w.store.bucket.Put(impatient, key, data)
	if err != nil && impatient.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("the bucket has not answered in %v", patience)
	}
	w.lastPut.Store(int64(c.Now() - began))
	w.failures.Note("write a pack", "", err)
	return err
}

func (w *Writer) watchNotice(ctx context.Context) {
	for last := bucket.Revision(""); w.store.clock.Wait(ctx, w.look) == nil; {
		revision, err := w.store.notice(ctx, w.node)
		w.failures.Note("read this node's notice", "", err)
		switch {
		case err != nil:
			// No further pack may come to ask again.
			clock.Sleep(ctx, w.store.clock, lastRetryDelay)
			wake(w.look)
		case revision != last:
			last = revision
			w.notices.Add(1)
			w.noticed()
		}
	}
}

// Notices counts the changes of the node's notice. It rises before noticed is called.
func (w *Writer) Notices() uint64 { return w.notices.Load() }

// deleteNeedless leaves to collection what it cannot delete.
func (w *Writer) deleteNeedless(ctx context.Context) {
	for w.store.clock.Wait(ctx, w.tidy) == nil {
		w.mu.Lock()
		keys := w.needless
		w.mu.Unlock()
		if len(keys) > 0 {
			w.failures.Note("delete a pack", "", w.store.bucket.Delete(ctx, keys...))
		}
		w.mu.Lock()
		w.needless = w.needless[len(keys):]
		w.mu.Unlock()
	}
}

// AwaitTidy waits until the packs that have become needless are deleted, or ctx ends.
func (w *Writer) AwaitTidy(ctx context.Context) {
	const poll = 5 * time.Millisecond
	untidy := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.needless) > 0
	}
	for untidy() && clock.Sleep(ctx, w.store.clock, poll) {
	}
}
