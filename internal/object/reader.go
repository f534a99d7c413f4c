package object

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// catchUpWait is how long a read waits for the copy to open, and to reach the watermark (R2).
	catchUpWait = 50 * time.Millisecond
	// readerIdleTime is how long a reader outlives its last call.
	readerIdleTime = 10 * time.Second
)

// reader serves reads from a replica's copy under one epoch. It is an engine.Host.
type reader struct {
	o        *Object
	epoch    protocol.Epoch
	owner    protocol.NodeID
	sql      SQL
	lastCall time.Duration
	// booked is the part of sql's usage that the node's book has been given.
	booked call.Usage
	// questions counts those that the owner was asked. vouched is the number of the last that it vouched for.
	questions uint64
	vouched   atomic.Uint64

	// asking is set while a question to the owner is under way. Reads that
	// arrive meanwhile share the next one, since the answer to this one may predate them (R3).
	asking bool
	next   *voucher
	grew   signal
}

// voucher is the owner's answer to one question: zero if it did not vouch.
type voucher struct {
	question  uint64
	done      chan struct{}
	watermark protocol.Position
}

// Read serves a request from the node's own copy, with owner vouching (R2). If it
// cannot, the error is engine.Rerouted. The epoch is the copy's if the owner has vouched for it since the request arrived, and else zero.
func (o *Object) Read(ctx context.Context, owner protocol.NodeID, request *call.Request, emit call.Emit) (*call.Response, protocol.Epoch, error) {
	var rd *reader
	var op *opening
	var running *atomic.Int32
	var earlier uint64
	choose := func() {
		if o.copy == nil {
			op = o.open()
		} else if rd = o.readerFor(owner); rd != nil {
			running, earlier = o.beginRead(), rd.questions
		}
	}
	if o.handle(choose); op != nil && o.Clock.WaitFor(ctx, catchUpWait, op.done) && op.err == nil {
		o.handle(choose)
	}
	if rd == nil {
		return nil, 0, engine.CopyBehind{}
	}
	defer running.Add(-1)
	response, err := rd.sql.Call(ctx, request, emit)
	if rd.vouched.Load() <= earlier {
		return response, 0, err // the copy may be of an object that was deleted long ago
	}
	return response, rd.epoch, err
}

// Resume serves the next request of a read transaction that this node holds as
// a replica. If it holds none, the error is engine.NoSession.
func (o *Object) Resume(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	var rd *reader
	var running *atomic.Int32
	o.handle(func() {
		if i := slices.IndexFunc(o.readers, func(rd *reader) bool { return rd.sql.Holds(request.GetStream()) }); i >= 0 {
			rd, running = o.readers[i].use(), o.beginRead()
		}
	})
	if rd == nil {
		return nil, engine.NoSession{}
	}
	defer running.Add(-1)
	return rd.sql.Call(ctx, request, emit)
}

// readerFor returns the reader for the epoch of the node's copy, or nil if it has none.
func (o *Object) readerFor(owner protocol.NodeID) *reader {
	epoch := o.copy.Member().Lineage.Head().Epoch
	if epoch == 0 || o.ctx.Err() != nil || o.draining.Load() {
		return nil
	}
	if n := len(o.readers); n == 0 || o.readers[n-1].epoch != epoch || o.readers[n-1].owner != owner {
		rd := &reader{o: o, epoch: epoch, owner: owner}
		rd.sql = o.OpenSQL(o.name, rd)
		o.holds.Add(1)
		o.readers = append(o.readers, rd)
	}
	return o.readers[len(o.readers)-1].use()
}

func (rd *reader) use() *reader {
	rd.lastCall = rd.o.Clock.Now()
	rd.o.lastCall.Store(int64(rd.lastCall))
	return rd
}

func (o *Object) closeReaders(finished func(*reader) bool) {
	o.readers = slices.DeleteFunc(o.readers, func(rd *reader) bool {
		if !finished(rd) {
			return false
		}
		rd.book()
		o.task(func() {
			rd.sql.Close()
			o.handle(rd.book)
		})
		o.Release()
		return true
	})
}

// Released implements engine.Host.
func (rd *reader) Released(ctx context.Context) (wal.View, engine.Ticket, error) {
	var v *voucher
	rd.o.handle(func() {
		if rd.next == nil {
			rd.next = &voucher{done: make(chan struct{})}
		}
		v = rd.next
		rd.ask()
	})
	if err := rd.o.Clock.Wait(ctx, v.done); err != nil {
		return nil, nil, err
	}
	if v.watermark.Epoch != rd.epoch {
		return nil, nil, engine.CopyBehind{}
	}
	rd.awaitCopy(ctx, v.watermark)
	view, err := rd.o.viewAt(v.watermark, engine.CopyBehind{})
	if err != nil {
		return nil, nil, engine.CopyBehind{}
	}
	return view, granted, nil
}

// ask asks the owner for its watermark, for as long as reads keep arriving.
func (rd *reader) ask() {
	if rd.asking {
		return
	}
	rd.asking = true
	rd.o.task(func() {
		for {
			var v *voucher
			rd.o.handle(func() {
				if v, rd.next, rd.asking = rd.next, nil, rd.next != nil; v != nil {
					rd.questions++
					v.question = rd.questions
				}
			})
			if v == nil {
				return
			}
			rd.askOwner(v)
		}
	})
}

// askOwner waits for one answer.
func (rd *reader) askOwner(v *voucher) {
	o := rd.o
	defer close(v.done)
	defer o.contain(nil)
	// The owner counts this node towards its confirmation, so the check follows the reads' arrival.
	if member := o.copy.Member(); !member.Confirms(rd.epoch) {
		return
	}
	ctx, cancel := o.Clock.WithTimeout(context.Background(), o.Settings.Silence())
	defer cancel()
	question := &pb.Message{Object: o.name, Body: &pb.Message_Vouch{Vouch: &pb.Vouch{Epoch: uint64(rd.epoch)}}}
	answer, _ := o.Peers.Request(ctx, rd.owner, peer.ProtocolLane, question)
	if v.watermark = answer.GetVouched().GetWatermark().Value(); v.watermark.Epoch == rd.epoch {
		rd.vouched.Store(v.question)
	}
}

// awaitCopy gives the copy a short while to reach the watermark.
func (rd *reader) awaitCopy(ctx context.Context, watermark protocol.Position) {
	o := rd.o
	for deadline := o.Clock.Now() + catchUpWait; ; {
		var grew <-chan struct{}
		o.handle(func() {
			member := o.copy.Member()
			if _, reached := member.ReadPoint(watermark); !reached && !member.Damaged {
				grew = rd.grew.next()
			}
		})
		if grew == nil || !o.Clock.WaitFor(ctx, deadline-o.Clock.Now(), grew) {
			return
		}
	}
}

// signal lets a handler wake whoever waits outside one. With no waiter it costs nothing.
type signal struct{ waited chan struct{} }

// next returns a channel that the next announce closes.
func (s *signal) next() <-chan struct{} {
	if s.waited == nil {
		s.waited = make(chan struct{})
	}
	return s.waited
}

func (s *signal) announce() {
	if s.waited != nil {
		close(s.waited)
		s.waited = nil
	}
}
