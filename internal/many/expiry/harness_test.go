package expiry

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

// world is a cluster on a fake clock, whose objects are always sealed. Its oldest node is the responsible one.
type world struct {
	t        *testing.T
	stored   *buckettest.Memory
	bucket   bucket.Bucket
	archive  *archive.Archive
	requests atomic.Int64
	// protected has the names of the objects that have that setting.
	protected sync.Map

	mu      sync.Mutex
	live    []*member
	started int
}

type member struct {
	history.Cluster
	*world
	id      protocol.NodeID
	history *history.Service
	service *Service
	stop    context.CancelFunc
}

func inWorld(t *testing.T, nodes int, test func(w *world, m []*member)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, stored: buckettest.NewMemory()}
		w.bucket = bucket.Counted(w.stored, func(context.Context, string, string, int, error) { w.requests.Add(1) })
		w.archive = archive.NewAt(w.bucket, format.At(format.Newest))
		var members []*member
		for range nodes {
			members = append(members, w.start())
		}
		pass(time.Second)
		test(w, members)
	})
}

// pass moves the fake clock on.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) start() *member {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started++
	ctx, stop := context.WithCancel(w.t.Context())
	m, log := &member{world: w, id: protocol.NodeID(fmt.Sprint("n", w.started)), stop: stop}, slog.New(slog.DiscardHandler)
	m.history = history.New(history.Options{Cluster: m, Archive: w.archive, Retention: time.Hour, TempDir: w.t.TempDir(), Log: log})
	m.service = New(Options{Cluster: m, Bucket: w.bucket, Level: format.At(format.Newest), History: m.history, Policy: w, Log: log})
	w.live = append(w.live, m)
	go m.service.Run(ctx)
	return m
}

func (m *member) die() {
	m.stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.live = slices.DeleteFunc(m.live, func(other *member) bool { return other == m })
}

func (m *member) lifetime(name string, ttl time.Duration) history.Lifetime {
	lifetime, err := m.service.Lifetime(name, ttl)
	m.check(err)
	return lifetime
}

func (m *member) create(name string, ttl time.Duration) {
	var origin history.Origin
	if ttl > 0 {
		origin.Lifetime = m.lifetime(name, ttl)
	}
	_, err := m.history.Create(m.t.Context(), name, origin)
	m.check(err)
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) want(objects string, markers int) {
	w.t.Helper()
	names, _, err := w.archive.Names(w.t.Context(), "", "", 0)
	w.check(err)
	if got, keys := strings.Join(names, " "), w.stored.Keys(markerPrefix); got != objects || len(keys) != markers {
		w.t.Fatalf("there are the objects %.200q and %d markers, want %q and %d", got, len(keys), objects, markers)
	}
}

func (w *world) wantQuiet(d time.Duration) {
	w.t.Helper()
	before := w.requests.Load()
	if pass(d); w.requests.Load() != before {
		w.t.Fatalf("%d requests in %v", w.requests.Load()-before, d)
	}
}

func (m *member) ID() protocol.NodeID { return m.id }

func (m *member) Responsible(string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.live) > 0 && m.live[0] == m
}

func (m *member) WhileSealed(ctx context.Context, name string, change func(*archive.Manifest) error) error {
	sealed, err := m.archive.Manifest(ctx, name)
	if err != nil {
		return err
	}
	return change(sealed)
}

func (m *member) Discard(context.Context, string, protocol.Epoch) {}

func (w *world) Archive() *archive.Archive { return w.archive }

func (w *world) Failures() *background.Failures { return failures }

var failures = background.NewFailures(slog.New(slog.DiscardHandler), func() {})

func (w *world) Nodes() (nodes []node.NodeStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.live {
		nodes = append(nodes, node.NodeStatus{Node: placement.Node{ID: m.id}, Reachable: true})
	}
	return nodes
}

func (w *world) Settings(name string) client.Settings {
	value, _ := w.protected.Load(name)
	return client.Settings{Protected: value == true}
}

func (w *world) FreshSettings(_ context.Context, name string) (client.Settings, error) {
	return w.Settings(name), nil
}

func (w *world) Drop(_ context.Context, name string) error {
	w.protected.Delete(name)
	return nil
}
