package history_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
)

func (w *world) bucketBytes() (total int64) {
	items, _, err := w.Bucket.List(w.t.Context(), bucket.Query{Limit: 1 << 20})
	w.check(err)
	for _, item := range items {
		total += item.Size
	}
	return total
}

func TestBucketLevelsOffUnderOverwrites(t *testing.T) {
	t.Parallel()
	const rounds, retained = 30, 3
	w := newWorld(t, 3)
	n := w.Nodes[0]
	n.Exec("a", table)
	var times []time.Time
	var sizes []int64
	for round := range rounds {
		times = append(times, instant())
		before := w.manifest("a").Lineage.Base()
		n.Exec("a", overwrite(1, 40_000))
		w.Eventually("it has rotated", func() bool { return w.manifest("a").Lineage.Base() != before })
		w.collect(times[max(round-retained, 0)])
		sizes = append(sizes, w.bucketBytes())
	}
	if early, late := slices.Max(sizes[:2*retained]), slices.Max(sizes[2*retained:]); late > early*5/4 {
		t.Fatalf("the bucket keeps growing: %v", sizes)
	}
	w.check(w.on(n).Restore(t.Context(), "a", times[rounds-1-retained]))
	w.wantSound()
}

func TestRunCollects(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, n := range w.Nodes {
		s := w.on(n)
		s.Retention, s.CollectInterval = 0, 5*time.Millisecond
		running.Go(func() { s.Run(ctx, background.NewFailures(s.Log, func() {})) })
	}
	w.Nodes[0].Exec("a", table)
	for range 5 {
		w.rotate(w.Nodes[0], "a", overwrite(1, 20_000))
		w.wantPlain(w.export(w.on(w.Nodes[1]), "a", now), "SELECT length(v) FROM t", "20000")
		w.wantSound()
	}
	w.check(w.on(w.Nodes[1]).Delete(ctx, "a", false))
	w.Eventually("the data is gone", func() bool { return len(w.Bucket.Keys("data/")) == 0 })
}

// pausing is a bucket whose first request of some kind waits for something else to happen.
type pausing struct {
	bucket.Bucket
	op, suffix string
	meanwhile  func()
	once       sync.Once
}

func (p *pausing) reach(op, key string) {
	if op == p.op && strings.HasSuffix(key, p.suffix) {
		p.once.Do(p.meanwhile)
	}
}

func (p *pausing) Get(ctx context.Context, key string) ([]byte, bucket.Revision, error) {
	p.reach(bucket.OpGet, key)
	return p.Bucket.Get(ctx, key)
}

func (p *pausing) Swap(ctx context.Context, key string, data []byte, at bucket.Revision) (bucket.Revision, error) {
	p.reach(bucket.OpSwap, key)
	return p.Bucket.Swap(ctx, key, data, at)
}

func (p *pausing) Delete(ctx context.Context, keys ...string) error {
	p.reach(bucket.OpDelete, "")
	return p.Bucket.Delete(ctx, keys...)
}

// pausedAt runs do on a bucket that pauses, and meanwhile on the test's goroutine.
func (w *world) pausedAt(op, suffix string, do func(*archive.Archive) error, meanwhile func()) error {
	w.t.Helper()
	paused, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- do(archive.New(&pausing{Bucket: w.Bucket, op: op, suffix: suffix, meanwhile: func() {
			close(paused)
			<-resume
		}}))
	}()
	select {
	case <-paused:
	case err := <-done:
		w.t.Fatalf("it ended before its pause: %v", err)
	}
	func() {
		defer close(resume)
		meanwhile()
	}()
	return <-done
}

func TestRestorePausedAcrossACollection(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	n := w.Nodes[0]
	for name, pause := range map[string][2]string{
		"reading":    {bucket.OpGet, ".chunk"},
		"publishing": {bucket.OpSwap, "manifests/publishing"},
	} {
		n.Exec(name, table)
		w.rotate(n, name, overwrite(1, 20_000))
		want, at := n.Query(name, "SELECT hex(v) FROM t"), instant()
		w.rotate(n, name, overwrite(1, 20_000))
		w.rotate(n, name, overwrite(1, 20_000))
		s := w.on(w.Nodes[1])
		w.check(w.pausedAt(pause[0], pause[1], func(a *archive.Archive) error {
			s.Archive = a
			return s.Restore(t.Context(), name, at)
		}, func() {
			if name == "reading" {
				w.rotate(n, name, overwrite(1, 20_000))
			}
			w.collect(time.Now())
			w.wantCode(w.on(n).Export(t.Context(), name, at, w.path()), call.CodeBadRequest, "outside the history")
		}))
		w.collect(time.Now())
		n.Want(name, "SELECT hex(v) FROM t", want)
	}
	w.wantSound()
}

func TestCollectionByAReplacedOwnerHarmsNothing_B1(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	for _, pause := range [][2]string{{bucket.OpGet, "ledgers/a"}, {bucket.OpSwap, "ledgers/a"}, {bucket.OpDelete, ""}} {
		w.Nodes[0].Exec("a", "CREATE TABLE IF NOT EXISTS t(id INTEGER PRIMARY KEY, v)")
		old := w.Owner("a")
		heir := w.Nodes[(slices.Index(w.Nodes, old)+1)%3]
		w.rotate(old, "a", overwrite(1, 20_000))
		s := w.on(old)
		s.Retention = 0
		var want string
		w.check(w.pausedAt(pause[0], pause[1], func(a *archive.Archive) error {
			s.Archive = a
			_, err := s.Collect(t.Context())
			return err
		}, func() {
			old.Crash()
			var at time.Time
			want, at = heir.Query("a", "SELECT hex(v) FROM t"), instant()
			w.rotate(heir, "a", overwrite(1, 20_000))
			w.check(w.on(heir).Restore(t.Context(), "a", at))
			w.rotate(heir, "a", overwrite(2, 20_000))
			heir.Exec("a", "DELETE FROM t WHERE id = 2")
		}))
		old.Start()
		w.wantPlain(w.export(w.on(old), "a", now), "SELECT hex(v) FROM t", want)
		w.wantSound()
	}
}
