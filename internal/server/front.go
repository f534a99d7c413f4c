package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
)

const (
	headerTimeout    = 10 * time.Second
	idleTimeout      = 11 * time.Minute // Longer than any proxy's, or requests would race with the close.
	bodyStallTimeout = 30 * time.Second
	maxHeaderBytes   = 64 << 10
	// lingerTime lets busy clients meet "Connection: close" before idle connections are cut.
	lingerTime = 250 * time.Millisecond

	// So many connections past the limit are kept so long, to be told of it.
	maxSurplusConnections = 256
	surplusLifetime       = 5 * time.Second
)

// faces are the handlers of a started node.
type faces struct {
	http.Handler
	// shutdowns end the connections that have left HTTP behind.
	shutdowns []func(context.Context) error
}

// front is the clients' port. It is open from before the node starts.
type front struct {
	server   *http.Server
	listener *limitListener
	failed   chan error
	faces    atomic.Pointer[faces]
	leaving  atomic.Bool
	// awaited is what the start is waiting for, if it has said.
	awaited atomic.Value
}

type surplusKey struct{}

func openFront(listener net.Listener, maxConnections int, config *tls.Config, log *slog.Logger) *front {
	f := &front{listener: &limitListener{Listener: listener, limit: int64(maxConnections)}, failed: make(chan error, 1)}
	f.server = &http.Server{
		Handler:           f,
		TLSConfig:         config,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(httpErrors{log.Handler()}, slog.LevelError),
		ConnContext:       markSurplus,
	}
	go func() {
		var err error
		if config != nil {
			err = f.server.ServeTLS(f.listener, "", "")
		} else {
			err = f.server.Serve(f.listener)
		}
		if !errors.Is(err, http.ErrServerClosed) {
			f.fail(err)
		}
	}()
	return f
}

// awaiting tells callers why the node has yet to start.
func (f *front) awaiting(what string) { f.awaited.Store(", and waits for " + what) }

func (f *front) open(started faces) { f.faces.Store(&started) }

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	surplus, started := r.Context().Value(surplusKey{}) != nil, f.faces.Load()
	if surplus || f.leaving.Load() && r.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close")
	}
	if r.ContentLength != 0 {
		body := &impatientBody{r.Body, http.NewResponseController(w), bodyStallTimeout}
		if strings.HasPrefix(r.URL.Path, admin.Path) {
			body.patience = admin.StallTimeout
		}
		// The server itself reads what a handler has left of a body.
		defer body.allow(bodyStallTimeout)
		r = new(*r)
		r.Body = body
	}
	switch path := r.URL.Path; {
	case path == "/healthz":
		httpx.WriteJSON(w, http.StatusOK, map[string]string{"status": "alive"})
	case started == nil:
		awaited, _ := f.awaited.Load().(string)
		httpx.WriteError(w, call.Fail(call.CodeUnavailable, "this node is starting%s", awaited))
	case surplus && path != "/metrics":
		httpx.WriteError(w, call.Fail(call.CodeUnavailable, "this node already has %d connections (LIMIT_CONNECTIONS)", f.listener.limit))
	default:
		started.ServeHTTP(w, r)
	}
}

func (f *front) shutdown(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error {
		if f.listener.open.Load() > 0 {
			time.Sleep(lingerTime)
		}
		return f.server.Shutdown(ctx)
	})
	for _, shutdown := range f.faces.Load().shutdowns {
		group.Go(func() error { return shutdown(ctx) })
	}
	defer f.server.Close()
	return group.Wait()
}

// impatientBody gives up on a client that stops sending. A deadline for the whole
// body would cut off a large import.
type impatientBody struct {
	io.ReadCloser
	control  *http.ResponseController
	patience time.Duration
}

func (b *impatientBody) allow(wait time.Duration) {
	_ = b.control.SetReadDeadline(time.Now().Add(wait))
}

func (b *impatientBody) Read(data []byte) (int, error) {
	b.allow(b.patience)
	defer func() { _ = b.control.SetReadDeadline(time.Time{}) }()
	return b.ReadCloser.Read(data)
}

// fail reports why the node cannot go on. Only the first cause is kept.
func (f *front) fail(err error) {
	select {
	case f.failed <- err:
	default:
	}
}

// httpErrors keeps what any stranger can cause, such as a failed handshake, out of the log.
type httpErrors struct{ slog.Handler }

func (h httpErrors) Handle(ctx context.Context, record slog.Record) error {
	if !strings.Contains(record.Message, "panic") && !strings.Contains(record.Message, "Accept error") {
		record.Level = slog.LevelDebug
	}
	if !h.Enabled(ctx, record.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

// limitListener counts connections until they close, upgraded ones too.
type limitListener struct {
	net.Listener
	limit                  int64
	open, surplus, refused atomic.Int64
}

type countedConn struct {
	*net.TCPConn
	surplus bool
	uncount func()
}

func (c *countedConn) Close() error {
	c.uncount()
	return c.TCPConn.Close()
}

func (l *limitListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn, count := &countedConn{TCPConn: accepted.(*net.TCPConn), surplus: l.open.Load() >= l.limit}, &l.open
		if conn.surplus {
			l.refused.Add(1)
			if count = &l.surplus; count.Load() >= maxSurplusConnections {
				accepted.Close()
				continue
			}
		}
		count.Add(1)
		conn.uncount = sync.OnceFunc(func() { count.Add(-1) })
		if conn.surplus {
			time.AfterFunc(surplusLifetime, func() { conn.Close() })
		}
		return conn, nil
	}
}

func markSurplus(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if conn.(*countedConn).surplus {
		return context.WithValue(ctx, surplusKey{}, true)
	}
	return ctx
}
