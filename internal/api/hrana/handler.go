// Package hrana serves libSQL clients: Hrana 1 to 3 over HTTP and
// WebSocket, in JSON and protobuf, and plain routes for curl. It turns each
// request into a call.Request, and knows nothing of where that runs.
//
// It also routes and authenticates the routes that other packages serve below an object,
// and has the values of plain JSON, which they share.
package hrana

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	defaultMaxRequestBytes = 64 << 20
	defaultMaxStreams      = 256
	// stallTimeout is how long a client may leave an answer unread, and so hold
	// its memory, and perhaps the object's writer.
	stallTimeout = 30 * time.Second
	// lastWordsTime lets a request that is cut off while it is read be told why.
	lastWordsTime = 100 * time.Millisecond
	// bytesPerProtoMessage is about the least that a value takes in JSON, so that
	// neither encoding can make a node allocate much more than the other.
	bytesPerProtoMessage = 16
)

// Options configure a Handler. Caller and Batons are required.
type Options struct {
	Caller call.Caller
	// Auth is nil for a node that asks for no token.
	Auth   *auth.Verifier
	Batons *baton.Sealer
	// Domain, if set, makes the host NAME.Domain stand for the object NAME.
	Domain string
	// Memory and Temp are charged for requests and answers. Nil is no limit.
	Memory, Temp *share.Pool
	// TempDir takes the rows of cursors. By default it is the system's.
	TempDir string
	// MaxRequestBytes bounds a body or a WebSocket message (LIMIT_REQUEST_MB).
	MaxRequestBytes int64
	// MaxStreams bounds the open streams of one WebSocket (LIMIT_STREAMS).
	MaxStreams int
	// Routes are those of other faces below an object's URL, by their first segment.
	Routes map[string]httpx.ObjectRoute
	Log    *slog.Logger
}

// Handler serves every route of libSQL clients. Mount it at "/".
type Handler struct {
	options  Options
	protobuf codec

	// mu orders new sockets against Shutdown.
	mu           sync.Mutex
	sockets      sync.WaitGroup
	draining     context.Context
	startDrain   context.CancelFunc
	aborted      context.Context
	abortSockets context.CancelFunc
}

// New returns a Handler.
func New(options Options) *Handler {
	options.Domain = httpx.NormalDomain(options.Domain)
	options.MaxRequestBytes = cmp.Or(options.MaxRequestBytes, defaultMaxRequestBytes)
	options.MaxStreams = cmp.Or(options.MaxStreams, defaultMaxStreams)
	options.Log = cmp.Or(options.Log, slog.Default())
	h := &Handler{options: options, protobuf: protoCodec{maxMessages: options.MaxRequestBytes / bytesPerProtoMessage}}
	h.draining, h.startDrain = context.WithCancel(context.Background())
	h.aborted, h.abortSockets = context.WithCancel(context.Background())
	return h
}

// Shutdown closes the WebSockets, which http.Server.Shutdown does not track. Each
// gets a moment to finish its requests and transactions; when ctx ends, those
// that are left are cut off.
func (h *Handler) Shutdown(ctx context.Context) error {
	h.mu.Lock()
	h.startDrain()
	h.mu.Unlock()
	closed := make(chan struct{})
	go func() {
		h.sockets.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		h.abortSockets()
		return ctx.Err()
	}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.options.Auth != nil && allowOrigin(w, r) {
		return
	}
	if err := h.route(w, r); err != nil {
		h.logFault(r.URL.Path, err)
		httpx.WriteError(w, err)
	}
}

// logFault logs the errors that no client can cause.
func (h *Handler) logFault(target string, err error) {
	if httpx.Status(err) == http.StatusInternalServerError {
		h.options.Log.Error("call failed", "target", target, "error", err)
	}
}

