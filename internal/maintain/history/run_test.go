package history_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node/nodetest"
)

// inCharge is a node that does every chore.
type inCharge struct{ history.Cluster }

func (inCharge) Responsible(string) bool { return true }

// run collects on a node as a server does, with no retention, and returns once the run has its marker.
func (w *world) run(n *nodetest.Node, interval time.Duration) (s *history.Service, stop func()) {
	s = w.on(n)
	s.Cluster, s.Archive, s.Registry, s.Retention, s.CollectInterval = inCharge{n.Node}, n.Archive(), n.Placement, 0, interval
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx, background.NewFailures(s.Log, func() {})) })
	stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(stop)
	w.Eventually("the run has a marker", func() bool { return len(w.Bucket.Keys("collector/run-"+string(n.ID()))) == 1 })
	return s, stop
}

func TestChangesOutliveTheirNode(t *testing.T) {
	t.Parallel()
	for _, clean := range []bool{true, false} {
		w := newWorld(t, 3)
		leaver := w.Nodes[1]
		_, pause := w.run(w.Nodes[0], 5*time.Millisecond)
		s, stop := w.run(leaver, time.Hour)
		w.Eventually("the first full listing is done", func() bool { return len(w.Bucket.Keys("collector/listed-")) == 1 })
		// A collection that overlaps a clean stop may take it for a crash.
		pause()
		var listed atomic.Bool
		w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
			listed.CompareAndSwap(false, op == bucket.OpList && key == "data/")
			return buckettest.Healthy
		})

		path := w.path()
		w.plain(path, table)
		w.check(s.Import(t.Context(), "a", path, false))
		w.check(s.Delete(t.Context(), "a", false))
		if len(w.Bucket.Keys("data/a/")) == 0 {
			t.Fatal("there is nothing to collect")
		}
		if stop(); clean {
			s.Close()
			leaver.Stop()
		} else {
			leaver.Crash()
		}
		w.run(w.Nodes[0], 5*time.Millisecond)
		w.Eventually("the data, the notes and the marker are gone", func() bool {
			return len(slices.Concat(w.Bucket.Keys("data/"), w.Bucket.Keys("due/"))) == 0 && len(w.Bucket.Keys("collector/run-")) == 1
		})
		if listed.Load() == clean {
			t.Fatalf("the stop was clean: %t; there was a full listing: %t", clean, listed.Load())
		}
		w.wantSound()
	}
}

func TestCloseGivesUpOnABucketThatHangs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s, stop := w.run(w.Nodes[0], time.Hour)
	w.Nodes[0].Exec("a", table)
	stop()
	w.Bucket.SetFault(buckettest.Freeze)
	defer w.Bucket.SetFault(buckettest.Healthy)
	began := time.Now()
	if s.Close(); time.Since(began) > 5*time.Second {
		t.Fatalf("it took %s", time.Since(began))
	}
	if markers := w.Bucket.Keys("collector/run-"); len(markers) != 1 {
		t.Fatalf("the markers are %v, want the run's to stay", markers)
	}
}

func TestVerifyAndPurgeBesideNotes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s, stop := w.run(w.Nodes[0], time.Hour)
	w.Nodes[0].Exec("a", table)
	w.rotate(w.Nodes[0], "a", overwrite(1, 20_000))
	stop()
	s.Close()
	if report := w.verify(); report.Objects != 1 || len(report.Problems) > 0 || len(w.Bucket.Keys("due/")) != 1 {
		t.Fatalf("verified %+v, beside the notes %v", report, w.Bucket.Keys("due/"))
	}
	w.check(s.Delete(t.Context(), "a", true))
	if left := w.Bucket.Keys("data/"); len(left) > 0 {
		t.Fatalf("the purge left %v", left)
	}
	w.run(w.Nodes[0], 5*time.Millisecond)
	w.Eventually("no note names the purged object", func() bool { return len(w.Bucket.Keys("due/")) == 0 })
	w.wantSound()
}
