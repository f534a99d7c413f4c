package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/store"
	"github.com/coveydb/covey/internal/wal"
)

// catchUpWait is how long a read waits for the copy to reach the watermark (R2).
const catchUpWait = 50 * time.Millisecond

// reader is the engine's host for one copy under one epoch.
type reader struct {
	role     *Role
	object   string
	epoch    protocol.Epoch
	owner    protocol.NodeID
	copy     *store.Copy
	db       *engine.DB
	lastCall atomic.Int64
	// older serves the read transactions that began under an earlier owner.
	older atomic.Pointer[reader]

	mu sync.Mutex
	// asking is set while a question to the owner is under way. Reads that
	// arrive meanwhile share the next, since its answer may predate them (R3).
	asking bool
	next   *voucher
	// grew is closed and dropped when the copy grows.
	grew chan struct{}
}

// voucher is the owner's answer to one question: zero if it did not vouch.
type voucher struct {
	done      chan struct{}
	watermark protocol.Position
}

// vouched is the ticket of a view that needs no further wait.
type vouched struct{}

func (vouched) Wait(context.Context) error { return nil }

func (rd *reader) call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	rd.lastCall.Store(time.Now().UnixNano())
	return rd.db.Call(ctx, request, emit)
}

// Released implements engine.Host.
func (rd *reader) Released(ctx context.Context) (wal.View, engine.Ticket, error) {
	v := rd.ask()
	select {
	case <-v.done:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if v.watermark.Epoch != rd.epoch {
		return nil, nil, engine.CopyBehind{}
	}
	length, reached := rd.awaitCopy(v.watermark)
	if !reached {
		return nil, nil, engine.CopyBehind{}
	}
	view, err := rd.copy.View(length)
	if err != nil {
		return nil, nil, engine.CopyBehind{}
	}
	// A newer epoch may have replaced the copy between the two steps.
	if rd.copy.Member().Lineage.Head().Epoch != rd.epoch {
		view.Release()
		return nil, nil, engine.CopyBehind{}
	}
	return replicaView{view}, vouched{}, nil
}

// replicaView sends a read that finds the copy damaged on to the owner (M3).
type replicaView struct{ wal.View }

func (v replicaView) ReadPage(n uint32, page []byte) error {
	err := v.View.ReadPage(n, page)
	if errors.Is(err, wal.ErrDamaged) {
		return engine.CopyBehind{}
	}
	return err
}

func (rd *reader) ask() *voucher {
	rd.mu.Lock()
	defer rd.mu.Unlock()
	if rd.next == nil {
		rd.next = &voucher{done: make(chan struct{})}
	}
	if !rd.asking {
		rd.asking = true
		go rd.askWhileWanted()
	}
	return rd.next
}

func (rd *reader) askWhileWanted() {
	for {
		rd.mu.Lock()
		v := rd.next
		rd.next, rd.asking = nil, v != nil
		rd.mu.Unlock()
		if v == nil {
			return
		}
		v.watermark = rd.askOwner()
		close(v.done)
	}
}

func (rd *reader) askOwner() protocol.Position {
	// The owner counts this node towards its confirmation, so the check follows the reads' arrival.
	if member := rd.copy.Member(); !member.Confirms(rd.epoch) {
		return protocol.Position{}
	}
	network := rd.role.Network
	ctx, cancel := context.WithTimeout(context.Background(), network.Silence)
	defer cancel()
	question := &pb.Message{Object: rd.object, Body: &pb.Message_Vouch{Vouch: &pb.Vouch{Epoch: uint64(rd.epoch)}}}
	answer, _ := network.Request(ctx, rd.owner, peer.ProtocolLane, question)
	return answer.GetVouched().GetWatermark().Value()
}

func (rd *reader) awaitCopy(watermark protocol.Position) (length uint64, reached bool) {
	var timeout <-chan time.Time
	for {
		// Under the lock, so that no growth falls between the check and the wait.
		rd.mu.Lock()
		member := rd.copy.Member()
		if length, reached = member.ReadPoint(watermark); reached || member.Damaged {
			rd.mu.Unlock()
			return length, reached
		}
		if rd.grew == nil {
			rd.grew = make(chan struct{})
		}
		grew := rd.grew
		rd.mu.Unlock()
		if timeout == nil {
			timeout = time.After(catchUpWait)
		}
		select {
		case <-grew:
		case <-timeout:
			return 0, false
		}
	}
}

func (rd *reader) wake() {
	rd.mu.Lock()
	defer rd.mu.Unlock()
	if rd.grew != nil {
		close(rd.grew)
		rd.grew = nil
	}
}
