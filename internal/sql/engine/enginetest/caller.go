package enginetest

import (
	"context"
	"sync"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// NodeName is the id and the name of the node that a Caller stands for.
const NodeName = "test"

// Caller is a call.Caller with one node, which creates each object on its first call.
type Caller struct {
	engine *engine.Engine

	mu      sync.Mutex
	objects map[string]object
}

type object struct {
	host *Host
	db   *engine.DB
}

// NewCaller returns a Caller with the default limits, which closes with the test.
func NewCaller(t testing.TB) call.Caller { return NewCallerWith(t, engine.Limits{}) }

// NewCallerWith is NewCaller with limits, of which zero fields take their defaults.
func NewCallerWith(t testing.TB, limits engine.Limits) *Caller {
	return NewCallerOf(t, engine.Options{Limits: limits})
}

// NewCallerOf is NewCaller with any options but the node and its directory.
func NewCallerOf(t testing.TB, options engine.Options) *Caller {
	options.Node, options.TempDir = NodeName, t.TempDir()
	e := engine.New(options)
	t.Cleanup(e.Close)
	return &Caller{engine: e, objects: map[string]object{}}
}

// Call implements call.Caller.
func (c *Caller) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	name, err := call.ObjectName(request.GetObject())
	if err != nil {
		return nil, err
	}
	for {
		o := c.object(name)
		response, err := o.db.Call(ctx, request, emit)
		switch {
		case err == nil:
			response.ServedBy = NodeName
			return response, nil
		case !engine.IsRerouted(err):
			return nil, err
		case c.object(name) == o:
			return nil, call.Fail(call.CodeUnavailable, "object %s has no owner", name)
		}
	}
}

func (c *Caller) object(name string) object {
	c.mu.Lock()
	defer c.mu.Unlock()
	o, ok := c.objects[name]
	if !ok {
		o.host = NewHost()
		o.db = c.engine.Open(name, o.host)
		c.objects[name] = o
	}
	return o
}

// Host returns an object's present host.
func (c *Caller) Host(name string) *Host { return c.object(name).host }

// Stats returns the engine's figures.
func (c *Caller) Stats() engine.Stats { return c.engine.Stats() }

// TakeOver gives an object a new owner. Its sessions expire, and its held
// commits survive with an unknown outcome.
func (c *Caller) TakeOver(name string) {
	c.object(name)
	c.mu.Lock()
	old := c.objects[name]
	old.host.End()
	host := old.host.Successor()
	c.objects[name] = object{host, c.engine.Open(name, host)}
	c.mu.Unlock()
	old.db.Close()
}
