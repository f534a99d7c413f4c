package mux

import (
	"context"
	"runtime/debug"

	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
)

// task is a call in flight.
type task struct {
	conn      *conn
	id        uint32
	sizeBytes int64
	message   wire.Call
	object    string
	// stream is the state that the call arrived with.
	stream       *call.Stream
	outlivesConn bool
	cursor       *cursor
	ctx          context.Context
	cancel       context.CancelFunc
}

// prepare turns what a client sent into a request that can be trusted.
func (t *task) prepare(payload []byte) (err error) {
	if err := wire.ParseCall(payload, &t.message); err != nil {
		return err
	}
	request := t.message.Request
	if t.object, err = call.ObjectName(request.Object); err != nil {
		return err
	}
	readOnly, err := t.conn.grant.Object(t.object)
	if err != nil {
		return err
	}
	if t.message.Baton != "" {
		state, err := t.conn.server.options.Batons.Open(t.object, t.message.Baton)
		if err != nil {
			return err
		}
		t.stream = state.Stream
	}
	if t.message.Cursor {
		if len(request.Ops) != 1 || request.Ops[0].Kind != call.Op_KIND_BATCH {
			return call.Fail(call.CodeBadRequest, "a cursor has one op, a batch")
		}
		t.cursor = newCursor(t)
	}
	request.Object, request.Stream = t.object, t.stream
	request.ReadOnly = request.ReadOnly || readOnly
	t.outlivesConn = request.IdempotencyKey != "" && t.cursor == nil
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return nil
}

func (t *task) run() {
	defer t.cancel()
	response, err := t.call()
	reply := &wire.Reply{Entries: t.cursor.takeHeld()}
	if err != nil {
		reply.Failure = httpx.Failure(err)
		left := t.stream
		if reply.Failure.Code == call.CodeStreamExpired || reply.Failure.Code == call.CodeTransactionTimeout {
			left = nil
		}
		t.conn.finish(t, reply, left)
		return
	}
	reply.Response = &call.Response{Results: response.Results, ServedBy: response.ServedBy, ByReplica: response.ByReplica}
	if response.Stream != nil {
		reply.Baton = t.conn.server.options.Batons.Seal(baton.State{Object: t.object, Stream: response.Stream})
		// A lost stream can only fail, so the client must not fall back on it.
		reply.Pinned = isPinned(response.Stream) || response.Stream.Lost
	}
	t.conn.finish(t, reply, response.Stream)
}

func (t *task) call() (response *call.Response, err error) {
	options := &t.conn.server.options
	defer func() {
		if cause := recover(); cause != nil {
			options.Log.Error("a call panicked", "object", t.object, "cause", cause, "stack", string(debug.Stack()))
			err = call.Fail(call.CodeInternal, "the call broke down: see the node's log")
		}
	}()
	var emit call.Emit
	if t.cursor != nil {
		emit = t.cursor.emit
	}
	return options.Caller.Call(t.ctx, t.message.Request, emit)
}
