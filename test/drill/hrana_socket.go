package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// socketPatience bounds a handshake or a write, and outlasts a pause.
const socketPatience = 15 * time.Second

// hranaSockets speaks Hrana over WebSockets to one node, and repeats nothing.
// All calls for an object share one socket, each on its own stream, for as long as that lasts.
type hranaSockets struct {
	url, token string
	http       *http.Client
	// life ends every socket.
	life context.Context

	mu      sync.Mutex
	sockets map[string]*socket
}

func (h *hranaSockets) exec(ctx context.Context, op *operation, sql string, args ...int64) (table, error) {
	s, err := h.socket(ctx, op.Object)
	if err != nil {
		return nil, notSent(err)
	}
	return s.stream(ctx)(true, sql, args...)
}

func (h *hranaSockets) transact(ctx context.Context, op *operation, begin string, body func(execute) error) error {
	s, err := h.socket(ctx, op.Object)
	if err != nil {
		return notSent(err)
	}
	return s.stream(ctx).transact(begin, body)
}

func (h *hranaSockets) socket(ctx context.Context, object string) (*socket, error) {
	h.mu.Lock()
	s := h.sockets[object]
	if s == nil || s.life.Err() != nil {
		s = &socket{greeted: make(chan struct{})}
		s.life, s.end = context.WithCancelCause(h.life)
		h.sockets[object] = s
		go func() { s.end(s.run(h.http, h.url+"/db/"+object, h.token)) }()
	}
	h.mu.Unlock()
	select {
	case <-s.greeted:
		return s, nil
	case <-s.life.Done():
		return nil, context.Cause(s.life)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type socket struct {
	life context.Context
	end  context.CancelCauseFunc
	// greeted is closed once the node has taken the token.
	greeted chan struct{}
	conn    *websocket.Conn
	lastID  atomic.Int32
	// awaited maps the id of a request to the channel for its result.
	awaited sync.Map
}

type socketMessage struct {
	hranaResult
	Type      string
	RequestID int32 `json:"request_id"`
}

// run connects, and then hands out results until the socket fails.
func (s *socket) run(via *http.Client, url, token string) (err error) {
	ctx, cancel := context.WithTimeout(s.life, socketPatience)
	defer cancel()
	//nolint:bodyclose // Dial closes it.
	if s.conn, _, err = websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: via, Subprotocols: []string{"hrana3"}}); err != nil {
		return err
	}
	defer func() { _ = s.conn.CloseNow() }()
	s.conn.SetReadLimit(-1)
	if err := wsjson.Write(ctx, s.conn, map[string]any{"type": "hello", "jwt": token}); err != nil {
		return err
	}
	for {
		var m socketMessage
		if err := wsjson.Read(s.life, s.conn, &m); err != nil {
			return err
		}
		switch m.Type {
		case "hello_ok":
			close(s.greeted)
		case "hello_error":
			return m.Error
		default:
			result, awaited := s.awaited.LoadAndDelete(m.RequestID)
			if !awaited {
				return malformed("a %s for request %d, which awaits none", m.Type, m.RequestID)
			}
			result.(chan hranaResult) <- m.hranaResult
		}
	}
}

// send does not heed the caller's deadline, since a write that is cut short ends the socket.
func (s *socket) send(stream int32, request map[string]any) <-chan hranaResult {
	id, result := s.lastID.Add(1), make(chan hranaResult, 1)
	s.awaited.Store(id, result)
	request["stream_id"] = stream
	ctx, cancel := context.WithTimeout(s.life, socketPatience)
	defer cancel()
	if err := wsjson.Write(ctx, s.conn, map[string]any{"type": "request", "request_id": id, "request": request}); err != nil {
		s.end(err)
	}
	return result
}

// stream sends its first statement without waiting to be opened, as libSQL's client does.
func (s *socket) stream(ctx context.Context) hranaStream {
	id := s.lastID.Add(1)
	results := []<-chan hranaResult{s.send(id, map[string]any{"type": "open_stream"})}
	return func(last bool, sql string, args ...int64) (rows table, err error) {
		defer func() { results = nil }()
		if results = append(results, s.send(id, hranaExecute(sql, args))); last {
			s.send(id, map[string]any{"type": "close_stream"})
		}
		for _, result := range results {
			select {
			case r := <-result:
				rows, err = r.table()
			case <-s.life.Done():
				err = fmt.Errorf("the socket has ended: %w", context.Cause(s.life))
			case <-ctx.Done():
				err = ctx.Err()
			}
			if err != nil {
				return nil, err
			}
		}
		return rows, nil
	}
}
