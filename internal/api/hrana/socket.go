package hrana

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
)

const (
	helloTimeout  = 10 * time.Second
	maxHelloBytes = 32 << 10
	// requestOverheadBytes is what a waiting request costs beside its message.
	requestOverheadBytes = 8 << 10
	// minPendingBytes lets thousands of writers wait, with room left to read the
	// COMMIT that they are waiting for.
	minPendingBytes = 32 << 20
	// dropGrace lets a call outlive its socket. Cutting it off could lose an answer
	// that names a new transaction, which nothing would then roll back.
	dropGrace = time.Second
	// drainTimeout is how long Shutdown waits for a busy socket to fall idle.
	drainTimeout      = 3 * time.Second
	drainPollInterval = 5 * time.Millisecond
	// maxCloseReasonBytes is the room in a close frame.
	maxCloseReasonBytes = 123
)

// subprotocols are in order of preference.
var subprotocols = []string{"hrana3-protobuf", "hrana3", "hrana2", "hrana1"}

// socket is one WebSocket. One goroutine reads it, and owns the fields from grant
// on. Each request then waits for its turn in a goroutine of its own.
type socket struct {
	*Handler
	protocol
	conn   *websocket.Conn
	frames websocket.MessageType
	object string
	// open ends with the connection, and calls dropGrace later.
	open, calls context.Context
	// pendingBytes makes the reader wait while too many requests are unanswered.
	pendingBytes    *semaphore.Weighted
	maxPendingBytes int64
	jobs            sync.WaitGroup
	// busy counts the unanswered requests and the streams that have a session.
	busy atomic.Int64

	grant       auth.Grant
	headerToken string
	stored      storedSQL
	streams     map[int32]*socketStream
	cursors     map[int32]*socketCursor
}

func (h *Handler) serveSocket(w http.ResponseWriter, r *http.Request, name string) error {
	object, err := objectName(name)
	if err != nil {
		return err
	}
	if !h.trackSocket() {
		return call.Fail(call.CodeUnavailable, "this node is shutting down")
	}
	defer h.sockets.Done()
	// With tokens, any origin may connect, as allowOrigin explains.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: h.options.Auth != nil})
	if err != nil {
		return nil // Accept has answered.
	}
	// read applies the limit itself, so that it can name it.
	conn.SetReadLimit(-1)
	s := &socket{
		Handler: h, conn: conn, object: object, headerToken: auth.Bearer(r),
		maxPendingBytes: max(minPendingBytes, 2*h.options.MaxRequestBytes),
		stored:          newStoredSQL(nil, h.options.MaxRequestBytes),
		streams:         map[int32]*socketStream{},
		cursors:         map[int32]*socketCursor{},
	}
	s.pendingBytes = semaphore.NewWeighted(s.maxPendingBytes)
	s.protocol, s.frames = h.socketProtocol(conn.Subprotocol())
	s.serve()
	return nil
}

func (h *Handler) trackSocket() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining.Err() != nil {
		return false
	}
	h.sockets.Add(1)
	return true
}

// socketProtocol takes a client that offers no subprotocol for one of version 1.
func (h *Handler) socketProtocol(subprotocol string) (protocol, websocket.MessageType) {
	switch strings.ToLower(subprotocol) {
	case "hrana3-protobuf":
		return protocol{3, h.protobuf}, websocket.MessageBinary
	case "hrana3":
		return protocol{3, jsonCodec{}}, websocket.MessageText
	case "hrana2":
		return protocol{2, jsonCodec{}}, websocket.MessageText
	}
	return protocol{1, jsonCodec{}}, websocket.MessageText
}

func (s *socket) serve() {
	open, hangUp := context.WithCancel(s.aborted)
	calls, cancelCalls := context.WithCancel(s.aborted)
	defer cancelCalls()
	s.open, s.calls = open, calls
	defer context.AfterFunc(s.draining, s.drain)()

	err := s.readAll()
	hangUp()
	defer time.AfterFunc(dropGrace, cancelCalls).Stop()
	// Before the closing handshake, which a client can drag out.
	for _, stream := range s.streams {
		s.jobs.Go(s.closeStream(stream, func(reply) {}))
	}
	s.closeFor(err)
	s.jobs.Wait()
}

