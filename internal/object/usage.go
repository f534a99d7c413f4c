package object

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/usage"
)

// This file is one object's part in counting usage (A1 to A4). Nothing else depends on it.

const (
	// An owner tells its members a total that has changed every tellInterval, and any other every retellInterval.
	tellInterval, retellInterval = 400 * time.Millisecond, 30 * time.Second
	// collectTime bounds a seal's wait for its replicas, and lastReadsTime a replica's for its running reads.
	collectTime, lastReadsTime = time.Second, 250 * time.Millisecond
)

// account is a residency's count of its object's usage.
type account struct {
	// others is what earlier residencies, and this one's replicas, have served.
	others call.Usage
	// deleted is the epoch that ended the last object of this name.
	deleted protocol.Epoch
	// readers lists the replicas that have been vouched for.
	readers []protocol.NodeID
	// closed is set once a seal has fixed the total.
	closed bool
	told   call.Usage
	toldAt time.Duration
}

func (r *Residency) used() call.Usage { return r.account.others.Plus(r.sql.Usage()) }

// inherited is the total that a claimant of m starts from (A3).
func (o *Object) inherited(m *archive.Manifest) call.Usage {
	if !m.Exists() {
		return call.Usage{}
	}
	if told := o.Accountant.Total(o.name); !m.Sealed && told.Epoch > m.LastDeletion {
		return usage.Highest(m.Usage, told.Usage)
	}
	return m.Usage
}

// credit is the accountant's Credit.
func (t *Table) credit(e usage.Entry) (taken bool) {
	if o := t.find(e.Object); o != nil {
		defer o.Release()
		o.handle(func() { taken = o.residency != nil && o.residency.addServed(e) })
	}
	return taken
}

// addServed counts a replica's reads, or reports that they are for another owner.
func (r *Residency) addServed(e usage.Entry) (taken bool) {
	a := &r.account
	if a.closed || e.Epoch > r.epoch {
		return false
	}
	if e.Epoch > a.deleted {
		a.others = a.others.Plus(e.Usage)
	}
	return true
}

func (r *Residency) tellUsageIfDue() {
	a := &r.account
	if quiet := r.o.Clock.Now() - a.toldAt; a.toldAt == 0 || quiet >= retellInterval || quiet >= tellInterval && r.used() != a.told {
		r.tellUsage()
	}
}

// tellUsage gives the total to every member's book, this node's included.
func (r *Residency) tellUsage() {
	o, m := r.o, r.machine.Manifest()
	total := usage.Entry{Object: o.name, Epoch: r.epoch, Usage: r.used(), Sealed: m.Sealed}
	r.account.told, r.account.toldAt = total.Usage, o.Clock.Now()
	o.Accountant.Hear(o.Clock.Now(), o.Self, total)
	for _, id := range m.Set.Members {
		if id != o.Self {
			o.Accountant.Tell(id, total)
		}
	}
}

// closeAccount waits a short while for the replicas to report. The owner has stopped vouching by now (A2).
func (r *Residency) closeAccount() {
	o := r.o
	var readers []protocol.NodeID
	o.handle(func() { readers, r.account.readers = r.account.readers, nil })
	if readers = slices.DeleteFunc(readers, o.Accountant.Slow); len(readers) > 0 {
		ctx, cancel := o.Clock.WithTimeout(r.ctx, collectTime)
		defer cancel()
		clock.Each(o.Clock, len(readers), readers, func(id protocol.NodeID) {
			letter := usage.Letter{Totals: []usage.Entry{{Object: o.name, Epoch: r.epoch}}}
			_, err := o.Order(ctx, id, &pb.Control{Kind: pb.Control_KIND_COLLECT, Letter: letter.Message(o.Self)}, o.name)
			if err != nil && ctx.Err() != nil && r.ctx.Err() == nil {
				o.Accountant.MarkSlow(id)
			}
		})
	}
	o.handle(func() { r.account.closed = true })
}

// beginRead counts a call on a reader as running, until its caller subtracts 1.
func (o *Object) beginRead() *atomic.Int32 {
	if o.reads == nil {
		o.reads = new(atomic.Int32)
	}
	o.reads.Add(1)
	return o.reads
}

// book enters what the reader has served since the last time.
func (rd *reader) book() {
	if used := rd.sql.Usage(); used != rd.booked {
		rd.o.Accountant.Owe(rd.o.Clock.Now(), rd.owner, usage.Entry{Object: rd.o.name, Epoch: rd.epoch, Usage: used.Since(rd.booked)})
		rd.booked = used
	}
}

// ReportReads waits until an owner that is sealing has been offered all the reads that it vouched for.
func (o *Object) ReportReads(ctx context.Context, from *pb.Letter) {
	// Reads that begin from here on get no voucher, and must not prolong the wait.
	var running *atomic.Int32
	o.handle(func() { running, o.reads = o.reads, nil })
	for deadline := o.Clock.Now() + lastReadsTime; running != nil && running.Load() > 0 && o.Clock.Now() < deadline; {
		if !clock.Sleep(ctx, o.Clock, time.Millisecond) {
			return
		}
	}
	o.handle(func() {
		for _, rd := range o.readers {
			rd.book()
		}
	})
	owner := protocol.NodeID(from.GetFrom())
	for _, e := range usage.LetterOf(from).Totals {
		o.Accountant.Owe(o.Clock.Now(), owner, usage.Entry{Object: o.name, Epoch: e.Epoch})
	}
	o.Accountant.Post(ctx, owner)
}
