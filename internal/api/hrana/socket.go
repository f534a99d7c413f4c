package hrana

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/coveydb/covey/internal/api/auth"
	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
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
	dropGrace = 40 * time.Millisecond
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
	wire   *underlay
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

	grant        auth.Grant
	headerToken  string
	stored       storedSQL
	storedMemory *share.Call
	streams      map[int32]*socketStream
	cursors      map[int32]*socketCursor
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
	under := new(underlay)
	conn, err := websocket.Accept(hijacker{w, under}, r, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: h.options.Auth != nil})
	if err != nil {
		return nil // Accept has answered.
	}
	// read applies the limit itself, so that it can name it.
	conn.SetReadLimit(-1)
	s := &socket{
		Handler: h, conn: conn, wire: under, object: object, headerToken: auth.Bearer(r),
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
	s.storedMemory = s.begin(s.options.Memory)
	defer s.storedMemory.End()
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
	// Nobody is charged before the token has been checked: a stranger could else make any object the largest user.
	m, err := s.read(ctx, maxHelloBytes, nil)
	if cancel(); err == nil && !m.hello {
		m.memory.End()
		return badRequest("the first message must be a hello")
	}
	for ; err == nil; m, err = s.read(s.open, s.options.MaxRequestBytes, s.options.Memory) {
		if m.hello {
			m.memory.End()
			err = s.hello(m.token)
		} else {
			err = s.accept(&m)
		}
		if err != nil {
			break
		}
	}
	return err
}

// received is a message, and the memory that it holds until it is answered.
type received struct {
	message
	sizeBytes int64
	memory    *share.Call
}

func (s *socket) read(ctx context.Context, limitBytes int64, pool *share.Pool) (m received, err error) {
	frames, reader, err := s.conn.Reader(ctx)
	if err != nil {
		return m, err
	}
	if frames != s.frames {
		return m, badRequest("JSON goes in text frames, and protobuf in binary ones")
	}
	m.memory = s.begin(pool)
	if err = s.decode(&m, reader, limitBytes); err != nil {
		m.memory.End()
	}
	return m, err
}

// begin returns a call whose eviction closes the socket, unless it ends by itself.
func (s *socket) begin(pool *share.Pool) *share.Call {
	memory := pool.Begin(s.calls, s.object)
	memory.CutOffWith(func() {
		go s.closeFor(memory.Evicted())
	})
	return memory
}

func (s *socket) decode(m *received, reader io.Reader, limitBytes int64) (err error) {
	if err := m.memory.Charge(share.CallBytes); err != nil {
		return err
	}
	body := getBuffer()
	defer body.release()
	if err := body.fill(reader, -1, limitBytes, m.memory); err != nil {
		return err
	}
	m.sizeBytes = int64(len(body.bytes))
	m.message, err = decode(s.codec, body, (*pb.ClientMsg)(nil), m.memory, s.codec.decodeMessage)
	return err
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
func (s *socket) accept(m *received) error {
	var resolvedBytes int64
	refusal, memory := s.stored.resolve(m.request.refs, &resolvedBytes), m.memory
	if refusal == nil {
		refusal = memory.Charge(resolvedBytes - share.FreeBytes)
	}
	cost := min(m.sizeBytes+resolvedBytes+requestOverheadBytes, s.maxPendingBytes)
	if err := s.pendingBytes.Acquire(s.open, cost); err != nil {
		memory.End()
		return err
	}
	s.busy.Add(1)
	id, kind := m.requestID, m.request.kind
	answer := func(r reply) {
		r.kind = kind
		s.answer(id, r, memory)
		memory.End()
		s.busy.Add(-1)
		s.pendingBytes.Release(cost)
	}
	if job, err := s.dispatch(m.request, memory, refusal, answer); err != nil {
		answer(s.failed(err))
	} else if job != nil {
		s.jobs.Go(job)
	} else {
		answer(reply{})
	}
	return nil
}

func (s *socket) answer(id int32, r reply, memory *share.Call) {
	out, err := encode(s.codec, memory, []reply{r}, 0, func(dst []byte) []byte { return s.codec.appendResponse(dst, id, r) })
	if err != nil && r.kind == kindFetchCursor {
		s.closeFor(err) // the next fetch would go on as if no rows were missing
	} else if err != nil {
		s.write(s.codec.appendResponse(nil, id, failed(call.AnswerLost(r.onlyReads != nil && r.onlyReads(), err))))
	} else {
		defer out.release()
		s.write(out.bytes)
	}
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
	case call.CodeUnavailable:
		status = websocket.StatusTryAgainLater
	case call.CodeUnauthorized, call.CodeForbidden:
		status = websocket.StatusPolicyViolation
	default:
		_ = s.conn.CloseNow()
		return
	}
	if status == websocket.StatusTryAgainLater || status == websocket.StatusMessageTooBig {
		s.wire.abandon()
	}
	reason := failure.GetMessage()
	_ = s.conn.Close(status, strings.ToValidUTF8(reason[:min(len(reason), maxCloseReasonBytes)], ""))
}
