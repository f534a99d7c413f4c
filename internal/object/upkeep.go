package object

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	upkeepInterval = 250 * time.Millisecond
	// An object in which nothing has happened for so many looks gets only one look in so many.
	calmLooks = 4
	// orphanLinger lets calls that were waiting out a failover reach an adopted
	// object before it is sealed, and has to be opened a second time.
	orphanLinger = 8 * time.Second
	// idleCompactTime is how long an idle object's seal waits for a rotation.
	idleCompactTime = 5 * time.Minute
	// maxProbes is how many other nodes are asked whether the bucket works for them.
	maxProbes = 2
	// lastProbeTime is short, since calls have been failing for two whole waits by then.
	lastProbeTime = 3 * time.Second
)

var errBucketCutOff = errors.New("the bucket takes other nodes' writes, but not this one's")

// upkeep looks over the objects in the table a few times a second, in a task of its own.
type upkeep struct {
	table *Table
	// dead lists the nodes that were surely dead at the last look.
	dead []protocol.NodeID
	// looks is how many there have been.
	looks int
	// Each is set while a task does that work. The next look finds what it has left.
	sealing, handingOver atomic.Bool
}

// idleResidency is a residency, with how long it had had no call when it was looked at.
type idleResidency struct {
	*Residency
	idle time.Duration
}

// findings are what one look has found of the residencies that are not ending.
type findings struct {
	// expired have been idle for too long, and active are the rest.
	expired, active []idleResidency
	// starved refuse calls until the bucket works.
	starved []*Residency
}

func (u *upkeep) run() {
	t := u.table
	for clock.Sleep(t.ctx, t.Clock, upkeepInterval) {
		u.noticeDeaths()
		failing := t.Disk.Health() != nil
		u.looks++
		// To hand objects over, or to pick the idlest, takes them all.
		found := u.look(u.looks%calmLooks == 0 || failing || int(t.claims.Load()) > t.Settings.MaxResident)
		t.Accountant.PostDue()
		due := found.expired
		if surplus := len(found.active) - t.Settings.MaxResident; surplus > 0 {
			slices.SortStableFunc(found.active, func(a, b idleResidency) int { return cmp.Compare(b.idle, a.idle) })
			due = append(due, found.active[:surplus]...)
		}
		switch {
		case failing && len(found.active)+len(due) > 0 && len(t.Members.Others("")) > 0:
			u.start(&u.handingOver, func() { u.handOver(slices.Concat(found.active, found.expired)) })
		case len(due)+len(found.starved) > 0:
			u.start(&u.sealing, func() { u.sealIdle(due, found.starved) })
		}
	}
}

func (u *upkeep) start(busy *atomic.Bool, work func()) {
	if !busy.Swap(true) {
		u.table.chore(func() {
			defer busy.Store(false)
			work()
		})
	}
}

// look enters each object's handler, a calm one's only if it is thorough. It closes idle
// readers, books usage, drops the objects that nothing uses, and sorts the residencies.
func (u *upkeep) look(thorough bool) (found findings) {
	t, now := u.table, u.table.Clock.Now()
	var spare []*Object
	for _, o := range t.all() {
		if !thorough && o.calm.Load() >= calmLooks {
			continue
		}
		o.handleCalmly(func() {
			o.closeReaders(func(rd *reader) bool { return now-rd.lastCall > readerIdleTime && !rd.sql.Busy() })
			for _, rd := range o.readers {
				rd.book()
			}
			if o.residency != nil {
				o.residency.tellUsageIfDue()
			}
			// A call counts its usage as it ends, which takes no handler.
			if o.busy() {
				o.calm.Store(0)
			} else if o.calm.Load() < calmLooks {
				o.calm.Add(1)
			}
			if o.unheldSince(now-lingerTime) && !o.reluctant.active(now) {
				spare = append(spare, o)
			}
			if r := o.residency; r != nil && !r.sealing && !r.claim.reserved {
				r.followLevel()
				found.add(r)
			}
		})
	}
	if len(spare) > 0 {
		t.drop(spare, now-lingerTime)
	}
	return found
}

