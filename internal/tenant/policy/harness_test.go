package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
	"github.com/coveydb/covey/internal/sql/engine"
)

// world is some stores on one bucket, in a bubble whose time passes only when all wait.
type world struct {
	t      *testing.T
	bucket *buckettest.Memory

	mu       sync.Mutex
	members  []*member
	requests map[string]int
}

// member is a store, and the node and engine around it.
type member struct {
	*Store
	world *world
	name  string
	stop  func()
	// deaf loses the notices to it. cutOff also shows in who is reachable, and walledIn does so for the others alone.
	deaf, cutOff, walledIn atomic.Bool
	failures               atomic.Int64

	// The world's lock guards these.
	answerer   router.Answerer
	activities []engine.Activity
}

func inWorld(t *testing.T, nodes int, story func(t *testing.T, w *world, m []*member)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, bucket: buckettest.NewMemory(), requests: map[string]int{}}
		var members []*member
		for range nodes {
			members = append(members, w.join(must(w.load())))
		}
		pass(time.Second)
		w.count()
		story(t, w, members)
	})
}

// pass moves the bubble's time on.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) load() (*Store, error) {
	counted := bucket.Counted(w.bucket, func(_ context.Context, op, _ string, _ int, _ error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.requests[op]++
	})
	return Load(w.t.Context(), Options{Bucket: counted, Level: format.At(format.Newest), Limits: engine.DefaultLimits()})
}

// count returns the requests since it was last called.
func (w *world) count() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer clear(w.requests)
	return strings.Trim(fmt.Sprint(w.requests)[len("map"):], "[]")
}

func (w *world) join(s *Store) *member {
	m := &member{Store: s, world: w}
	w.mu.Lock()
	m.name = fmt.Sprintf("n%d", len(w.members)+1)
	w.members = append(w.members, m)
	w.mu.Unlock()
	s.Join(Node{Cluster: m, Engine: m, Failures: background.NewFailures(slog.New(slog.DiscardHandler), func() { m.failures.Add(1) })})
	ctx, stop := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	m.stop = func() { stop(); running.Wait() }
	w.t.Cleanup(m.stop)
	return m
}

// leave ends a member's registration.
func (m *member) leave() {
	m.stop()
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.world.members = slices.DeleteFunc(m.world.members, func(other *member) bool { return other == m })
}

func (m *member) ID() protocol.NodeID { return protocol.NodeID(m.name) }

func (m *member) Nodes() (nodes []node.NodeStatus) {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	for _, other := range m.world.members {
		nodes = append(nodes, node.NodeStatus{
			Node:      placement.Node{ID: other.ID(), Name: other.name},
			Reachable: other == m || !m.cutOff.Load() && !other.cutOff.Load() && !other.walledIn.Load(),
			Unheard:   other != m && m.walledIn.Load(),
		})
	}
	return nodes
}

func (m *member) Answer(_ string, answerer router.Answerer) {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.answerer = answerer
}

func (m *member) Ask(ctx context.Context, to protocol.NodeID, _ string, question, _ any) error {
	var answerer router.Answerer
	m.world.mu.Lock()
	for _, other := range m.world.members {
		if other.ID() == to && !other.deaf.Load() {
			answerer = other.answerer
		}
	}
	m.world.mu.Unlock()
	if answerer == nil {
		return errors.New("lost")
	}
	_, err := answerer(ctx, must(json.Marshal(question)))
	return err
}

func (m *member) Activities(object string) []engine.Activity {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.activities), func(a engine.Activity) bool { return object != "" && a.Object != object })
}

func (m *member) Cancel(id uint64) bool {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.activities = slices.DeleteFunc(m.activities, func(a engine.Activity) bool { return a.ID == id })
	return true
}

func (m *member) begin(activities ...engine.Activity) {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	m.activities = append(m.activities, activities...)
}

// try changes an object, or a prefix if the name ends in "*".
func (m *member) try(name, body string) ([]string, error) {
	var change Change
	if err := json.Unmarshal([]byte(body), &change); err != nil {
		panic(err)
	}
	if prefix, ok := strings.CutSuffix(name, "*"); ok {
		return m.SetPrefix(m.world.t.Context(), prefix, change)
	}
	return m.Set(m.world.t.Context(), name, change)
}

func (m *member) set(name, body string) (pending []string) {
	m.world.t.Helper()
	pending, err := m.try(name, body)
	if err != nil {
		m.world.t.Fatalf("set %s %s: %v", name, body, err)
	}
	return pending
}

func (w *world) want(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) wantBlock(object, want string, members ...*member) {
	w.t.Helper()
	for _, m := range members {
		w.want(object+" on "+m.name, m.Settings(object).Block, want)
	}
}

func (w *world) wantFailure(err error, code, part string) {
	w.t.Helper()
	if !call.HasCode(err, code) || !strings.Contains(err.Error(), part) {
		w.t.Errorf("got %v, want %s with %q", err, code, part)
	}
}

// overwrite changes a key behind the stores' backs, and returns what it held.
func (w *world) overwrite(key string, change func(old []byte) []byte) []byte {
	old, revision, _ := w.bucket.Get(w.t.Context(), key)
	must(w.bucket.Swap(w.t.Context(), key, change(slices.Clone(old)), revision))
	return old
}
