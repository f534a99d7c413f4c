// Package muxtest runs the driver's server on loopback for tests, with a network
// that can fail.
package muxtest

import (
	"context"
	"log/slog"
	"net"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/call"
)

// CallerFunc makes a function a call.Caller.
type CallerFunc func(context.Context, *call.Request, call.Emit) (*call.Response, error)

// Call implements call.Caller.
func (f CallerFunc) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	return f(ctx, request, emit)
}

// Node is a running server. All nodes accept each other's batons.
type Node struct {
	*httptest.Server
	Mux *mux.Server

	muted  atomic.Bool
	writes atomic.Int64
	mu     sync.Mutex
	conns  []net.Conn
}

// Start serves plain HTTP until the test ends.
func Start(t testing.TB, options mux.Options) *Node {
	n := newNode(t, options)
	n.Start()
	return n
}

// StartTLS serves HTTPS, and offers HTTP/2, until the test ends.
func StartTLS(t testing.TB, options mux.Options) *Node {
	n := newNode(t, options)
	n.EnableHTTP2 = true
	n.StartTLS()
	return n
}

func newNode(t testing.TB, options mux.Options) *Node {
	options.Batons = baton.New([]byte("a secret for tests"))
	options.Log = slog.New(slog.DiscardHandler)
	n := &Node{Mux: mux.New(options)}
	n.Server = httptest.NewUnstartedServer(n.Mux)
	n.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	n.Listener = listener{n.Listener, n}
	t.Cleanup(func() {
		n.Kill()
		if err := n.Mux.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return n
}

// Cut breaks the node's connections. It takes new ones.
func (n *Node) Cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		c.Close()
	}
	n.conns = nil
}

// Kill breaks the node's connections, and refuses new ones.
func (n *Node) Kill() {
	n.Close()
	n.Cut()
}

// Mute loses all that the node sends from now on, as if it were frozen.
func (n *Node) Mute() { n.muted.Store(true) }

// Writes counts the node's writes to its sockets.
func (n *Node) Writes() int64 { return n.writes.Load() }

type listener struct {
	net.Listener
	node *Node
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	l.node.conns = append(l.node.conns, c)
	return conn{c, l.node}, nil
}

type conn struct {
	net.Conn
	node *Node
}

func (c conn) Write(data []byte) (int, error) {
	if c.node.writes.Add(1); c.node.muted.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
