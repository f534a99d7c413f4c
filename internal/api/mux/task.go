package mux

import (
	"runtime/debug"
	"slices"

	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

const largeReplyBytes = 512 << 10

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
	// unauthorized is why the token no longer covers the object, for a call that only closes its stream.
	unauthorized error
	readOnly     bool
	// owedBytes has yet to be charged.
	owedBytes int64
	// memory is also the call's context.
	memory *share.Call
}

// prepare turns what a client sent into a request that can be trusted.
func (t *task) prepare(payload []byte) (err error) {
	if err := t.parse(payload); err != nil {
		return err
	}
	request := t.message.Request
	if t.message.Baton != "" {
		state, err := t.conn.server.options.Batons.Open(t.object, t.message.Baton)
		if err != nil {
			return err
		}
		t.stream = state.Stream
	}
	if t.unauthorized != nil && !t.conn.holds(t.object, t.stream) {
		return t.unauthorized
	}
	if slices.ContainsFunc(request.Ops, func(op *call.Op) bool { return op.GetInvocation().GetOwn() }) {
		return call.Fail(call.CodeForbidden, "Covey's own methods are not for clients")
	}
	if t.message.Cursor {
		if len(request.Ops) != 1 || request.Ops[0].Kind != call.Op_KIND_BATCH {
			return call.Fail(call.CodeBadRequest, "a cursor has one op, a batch")
		}
		t.cursor = newCursor(t)
	}
	request.Object, request.Stream = t.object, t.stream
	request.ReadOnly = request.ReadOnly || t.readOnly
	t.outlivesConn = request.IdempotencyKey != "" && t.cursor == nil && onlyCommits(request)
	return nil
}

func onlyCommits(request *call.Request) bool {
	return !slices.ContainsFunc(request.Ops, func(op *call.Op) bool {
		const longestCommit = 64
		sql := op.GetStatement().GetSql()
		return op.Kind != call.Op_KIND_EXECUTE || len(sql) > longestCommit || !slices.Contains([]string{"COMMIT", "END"}, sqltext.Verb(string(sql)))
	})
}

func (t *task) run() {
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
	payload, err := t.encode(reply)
	if err != nil {
		payload = &wire.Reply{Failure: call.AnswerLost(engine.OnlyReads(t.message.Request), err)}
		if isPinned(response.Stream) {
			t.conn.rollBack(t.object, response.Stream) // the client will not learn its name
		}
		response.Stream = nil
	}
	t.conn.finish(t, payload, response.Stream)
}

// encode charges for a reply. A large one is marshalled here, where it holds up no other call of the connection.
func (t *task) encode(reply *wire.Reply) (wire.Payload, error) {
	size := int64(reply.SizeVT())
	if err := t.memory.Charge(size - share.FreeBytes); err != nil || size < largeReplyBytes {
		return reply, err
	}
	var encoded wire.Encoded
	// Marshalling into a buffer of the message's own size cannot fail.
	if err := t.memory.Bulk(size, func() {
		encoded = cpu.Buffer(int(size))[:size]
		_, _ = reply.MarshalToSizedBufferVT(encoded)
	}); err != nil {
		return nil, err
	}
	t.message.Request = nil
	t.memory.Keep(share.CallBytes + size)
	return encoded, nil
}

func (t *task) call() (response *call.Response, err error) {
	options := &t.conn.server.options
	defer func() {
		if cause := recover(); cause != nil {
			options.Log.Error("a call panicked", "object", t.object, "cause", cause, "stack", string(debug.Stack()))
			err = call.Fail(call.CodeInternal, "the call broke down: see the node's log")
		}
	}()
	if err := t.pay(); err != nil {
		return nil, err
	}
	var emit call.Emit
	if t.cursor != nil {
		emit = t.cursor.emit
	}
	return options.Caller.Call(t.memory, t.message.Request, emit)
}
