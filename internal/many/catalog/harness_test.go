package catalog

import (
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// world is a cluster whose first node is the one that is asked.
type world struct {
	*nodetest.Cluster
	t        testing.TB
	n1       *nodetest.Node
	catalogs []*Catalog
	policy   *policy.Store
	history  *history.Service
}

// patient has a query see all that came before it, however slow the machine.
func patient(t *timing) { t.brief, t.patience, t.ask = time.Minute, time.Minute, time.Minute }

func newWorld(t testing.TB, nodes int, tweak func(*timing)) *world {
	w := &world{Cluster: nodetest.New(t, nodes, nil), t: t}
	w.n1 = w.Nodes[0]
	var err error
	w.policy, err = policy.Load(t.Context(), policy.Options{Bucket: buckettest.NewMemory(), Level: format.At(format.Newest), Limits: engine.DefaultLimits()})
	w.check(err)
	w.history = history.New(history.Options{
		Cluster: w.n1.Node, Archive: w.n1.Archive(), Registry: w.n1.Placement, Retention: time.Hour, TempDir: t.TempDir(), Log: slog.New(slog.DiscardHandler),
	})
	timing := usualTiming
	tweak(&timing)
	for _, n := range w.Nodes {
		c := newCatalog(n.Node, w.policy, timing)
		t.Cleanup(c.Close)
		w.catalogs = append(w.catalogs, c)
	}
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) try(sql string) (string, error) {
	rows, err := w.catalogs[0].Query(w.t.Context(), &call.Statement{Sql: []byte(sql)})
	if err != nil {
		return "", err
	}
	return nodetest.Text(&call.Response{Results: []*call.Result{{Rows: rows}}}), nil
}

func (w *world) query(sql string) string {
	w.t.Helper()
	got, err := w.try(sql)
	w.check(err)
	return got
}

func (w *world) want(sql, want string) {
	w.t.Helper()
	if got := w.query(sql); got != want {
		w.t.Fatalf("%s gave %q, want %q", sql, got, want)
	}
}

func (w *world) await(sql, want string) {
	w.t.Helper()
	w.Eventually(sql+" gives "+want, func() bool { return w.query(sql) == want })
}

func (w *world) wantFailure(sql, code, cause string) {
	w.t.Helper()
	if got, err := w.try(sql); !call.HasCode(err, code) || !strings.Contains(err.Error(), cause) {
		w.t.Fatalf("%s gave %q and %v, want %s with %q", sql, got, err, code, cause)
	}
}

func (w *world) change(text string) (change policy.Change) {
	w.check(json.Unmarshal([]byte(text), &change))
	return change
}

// requests counts those for manifests from now on, by their op.
func (w *world) requests() func(op string) int {
	var mu sync.Mutex
	counts := map[string]int{}
	w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if strings.HasPrefix(key, "manifests/") {
			counts[op]++
		}
		return buckettest.Healthy
	})
	return func(op string) int {
		mu.Lock()
		defer mu.Unlock()
		return counts[op]
	}
}
