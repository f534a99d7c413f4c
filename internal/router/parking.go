package router

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

// A large call or answer does not go on the link, where it would hold up every other object's, and
// arrive whether or not there is room for it. Its node parks it, and the other collects it, at most
// once, when it has the memory.
const (
	maxLinkBytes = 256 << 10
	parkingTime  = 5 * time.Second
	// windowBytes is what a stream between nodes buffers.
	windowBytes = 4 << 20
)

// cargo is a *call.Request or a *call.Response.
type cargo interface {
	proto.Message
	MemoryBytes() int64
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalSharing([]byte) error
}

// parked is cargo, and the call that is charged for it.
type parked struct {
	cargo
	memory *share.Call
}

// park returns nil if the cargo should go on the link. The first release collects nothing.
func (r *Router) park(c cargo, memory *share.Call) *pb.Parked {
	bytes := c.MemoryBytes()
	if bytes <= maxLinkBytes || r.Collect == nil || r.world.Level.Level() < format.Packed {
		return nil
	}
	id := r.world.Random()
	r.parked.Store(id, parked{c, memory})
	return &pb.Parked{Node: string(r.world.Self), Id: id, MemoryBytes: uint64(bytes), EncodedBytes: uint64(c.SizeVT())}
}

// withdraw reports whether the cargo was still there, and so will never be collected.
func (r *Router) withdraw(ticket *pb.Parked) bool {
	_, found := r.parked.LoadAndDelete(ticket.GetId())
	return found
}

// parkAnswer takes over the ending of the call, unless it returns nil.
func (r *Router) parkAnswer(response *call.Response, memory *share.Call) *pb.Parked {
	ticket := r.park(response, memory)
	if ticket != nil {
		drop := func() {
			if r.withdraw(ticket) {
				r.world.Clock.Go(memory.End)
			}
		}
		memory.CutOffWith(drop)
		r.world.Clock.AfterFunc(parkingTime, drop)
	}
	return ticket
}

// Unpark implements peer.Handler.
func (r *Router) Unpark(ctx context.Context, id uint64, send func(piece []byte) error) error {
	found, ok := r.parked.LoadAndDelete(id)
	if !ok {
		return call.Fail(call.CodeUnavailable, "it had to make room (NODE_MEMORY_MB), or had waited too long")
	}
	p := found.(parked)
	if _, isAnswer := p.cargo.(*call.Response); isAnswer {
		defer p.memory.End()
	}
	// An answer's own context has ended by now.
	lease, size := p.memory.Lease, p.SizeVT()
	if err := lease.Grow(ctx, int64(size)); err != nil {
		return err
	}
	defer lease.Shrink(int64(size))
	var encoded []byte
	err := lease.Bulk(ctx, int64(size), func() {
		encoded = cpu.Buffer(size)[:size]
		_, _ = p.MarshalToSizedBufferVT(encoded) // it cannot fail in a buffer of its own size
	})
	for piece := range slices.Chunk(encoded, share.BulkBytes) {
		if why := p.memory.Evicted(); why != nil {
			return why
		}
		if err := send(piece); err != nil {
			return err
		}
	}
	return err
}

// collect fills cargo from the node that has parked it, and leaves the call charged for that.
func (r *Router) collect(ctx context.Context, memory *share.Call, ticket *pb.Parked, into cargo) error {
	size := int64(ticket.GetEncodedBytes())
	bytes, window := max(int64(ticket.GetMemoryBytes()), size), min(size, windowBytes)
	if err := memory.Charge(bytes + window); err != nil {
		return err
	}
	defer memory.Shrink(window)
	encoded := make([]byte, 0, size)
	err := r.Collect(ctx, protocol.NodeID(ticket.GetNode()), ticket.GetId(), func(piece []byte) error {
		return memory.Bulk(int64(len(piece)), func() { encoded = append(encoded, piece...) })
	})
	if err == nil && int64(len(encoded)) != size {
		err = call.Fail(call.CodeInternal, "%d bytes arrived of %d", len(encoded), size)
	}
	if err == nil {
		var malformed error
		err = memory.Bulk(bytes, func() {
			if malformed = call.CheckShape(encoded, into, math.MaxInt); malformed == nil {
				malformed = into.UnmarshalSharing(encoded)
			}
		})
		err = errors.Join(err, malformed)
	}
	if err == nil {
		return nil
	}
	if memory.Shrink(bytes); memory.Evicted() != nil {
		return memory.Evicted()
	}
	return err
}

// collectAnswer fetches the answer to a call that has run. It returns nil if the node has stopped answering.
func (j *journey) collectAnswer(ctx context.Context, ticket *pb.Parked) *pb.Forwarded {
	response := new(call.Response)
	switch err := j.router.collect(ctx, share.CallOf(ctx), ticket, response); {
	case err == nil:
		return &pb.Forwarded{Outcome: &pb.Forwarded_Response{Response: response}}
	case errors.Is(err, peer.ErrNoAnswer), ctx.Err() != nil:
		return nil
	default:
		return failed(call.AnswerLost(j.harmless(), err))
	}
}

// receiving charges a forwarded cursor for what its stream buffers while the client does not read.
func receiving(memory *share.Call, emit call.Emit) call.Emit {
	// arrivingCopies is how often an entry is in memory while it is received and decoded.
	const arrivingCopies = 3
	var peak share.Peak
	return func(e *call.Entry) error {
		bytes := arrivingCopies * e.MemoryBytes()
		if bytes > maxLinkBytes {
			bytes += windowBytes
		}
		if err := peak.Reach(memory, bytes); err != nil {
			return err
		}
		return emit(e)
	}
}
