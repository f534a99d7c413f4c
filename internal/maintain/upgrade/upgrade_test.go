package upgrade_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/upgrade"
)

const patience = 10 * time.Second

var (
	older = placement.Node{ID: "older"}
	newer = placement.Node{ID: "newer", Format: format.Newest}
	held  = placement.Node{ID: "held", Format: format.Newest, FormatHold: format.First}
)

// world is etcd and the bucket, as one Keeper sees them.
type world struct {
	t     *testing.T
	own   *format.Current
	ended chan error

	mu           sync.Mutex
	nodes        []placement.Node
	etcd, bucket format.Level
	bucketDown   bool
}

func start(t *testing.T, level format.Level, nodes ...placement.Node) *world {
	w := &world{t: t, own: format.At(level), ended: make(chan error, 1), nodes: nodes, etcd: level, bucket: level}
	k := &upgrade.Keeper{Level: w.own, Placement: w, Record: w.record, Patience: patience, Log: slog.New(slog.DiscardHandler)}
	k.Failures = background.NewFailures(k.Log, func() {})
	go func() { w.ended <- k.Run(t.Context()) }()
	return w
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) Nodes() (nodes []placement.Node) {
	w.with(func() { nodes = slices.Clone(w.nodes) })
	return nodes
}

func (w *world) Level() (level format.Level) {
	w.with(func() { level = w.etcd })
	return level
}

func (w *world) Adopt(ctx context.Context) error { return w.RaiseLevel(ctx, w.own.Level()) }

func (w *world) RaiseLevel(_ context.Context, to format.Level) error {
	w.with(func() { w.etcd = to })
	return nil
}

func (w *world) Expel(_ context.Context, node placement.Node) error {
	w.with(func() { w.nodes = slices.DeleteFunc(w.nodes, func(n placement.Node) bool { return n.ID == node.ID }) })
	return nil
}

func (w *world) record(_ context.Context, level format.Level) (err error) {
	w.with(func() {
		if err = errors.New("the bucket is down"); !w.bucketDown {
			w.bucket, err = level, nil
		}
	})
	return err
}

// wantAfter lets virtual time pass, and checks the level in etcd, in the bucket and on the node.
func (w *world) wantAfter(d time.Duration, want ...format.Level) {
	w.t.Helper()
	<-time.After(d)
	synctest.Wait()
	w.with(func() {
		if got := []format.Level{w.etcd, w.bucket, w.own.Level()}; !slices.Equal(got, want) {
			w.t.Errorf("the levels are %v, want %v", got, want)
		}
	})
}

func TestTheLevelWaitsForEveryLiveNode(t *testing.T) {
	for _, blocker := range []placement.Node{older, held} {
		synctest.Test(t, func(t *testing.T) {
			w := start(t, 1, newer, blocker)
			w.wantAfter(time.Hour, 1, 1, 1)
			for range 3 { // it only restarts
				w.with(func() { w.nodes = []placement.Node{newer} })
				w.wantAfter(patience-time.Second, 1, 1, 1)
				w.with(func() { w.nodes = []placement.Node{newer, blocker} })
				w.wantAfter(time.Second, 1, 1, 1)
			}
			w.with(func() { w.nodes = []placement.Node{newer} })
			w.wantAfter(patience+2*time.Second, 2, 2, 2)
		})
	}
}

func TestNoNodeUsesALevelThatTheBucketLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, 1, newer)
		w.with(func() { w.bucketDown = true })
		w.wantAfter(time.Minute, 2, 1, 1)
		w.with(func() { w.bucketDown = false })
		w.wantAfter(time.Second, 2, 2, 2)
	})
}

func TestAnOlderNodeThatSlipsIntoAnEtcdThatLostTheLevelIsShutOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, 2, newer, held)
		w.with(func() { w.etcd, w.nodes = 1, append(w.nodes, older) })
		w.wantAfter(2*time.Second, 2, 2, 2)
		if nodes := w.Nodes(); !slices.Equal(nodes, []placement.Node{newer, held}) {
			t.Errorf("the nodes are %v", nodes)
		}
	})
}

func TestANodeThatIsLeftBehindStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t, format.Newest, newer)
		w.with(func() { w.etcd = format.Newest + 1 })
		if err := <-w.ended; err == nil || !strings.Contains(err.Error(), "upgrade it") {
			t.Errorf("it ended with %v", err)
		}
		w.wantAfter(0, format.Newest+1, format.Newest, format.Newest)
	})
}