// readAll returns the reason why the socket must close.
func (s *socket) readAll() error {
	ctx, cancel := context.WithTimeout(s.open, helloTimeout)
	m, _, err := s.read(ctx, maxHelloBytes)
	cancel()
	if err == nil && !m.hello {
		return badRequest("the first message must be a hello")
	}
	for sizeBytes := 0; err == nil; m, sizeBytes, err = s.read(s.open, s.options.MaxRequestBytes) {
		if m.hello {
			err = s.hello(m.token)
		} else {
			err = s.accept(&m, sizeBytes)
		}
		if err != nil {
			break
		}
	}
	return err
}

func (s *socket) read(ctx context.Context, limitBytes int64) (m message, sizeBytes int, err error) {
	frames, reader, err := s.conn.Reader(ctx)
	if err != nil {
		return m, 0, err
	}
	if frames != s.frames {
		return m, 0, badRequest("JSON goes in text frames, and protobuf in binary ones")
	}
	body := getBuffer()
	defer body.release()
	if err := body.fill(reader, limitBytes); err != nil {
		return m, 0, err
	}
	m, err = s.codec.decodeMessage(body.bytes)
	return m, len(body.bytes), err
}

// hello may come again, to replace a token before it expires.
func (s *socket) hello(token string) error {
	grant, err := s.options.Auth.Verify(cmp.Or(token, s.headerToken))
	if err == nil {
		_, err = grant.Object(s.object)
	}
	if err != nil {
		s.write(s.codec.appendHello(nil, httpx.Failure(err)))
		return err
	}
	s.grant = grant
	s.write(s.codec.appendHello(nil, nil))
	return nil
}

// accept sees to it that a request is answered once, now or later.
func (s *socket) accept(m *message, sizeBytes int) error {
	var resolvedBytes int64
	unresolved := s.stored.resolve(m.request.refs, &resolvedBytes)
	cost := min(int64(sizeBytes)+resolvedBytes+requestOverheadBytes, s.maxPendingBytes)
	if err := s.pendingBytes.Acquire(s.open, cost); err != nil {
		return err
	}
	s.busy.Add(1)
	id, kind := m.requestID, m.request.kind
	answer := func(r reply) {
		r.kind = kind
		out := getBuffer()
		out.bytes = s.codec.appendResponse(out.bytes, id, r)
		s.write(out.bytes)
		out.release()
		s.busy.Add(-1)
		s.pendingBytes.Release(cost)
	}
	if job, err := s.dispatch(m.request, unresolved, answer); err != nil {
		answer(s.failed(err))
	} else if job != nil {
		s.jobs.Go(job)
	} else {
		answer(reply{})
	}
	return nil
}

func (s *socket) failed(err error) reply {
	s.logFault(s.object, err)
	return failed(httpx.Failure(err))
}

// write closes the connection if it fails, which the reader then notices.
func (s *socket) write(data []byte) {
	// A slow link gets a second more for each chunk.
	timeout := stallTimeout + time.Duration(len(data)/writeChunkBytes)*time.Second
	ctx, cancel := context.WithTimeout(s.aborted, timeout)
	defer cancel()
	if s.conn.Write(ctx, s.frames, data) != nil {
		_ = s.conn.CloseNow()
	}
}

func (s *socket) drain() {
	ctx, cancel := context.WithTimeout(s.open, drainTimeout)
	defer cancel()
	poll := time.NewTicker(drainPollInterval)
	defer poll.Stop()
	for s.busy.Load() > 0 && ctx.Err() == nil {
		select {
		case <-poll.C:
		case <-ctx.Done():
		}
	}
	_ = s.conn.Close(websocket.StatusGoingAway, "this node is shutting down")
}

func (s *socket) closeFor(err error) {
	failure := httpx.Failure(err)
	status := websocket.StatusProtocolError
	switch failure.GetCode() {
	case call.CodeBadRequest:
	case call.CodeLimitExceeded:
		status = websocket.StatusMessageTooBig
	case call.CodeUnauthorized, call.CodeForbidden:
		status = websocket.StatusPolicyViolation
	default:
		_ = s.conn.CloseNow()
		return
	}
	reason := failure.GetMessage()
	_ = s.conn.Close(status, strings.ToValidUTF8(reason[:min(len(reason), maxCloseReasonBytes)], ""))
}
