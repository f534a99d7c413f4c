package client_test

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

// fault stands between a node and the engine, and runs the call if it likes.
type fault func(node *muxtest.Node, run func() (*call.Response, error)) (*call.Response, error)

type trap struct {
	sql   string
	fault fault
}

// cluster is three nodes in front of one engine.
type cluster struct {
	*client.Client
	t      testing.TB
	engine *enginetest.Caller
	nodes  []*muxtest.Node
	calls  [3]atomic.Int64
	owner  atomic.Int64
	trap   atomic.Pointer[trap]
}

func newCluster(t testing.TB, config client.Config) *cluster {
	c := &cluster{t: t, engine: enginetest.NewCallerWith(t, engine.Limits{})}
	for i := range c.calls {
		caller := muxtest.CallerFunc(func(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
			return c.serve(ctx, i, request, emit)
		})
		c.nodes = append(c.nodes, muxtest.Start(t, mux.Options{Caller: caller, Name: fmt.Sprint("n", i)}))
		config.URLs = append(config.URLs, c.nodes[i].URL)
	}
	c.Client = must(client.New(config))
	t.Cleanup(func() { c.Close() })
	return c
}

func (c *cluster) serve(ctx context.Context, node int, request *call.Request, emit call.Emit) (*call.Response, error) {
	c.calls[node].Add(1)
	run := func() (*call.Response, error) {
		response, err := c.engine.Call(ctx, request, emit)
		if err == nil {
			response.ServedBy, response.ByReplica = fmt.Sprint("n", c.owner.Load()), false
		}
		return response, err
	}
	if t := c.trap.Load(); t != nil && bytes.Contains(must(request.MarshalVT()), []byte(t.sql)) && c.trap.CompareAndSwap(t, nil) {
		return t.fault(c.nodes[node], run)
	}
	return run()
}

// once sets a fault for the next call that has some SQL.
func (c *cluster) once(sql string, f fault) {
	c.trap.Store(&trap{sql, f})
	c.t.Cleanup(func() {
		if c.trap.Load() != nil {
			c.t.Errorf("no call had %q", sql)
		}
	})
}

// withTable returns an object that has an empty table t(n).
func (c *cluster) withTable() *client.Object {
	o := c.Object("a")
	must(o.Exec(c.t.Context(), "CREATE TABLE t (n INTEGER UNIQUE)"))
	return o
}

func dieAfter(node *muxtest.Node, run func() (*call.Response, error)) (*call.Response, error) {
	defer node.Kill()
	return run()
}

func dieBefore(node *muxtest.Node, _ func() (*call.Response, error)) (*call.Response, error) {
	node.Kill()
	return nil, context.Canceled
}

func freezeAfter(node *muxtest.Node, run func() (*call.Response, error)) (*call.Response, error) {
	node.Mute()
	return run()
}

func doubtAfter(_ *muxtest.Node, run func() (*call.Response, error)) (*call.Response, error) {
	must(run())
	return nil, call.Fail(call.CodeOutcomeUnknown, "no quorum answered")
}

func refuse(*muxtest.Node, func() (*call.Response, error)) (*call.Response, error) {
	return nil, call.Fail(call.CodeUnavailable, "no owner yet")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func wantCode(t testing.TB, err error, code string) {
	t.Helper()
	if client.ErrorCode(err) != code || code == "" && err != nil {
		t.Fatalf("got the error %v, want the code %q", err, code)
	}
}

func wantRows(t testing.TB, o *client.Object, want string) {
	t.Helper()
	if got := fmt.Sprint(must(o.Exec(t.Context(), "SELECT n FROM t ORDER BY n")).Rows); got != want {
		t.Fatalf("the table has %s, want %s", got, want)
	}
}

const (
	endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n+1 FROM c) SELECT n, hex(zeroblob(100)) FROM c"
	// large is several of a cursor's windows.
	large     = endless + " LIMIT 10000"
	largeRows = 10000
)