// allowOrigin lets any page call a node that asks for tokens, which a browser
// never attaches by itself. It reports whether it answered a preflight.
func allowOrigin(w http.ResponseWriter, r *http.Request) bool {
	if r.Header.Get("Origin") == "" {
		return false
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", "*")
	header.Set("Access-Control-Expose-Headers", httpx.ServedByHeader)
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Headers", "Authorization, *")
	header.Set("Access-Control-Max-Age", "3600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

func (h *Handler) route(w http.ResponseWriter, r *http.Request) error {
	name, endpoint, inPath := h.locate(r)
	version, action, _ := strings.Cut(endpoint, "/")
	p, isHrana := h.protocolAt(version)
	var serve func(exchange) error
	method := http.MethodPost
	switch other, isOther := h.options.Routes[version]; {
	case isOther:
		method, serve = cmp.Or(other.Method, r.Method), func(x exchange) error { return other.Serve(x.admitted(action)) }
	case endpoint == "v1/execute":
		serve = exchange.executeV1
	case endpoint == "v1/batch":
		serve = exchange.batchV1
	case isHrana && action == "pipeline" && p.version >= 2:
		serve = exchange.pipeline
	case isHrana && action == "cursor" && p.version >= 3:
		serve = exchange.cursor
	case endpoint == "sql":
		p, serve = protocol{codec: jsonCodec{}}, exchange.sql
	case version == "call":
		p, serve = protocol{codec: jsonCodec{}}, func(x exchange) error { return x.method(action) }
	case isHrana && action == "":
		// A probe for the version, which tells nothing of any object.
		return allowMethod(w, r, http.MethodGet)
	case endpoint == "" && strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		return h.serveSocket(w, r, name)
	case endpoint == "" && r.Method == http.MethodPost:
		p, serve = protocol{codec: statementsCodec{}}, exchange.statements
	default:
		return h.noRoute(r, name, endpoint, inPath)
	}
	if err := allowMethod(w, r, method); err != nil {
		return err
	}
	x, err := h.admit(w, r, name, p)
	if err != nil {
		return err
	}
	x.memory = h.options.Memory.Begin(r.Context(), x.object)
	defer x.memory.End()
	if err := x.memory.Charge(share.CallBytes); err != nil {
		return err
	}
	x.memory.CutOffWith(func() {
		control := http.NewResponseController(w)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now().Add(lastWordsTime))
	})
	return serve(x)
}

// locate returns the object's name as typed, if there is one, and the path
// below the object's base URL.
func (h *Handler) locate(r *http.Request) (name, endpoint string, inPath bool) {
	if rest, ok := strings.CutPrefix(r.URL.Path, "/db/"); ok {
		name, endpoint, _ = strings.Cut(rest, "/")
		return name, strings.Trim(endpoint, "/"), true
	}
	name = r.Header.Get("X-Namespace")
	if name == "" && h.options.Domain != "" {
		if label, ok := strings.CutSuffix(httpx.Hostname(r), "."+h.options.Domain); ok {
			name = label
		}
	}
	return name, strings.Trim(r.URL.Path, "/"), false
}

func (h *Handler) protocolAt(version string) (protocol, bool) {
	switch version {
	case "v1":
		return protocol{1, jsonCodec{}}, true
	case "v2":
		return protocol{2, jsonCodec{}}, true
	case "v3":
		return protocol{3, jsonCodec{}}, true
	case "v3-protobuf":
		return protocol{3, h.protobuf}, true
	}
	return protocol{}, false
}

func (h *Handler) noRoute(r *http.Request, name, endpoint string, inPath bool) error {
	// Resolving "v2/pipeline" against /db/NAME drops the name.
	if _, isVersion := h.protocolAt(name); inPath && isVersion && slices.Contains([]string{"pipeline", "cursor", "execute", "batch"}, endpoint) {
		return badRequest("the database URL needs a trailing slash, as in /db/NAME/: without it, the client drops the name and asks for %s", r.URL.Path)
	}
	if endpoint == "" && r.Header.Get("Sec-WebSocket-Key") != "" {
		return httpx.UpgradeDropped("websocket")
	}
	return call.Fail(call.CodeNotFound,
		"no route for %.200q: give a libSQL client the URL /db/NAME/, or POST {\"sql\": ...} to /db/NAME/sql", r.URL.Path)
}

func allowMethod(w http.ResponseWriter, r *http.Request, method string) error {
	if r.Method == method {
		return nil
	}
	w.Header().Set("Allow", method)
	return call.Fail(httpx.CodeMethodNotAllowed, "this route takes %s, not %.20q", method, r.Method)
}

func objectName(name string) (string, error) {
	if name == "" {
		return "", call.Fail(call.CodeInvalidName, "the request names no object: use the URL /db/NAME/, or the header x-namespace")
	}
	return call.ObjectName(name)
}
