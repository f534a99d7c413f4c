package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/share"
)

// A large answer to a forwarded call does not go on the link, where it would hold up every other
// object's, and arrive whether or not there is room for it. The owner parks it, and the
// sender collects it on a stream of its own once it has the memory.
const (
	maxLinkAnswerBytes = 256 << 10
	parkingTime        = 5 * time.Second
	// arrivingCopies is how often an answer is in memory while it is received and decoded.
	arrivingCopies = 3
)

type parkedAnswer struct {
	response *call.Response
	memory   *share.Call
}

// park takes over the call's memory, and ends it.
func (r *Router) park(response *call.Response, memory *share.Call) *pb.Forwarded {
	id := r.world.Random() | 1
	r.parked.Store(id, parkedAnswer{response, memory})
	drop := func() {
		if _, found := r.parked.LoadAndDelete(id); found {
			r.world.Clock.Go(memory.End)
		}
	}
	memory.CutOffWith(drop)
	r.world.Clock.AfterFunc(parkingTime, drop)
	return &pb.Forwarded{Outcome: &pb.Forwarded_Parked{Parked: &pb.Parked{Id: id, Bytes: uint64(response.MemoryBytes())}}}
}

// unpark gives an answer to the stream whose context is ctx.
func (r *Router) unpark(ctx context.Context, id uint64) *pb.Forwarded {
	found, ok := r.parked.LoadAndDelete(id)
	if !ok {
		return failed(errors.New("it had to make room (NODE_MEMORY_MB)"))
	}
	answer := found.(parkedAnswer)
	context.AfterFunc(ctx, answer.memory.End)
	if err := answer.memory.Grow(ctx, int64(answer.response.SizeVT())); err != nil {
		return failed(err)
	}
	return &pb.Forwarded{Outcome: &pb.Forwarded_Response{Response: answer.response}}
}

// collect fetches the answer to a call that has run.
func (j *journey) collect(ctx context.Context, from protocol.NodeID, parked *pb.Parked) *pb.Forwarded {
	memory, bytes := share.CallOf(ctx), int64(parked.GetBytes())
	if err := memory.Charge(arrivingCopies * bytes); err != nil {
		return failed(call.AnswerLost(j.harmless(), err))
	}
	outcome, err := j.router.Cursor(ctx, from, &pb.Forward{Collect: parked.GetId()}, func(*call.Entry) error { return nil })
	if outcome.GetResponse() != nil {
		memory.Shrink((arrivingCopies - 1) * bytes)
		return outcome
	}
	if memory.Shrink(arrivingCopies * bytes); err != nil {
		return nil // as if the node had not answered
	}
	return failed(call.AnswerLost(j.harmless(), fmt.Errorf("node %s: %w", j.world.Members.Name(from), outcome.GetFailure())))
}

// receiving charges a forwarded cursor for what its stream buffers while the client does not read.
func receiving(memory *share.Call, emit call.Emit) call.Emit {
	const windowBytes = 4 << 20
	var peak share.Peak
	return func(e *call.Entry) error {
		bytes := arrivingCopies * e.MemoryBytes()
		if bytes > maxLinkAnswerBytes {
			bytes += windowBytes
		}
		if err := peak.Reach(memory, bytes); err != nil {
			return err
		}
		return emit(e)
	}
}