func (f *findings) add(r *Residency) {
	idle, limit := r.idle(), r.o.Settings.Idle
	if r.claim.orphan && time.Duration(r.o.lastCall.Load()) < r.began {
		limit = min(limit, orphanLinger)
	}
	if idle >= limit && (idle >= limit+idleCompactTime || !r.compact()) {
		f.expired = append(f.expired, idleResidency{r, idle})
	} else {
		f.active = append(f.active, idleResidency{r, idle})
	}
	if r.starved() {
		f.starved = append(f.starved, r)
	}
}

// starved reports whether calls fail for want of the bucket: it has too little of the WAL, or the copy too little of the base.
func (r *Residency) starved() bool { return !r.ended && (r.machine.Backlogged() || r.lacksChunks) }

// idle is how long the residency has had no call and no open session. It needs no handler.
func (r *Residency) idle() time.Duration {
	if r.sql.Busy() || r.o.Clock.Now() < time.Duration(r.awakeUntil.Load()) {
		return 0
	}
	return r.o.Clock.Now() - max(r.began, time.Duration(r.o.lastCall.Load()))
}

// noticeDeaths looks for orphans as soon as a node is surely dead, rather than when its leases lapse.
func (u *upkeep) noticeDeaths() {
	var dead []protocol.NodeID
	for _, node := range u.table.Members.Nodes() {
		if u.table.Members.SurelyDead(node.ID) {
			if dead = append(dead, node.ID); !slices.Contains(u.dead, node.ID) {
				u.table.scanner.noticeDeparture()
			}
		}
	}
	u.dead = dead
}

// sealIdle waits while it seals what is due. Through an outage of the bucket objects
// stay resident: a seal that cannot land would stop them, and nobody could open them again.
func (u *upkeep) sealIdle(due []idleResidency, starved []*Residency) {
	t := u.table
	if !t.BucketTakesWrites(t.ctx) {
		u.giveUpIfCutOff(starved)
		return
	}
	clock.Each(t.Clock, maxSeals, due, func(r idleResidency) {
		// Time has passed, and a call may have come.
		if r.Residency.idle() >= r.idle && t.ctx.Err() == nil {
			r.seal(t.ctx, t.fullGrace())
		}
	})
}

// handOver waits while it gives up every object, because the disk is failing (T13).
// Once no seal has landed for a whole gate the rest end at once, since on a disk
// that hangs each would take as long.
func (u *upkeep) handOver(all []idleResidency) {
	t := u.table
	if !t.BucketTakesWrites(t.ctx) {
		return
	}
	ctx, giveUp := context.WithCancel(t.ctx)
	defer giveUp()
	var landed atomic.Int64
	landed.Store(int64(t.Clock.Now()))
	clock.Each(t.Clock, maxSeals, all, func(r idleResidency) {
		if r.seal(ctx, t.fullGrace()) {
			landed.Store(int64(t.Clock.Now()))
		} else if t.Clock.Now()-time.Duration(landed.Load()) >= t.Settings.AckGate {
			giveUp()
		}
	})
}

// giveUpIfCutOff waits while it asks other nodes about the bucket, which refuses
// this one. If it takes their writes, they get the objects that are starved here (T13).
func (u *upkeep) giveUpIfCutOff(starved []*Residency) {
	if len(starved) == 0 {
		return
	}
	t := u.table
	others := t.Members.Others(starved[0].o.name)
	worksElsewhere := slices.ContainsFunc(others[:min(len(others), maxProbes)], func(id protocol.NodeID) bool {
		ctx, cancel := t.Clock.WithTimeout(t.ctx, patience)
		defer cancel()
		_, err := t.Order(ctx, id, &pb.Control{Kind: pb.Control_KIND_PROBE}, "")
		return err == nil
	})
	// An outage for all may have ended between the two probes.
	ctx, cancel := t.Clock.WithTimeout(t.ctx, lastProbeTime)
	defer cancel()
	if !worksElsewhere || t.BucketTakesWrites(ctx) {
		return
	}
	for _, r := range starved {
		r.o.handle(func() {
			if r.starved() {
				r.o.markUnfit(errBucketCutOff)
				r.end(errBucketCutOff.Error())
			}
		})
	}
}
