package hrana

import (
	"context"

	"github.com/coveydb/covey/internal/api/baton"
	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/tenant/share"
)

const batonCopies = 4

// pipeline runs all of a body's requests as one call.
func (x exchange) pipeline() error {
	p, err := decodeBody(x, (*pb.PipelineRequest)(nil), x.codec.decodePipeline)
	if err != nil {
		return err
	}
	request, state, err := x.plan(p)
	if err != nil {
		return err
	}
	response, err := x.run(x.memory, request)
	if err != nil {
		return err
	}
	replies, results := make([]reply, len(p.requests)), response.GetResults()
	for i := range p.requests {
		replies[i].kind = p.requests[i].kind
		if p.requests[i].op != nil {
			replies[i].result, results = results[0], results[1:]
		}
	}
	next := ""
	if !request.Close {
		next = x.nextBaton(state, response.GetStream())
	}
	httpx.SetServedBy(x.w, response)
	out, err := encode(x.codec, x.memory, replies, len(next), func(dst []byte) []byte { return x.codec.appendPipeline(dst, next, replies) })
	if err != nil {
		return call.AnswerLost(engine.OnlyReads(request), err)
	}
	defer out.release()
	x.answer(x.codec.contentType(), out.bytes)
	return nil
}

// plan opens the baton and applies the requests for stored SQL. A mistake in any
// request refuses them all: running the rest could commit half a transaction.
func (x exchange) plan(p pipeline) (_ *call.Request, state baton.State, err error) {
	state.Object = x.object
	if p.baton != "" {
		if state, err = x.options.Batons.Open(x.object, p.baton); err != nil {
			return nil, state, err
		}
	}
	request := x.newCall(state.Stream)
	stored := newStoredSQL(state.SQL, x.options.MaxRequestBytes)
	var resolvedBytes int64
	for i := range p.requests {
		switch q := &p.requests[i]; {
		case request.Close:
			err = badRequest("a request follows the stream's close")
		case q.kind == kindClose:
			request.Close = true
		case q.kind == kindStoreSQL:
			err = stored.store(q.sqlID, q.sql)
		case q.kind == kindCloseSQL:
			stored.close(q.sqlID)
		case q.op == nil || q.kind == kindOpenCursor:
			err = badRequest("requests of type %q belong to WebSocket, not HTTP", kindNames[q.kind])
		default:
			err = stored.resolve(q.refs, &resolvedBytes)
			request.Ops = append(request.Ops, q.op)
		}
		if err != nil {
			return nil, state, err
		}
	}
	state.SQL = stored.texts
	// Stored SQL is copied into the next baton, and with each use if the call is forwarded.
	return request, state, x.memory.Charge(batonCopies*stored.totalBytes + resolvedBytes - share.FreeBytes)
}

func (x exchange) nextBaton(state baton.State, stream *call.Stream) string {
	state.Serial++
	state.Stream = stream
	return x.options.Batons.Seal(state)
}

// run makes a call, unless there is nothing to run and nothing to let go of.
func (h *Handler) run(ctx context.Context, request *call.Request) (*call.Response, error) {
	if len(request.Ops) == 0 && !hasSession(request.Stream) {
		return &call.Response{Stream: request.Stream}, nil
	}
	response, err := h.options.Caller.Call(ctx, request, nil)
	if err == nil && len(response.GetResults()) != len(request.Ops) {
		err = call.Fail(call.CodeInternal, "%d requests got %d results", len(request.Ops), len(response.GetResults()))
	}
	return response, err
}

// hasSession reports whether some node holds a transaction or TEMP objects for the stream.
func hasSession(stream *call.Stream) bool { return stream.GetNode() != "" || stream.GetSession() != 0 }
