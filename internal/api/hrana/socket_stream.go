package hrana

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/share"
)

// closeTimeout bounds the call that rolls back a closed stream's transaction.
const closeTimeout = 5 * time.Second

// turns runs jobs one after another, in the order in which they were taken.
type turns struct{ last chan struct{} }

// take returns a job that waits for those before it. It must be run.
func (t *turns) take(job func()) func() {
	previous, done := t.last, make(chan struct{})
	t.last = done
	return func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		job()
	}
}

type socketStream struct {
	turns
	// state belongs to the job whose turn it is.
	state *call.Stream
	// cursor is the stream's open cursor, if any. It belongs to the reader.
	cursor *socketCursor
}

// dispatch does the reader's part of a request. It returns a job that will call
// answer, or nil if the request is done. unresolved is the error in its stored SQL.
func (s *socket) dispatch(q request, memory *share.Call, unresolved error, answer func(reply)) (job func(), err error) {
	// Letting go needs no token: an expired one must not keep a transaction open.
	switch q.kind {
	case kindCloseSQL:
		s.storedMemory.Shrink(s.stored.close(q.sqlID))
		return nil, nil
	case kindCloseCursor:
		return s.closeCursor(q.cursorID, answer), nil
	case kindCloseStream:
		stream := s.streams[q.streamID]
		if stream == nil {
			return nil, nil
		}
		delete(s.streams, q.streamID)
		return s.closeStream(stream, answer), nil
	}
	if _, err := s.grant.Object(s.object); err != nil {
		return nil, err
	}
	switch q.kind {
	case kindStoreSQL:
		return nil, s.storeSQL(q.sqlID, q.sql)
	case kindOpenStream:
		return nil, s.openStream(q.streamID)
	case kindFetchCursor:
		return s.fetchCursor(q, answer)
	case kindClose:
		return nil, badRequest(`on a WebSocket, a stream ends with "close_stream"`)
	}
	if unresolved != nil {
		return nil, unresolved
	}
	return s.dispatchOp(q, memory, answer)
}

func (s *socket) storeSQL(id int32, text []byte) error {
	if err := s.storedMemory.Charge(int64(len(text))); err != nil {
		return err
	}
	err := s.stored.store(id, text)
	if err != nil {
		s.storedMemory.Shrink(int64(len(text)))
	}
	return err
}

func (s *socket) dispatchOp(q request, memory *share.Call, answer func(reply)) (job func(), err error) {
	stream, grant := s.streams[q.streamID], s.grant
	switch {
	case stream == nil && len(s.streams) >= s.options.MaxStreams:
		// The client sent this without waiting for its open_stream to fail.
		return nil, s.errTooManyStreams()
	case stream == nil:
		return nil, badRequest("stream %d is not open", q.streamID)
	case stream.cursor != nil:
		return nil, badRequest("stream %d has an open cursor", q.streamID)
	case q.kind == kindOpenCursor:
		return s.openCursor(q, stream, answer)
	}
	return stream.take(func() { answer(s.runOp(memory, stream, grant, q.op)) }), nil
}

func (s *socket) openStream(id int32) error {
	if s.streams[id] != nil {
		return badRequest("stream %d is already open", id)
	}
	if len(s.streams) >= s.options.MaxStreams {
		return s.errTooManyStreams()
	}
	s.streams[id] = new(socketStream)
	return nil
}

func (s *socket) errTooManyStreams() error {
	return call.Fail(call.CodeLimitExceeded, "a WebSocket can have %d open streams (LIMIT_STREAMS)", s.options.MaxStreams)
}

// newCall checks the token again, as a request may have waited long for its turn.
func (s *socket) newCall(stream *socketStream, grant auth.Grant, op *call.Op) (*call.Request, error) {
	if s.open.Err() != nil {
		return nil, call.Fail(call.CodeUnavailable, "the socket has closed")
	}
	readOnly, err := grant.Object(s.object)
	if err != nil {
		return nil, err
	}
	return &call.Request{Object: s.object, Stream: stream.state, Ops: []*call.Op{op}, ReadOnly: readOnly, SeesAutocommit: s.seesAutocommit(), WantsCosts: true}, nil
}

// runOp keeps the stream's state when a call fails as a whole. If that ended its
// transaction, the next statement then fails too, and cannot commit on its own.
func (s *socket) runOp(memory *share.Call, stream *socketStream, grant auth.Grant, op *call.Op) reply {
	request, err := s.newCall(stream, grant, op)
	if err != nil {
		return s.failed(err)
	}
	response, err := s.run(memory, request)
	if err != nil {
		return s.failed(err)
	}
	s.setState(stream, response.GetStream())
	return reply{result: response.Results[0], onlyReads: func() bool { return engine.OnlyReads(request) }}
}

func (s *socket) setState(stream *socketStream, state *call.Stream) {
	if hasSession(state) {
		s.busy.Add(1)
	}
	if hasSession(stream.state) {
		s.busy.Add(-1)
	}
	stream.state = state
}

func (s *socket) closeStream(stream *socketStream, answer func(reply)) (job func()) {
	if stream.cursor != nil {
		s.forgetCursor(stream.cursor)
	}
	return stream.take(func() {
		if hasSession(stream.state) {
			ctx, cancel := context.WithTimeout(s.aborted, closeTimeout)
			defer cancel()
			// If this fails, the session is gone already or will time out.
			if _, err := s.run(ctx, &call.Request{Object: s.object, Stream: stream.state, Close: true}); err != nil {
				s.options.Log.Debug("closing a stream", "object", s.object, "error", err)
			}
			s.setState(stream, nil)
		}
		answer(reply{})
	})
}
