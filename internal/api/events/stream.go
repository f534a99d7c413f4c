package events

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
)

const (
	// heartbeat keeps proxies from closing a quiet stream, and tells its client that the node lives.
	heartbeat = 15 * time.Second
	// flushTime is how long a client may leave the last of an event unread.
	flushTime = 30 * time.Second
)

var errStopping = call.Fail(call.CodeUnavailable, "this node is stopping: go on at another")

// stream is an answer of events. It begins with the first, so that an error before that is an ordinary one.
type stream struct {
	httpx.Admitted
	admit func(*call.Request) error
	end   context.CancelCauseFunc

	mu            sync.Mutex
	begun, closed bool
	// position is how far a feed has come, and told how far its client knows that it has.
	position, told string
	beat           *time.Timer
}

// stream runs send, and ends the answer with its error.
func (s *Service) stream(a httpx.Admitted, send func(context.Context, *stream) error) error {
	if a.Below != "" {
		return call.Fail(call.CodeNotFound, "no route for %.200q", a.R.URL.Path)
	}
	ctx, end := context.WithCancelCause(a.Memory)
	defer end(nil)
	defer context.AfterFunc(s.serving, func() { end(errStopping) })()
	out := &stream{Admitted: a, admit: s.Admit, end: end}
	err := out.allowed()
	if err == nil {
		err = send(ctx, out)
	}
	if why := a.Memory.Evicted(); why != nil {
		err = why
	} else if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return out.close(err)
}

// allowed is asked for each event, since a stream outlasts tokens and settings.
func (s *stream) allowed() error {
	return cmp.Or(s.StillAllowed(), s.admit(&call.Request{Object: s.Object}))
}

func (s *stream) beginLocked() {
	if !s.begun {
		s.begun, s.beat = true, time.AfterFunc(heartbeat, s.keepAlive)
		header := s.W.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		httpx.Unbuffered(s.W)
	}
}

// event sends one, whose data is in pieces and has no line break.
func (s *stream) event(kind, id string, data ...[]byte) error {
	if err := s.allowed(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.eventLocked(kind, id, data...)
}

func (s *stream) eventLocked(kind, id string, data ...[]byte) error {
	s.beginLocked()
	head := "data: "
	if id != "" {
		head, s.position, s.told = "id: "+id+"\n"+head, id, id
	}
	if kind != "" {
		head = "event: " + kind + "\n" + head
	}
	_, err := io.WriteString(s.Body, head)
	for _, piece := range append(data, []byte("\n\n")) {
		if err == nil {
			_, err = s.Body.Write(piece)
		}
	}
	return err
}

// advance notes that a feed has nothing more to show up to a position.
func (s *stream) advance(position string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.position = position
}

// announce is advance, and tells the client at once.
func (s *stream) announce(position string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beginLocked()
	s.position = position
	return cmp.Or(s.commentLocked(), s.flushLocked())
}

func (s *stream) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flushLocked()
}

func (s *stream) flushLocked() error {
	s.beginLocked()
	control := http.NewResponseController(s.W)
	_ = control.SetWriteDeadline(time.Now().Add(flushTime))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return control.Flush()
}

// commentLocked lets a client whose tables are quiet keep a position that the history still reaches.
func (s *stream) commentLocked() error {
	comment := ":\n\n"
	if s.position != s.told {
		comment, s.told = ": position "+s.position+"\n\n", s.position
	}
	_, err := io.WriteString(s.Body, comment)
	return err
}

func (s *stream) keepAlive() {
	err := s.allowed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if err == nil {
		err = cmp.Or(s.commentLocked(), s.flushLocked())
	}
	if s.beat.Reset(heartbeat); err != nil {
		s.end(err)
	}
}

// close returns the error if the answer has not begun. A failed write means that the client has gone.
func (s *stream) close(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; !s.begun {
		return err
	}
	if s.beat.Stop(); s.position != s.told {
		_ = s.commentLocked()
	}
	if err != nil {
		body, _ := json.Marshal(httpx.NewErrorBody(httpx.Failure(err)))
		_ = s.eventLocked("error", "", body)
	}
	return nil
}
