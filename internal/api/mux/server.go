// Package mux serves the Go driver: many calls at once, on any objects, over one
// upgraded connection. Package wire has the format, and link the client's end.
package mux

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Path is the route to give the Server, for GET.
const Path = wire.Path

const (
	defaultMaxRequestBytes = 32 << 20
	maxConnections         = 8192
	// writeTimeout drops a client that has stopped reading its socket.
	writeTimeout = 30 * time.Second
	// drainQuiet is how long a client that does not hang up may make no call
	// before a draining node hangs up on it.
	drainQuiet = 2 * time.Second
)

// Options configure a Server.
type Options struct {
	Caller call.Caller
	// Name is the node's name, as in Response.ServedBy. Without it, drivers
	// cannot send a call straight to its object's owner.
	Name string
	// Auth is nil if no token is asked for.
	Auth   *auth.Verifier
	Batons *baton.Sealer
	// Memory is charged for requests and answers. Nil is no limit.
	Memory *share.Pool
	// MaxRequestBytes bounds one call.
	MaxRequestBytes int64
	Log             *slog.Logger
}

// Server is an http.Handler that takes the driver's upgrade.
type Server struct {
	options Options
	workers workers
	serving sync.WaitGroup

	mu       sync.Mutex
	conns    map[*conn]struct{}
	draining bool
}

// New returns a Server.
func New(options Options) *Server {
	if options.MaxRequestBytes <= 0 {
		options.MaxRequestBytes = defaultMaxRequestBytes
	}
	if options.Log == nil {
		options.Log = slog.Default()
	}
	return &Server{options: options, conns: map[*conn]struct{}{}}
}

// ServeHTTP serves a connection until it ends.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	grant, err := s.admit(r)
	if err != nil {
		httpx.WriteError(w, err)
		return
	}
	socket, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		httpx.WriteError(w, call.Fail(call.CodeBadRequest, "%s needs HTTP/1.1: %v", Path, err))
		return
	}
	defer socket.Close()
	if s.upgrade(socket) != nil {
		return
	}
	c := newConn(s, socket, grant)
	if !s.add(c) {
		// The drain began during the upgrade. The client may have sent a call
		// already, which is served like any other that crosses the notice.
		go c.drain()
	} else {
		defer s.remove(c)
	}
	c.serve(afterBuffered(buffered.Reader, socket))
}

func (s *Server) admit(r *http.Request) (auth.Grant, error) {
	grant, err := s.options.Auth.Verify(auth.Bearer(r))
	if err != nil {
		return grant, err
	}
	if err := checkUpgrade(r); err != nil {
		return grant, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.draining:
		return grant, call.Fail(call.CodeUnavailable, "this node is shutting down")
	case len(s.conns) >= maxConnections:
		return grant, call.Fail(call.CodeUnavailable, "this node has its limit of %d driver connections", maxConnections)
	}
	return grant, nil
}

func checkUpgrade(r *http.Request) error {
	family, _, _ := strings.Cut(wire.Protocol, "/")
	switch asked := r.Header.Get("Upgrade"); {
	case r.Method != http.MethodGet:
		return call.Fail(call.CodeBadRequest, "%s takes a GET, not %.20q", Path, r.Method)
	case asked == wire.Protocol:
		return nil
	case asked == "":
		return httpx.UpgradeDropped(wire.Protocol)
	case strings.HasPrefix(asked, family+"/"):
		return call.Fail(call.CodeBadRequest, "this node takes Upgrade: %s, not %.40q; a newer driver needs a newer node", wire.Protocol, asked)
	default:
		return call.Fail(call.CodeBadRequest, "this node takes Upgrade: %s, not %.40q; a proxy must pass that header on unchanged", wire.Protocol, asked)
	}
}

func (s *Server) upgrade(socket net.Conn) error {
	if err := socket.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	_, err := fmt.Fprintf(deadlineWriter{socket, new(atomic.Int64)},
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s: %s\r\n%s: %d\r\n\r\n",
		wire.Protocol, wire.NodeHeader, url.QueryEscape(s.options.Name), wire.MaxRequestHeader, s.options.MaxRequestBytes)
	return err
}

// afterBuffered reads what net/http has read ahead, and then the socket itself.
func afterBuffered(buffered *bufio.Reader, socket net.Conn) io.Reader {
	ahead, _ := buffered.Peek(buffered.Buffered())
	return io.MultiReader(bytes.NewReader(ahead), socket)
}

func (s *Server) add(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return false
	}
	s.conns[c] = struct{}{}
	s.serving.Add(1)
	return true
}

func (s *Server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.serving.Done()
}

// Shutdown tells every client to go to another node, and waits while their calls
// and transactions finish, so the Caller must keep working until it returns.
// When ctx ends first, it interrupts what is left and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.workers.stop()
	s.each(func(c *conn) { go c.drain() })
	done := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		s.each(func(c *conn) { go c.abort() })
		return ctx.Err()
	}
}

// each stops new connections, and visits those that there are.
func (s *Server) each(visit func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	for c := range s.conns {
		visit(c)
	}
}

// deadlineWriter asks for progress, not for speed: each part has its own deadline.
type deadlineWriter struct {
	socket net.Conn
	// since is when the part that is being written began, or zero.
	since *atomic.Int64
}

func (w deadlineWriter) Write(data []byte) (written int, err error) {
	const partBytes = 256 << 10
	defer w.since.Store(0)
	for written < len(data) && err == nil {
		now := time.Now()
		w.since.Store(now.UnixNano())
		if err = w.socket.SetWriteDeadline(now.Add(writeTimeout)); err == nil {
			var n int
			n, err = w.socket.Write(data[written:min(written+partBytes, len(data))])
			written += n
		}
	}
	return written, err
}
