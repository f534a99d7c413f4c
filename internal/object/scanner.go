package object

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

// Bounds on a scan, so that it never crowds out calls (T12).
const (
	scanWorkers = 8
	// scanPause comes before each worker's request to etcd: 1,000 a second in all.
	scanPause = scanWorkers * time.Millisecond
	// scanBatch is how many objects of a long list are checked before a request gets its turn.
	scanBatch         = 256
	maxScanInterval   = time.Minute
	scanRetryInterval = 3 * time.Second
	// ownerTrustTime is how long a node that stays registered is taken to keep an object.
	ownerTrustTime = 10 * time.Minute
	// claimTime is longer than a claim lasts that fails.
	claimTime = 3 * patience
)

// scanner walks the node's copies, adopting orphans (T12), mending damage (M3) and dropping idle
// copies (M1). It asks etcd only about those whose owner has gone, or has not been seen for long.
type scanner struct {
	table  *Table
	wanted chan struct{}
	copies atomic.Int64
	// unfinished is set if a scan has left something to try again, and sweepDue until the dead leases have been followed.
	unfinished, sweepDue atomic.Bool
	// swept is when they last were.
	swept time.Duration

	mu sync.Mutex
	// settled has the copies that a sealed manifest was seen to cover, so that
	// a cold object costs no request.
	settled map[string]settledCopy
	// suspects are checked at the next look, whatever is known of them.
	suspects map[string]bool
	// tried has the orphans that this round has held a vote for.
	tried sync.Map
}

type settledCopy struct {
	head, bucket protocol.Position
	dropAt       time.Duration
}

func newScanner(t *Table) *scanner {
	s := &scanner{table: t, wanted: make(chan struct{}, 1), settled: map[string]settledCopy{}, suspects: map[string]bool{}}
	s.noticeDeparture()
	return s
}

// request asks for a look at the copies in doubt. It never waits, nor do the four that follow.
func (s *scanner) request() { nudge(s.wanted) }

// retry has a copy checked again after a pause, or at the next request.
func (s *scanner) retry(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspects[name] = true
	s.unfinished.Store(true)
}

func (s *scanner) suspect(name string) {
	s.retry(name)
	s.request()
}

func (s *scanner) noticeDeparture() {
	s.sweepDue.Store(true)
	s.request()
}

// noticeChange takes the nodes as they were before one. A node that comes orphans nothing, but may be the voter that an orphan waits for.
func (s *scanner) noticeChange(before []placement.Node) {
	members := s.table.Members
	if slices.ContainsFunc(before, func(n placement.Node) bool { return members.Registration(n.ID) != n.Registration }) {
		s.noticeDeparture()
	} else if s.unfinished.Load() || len(s.table.unvoted.names()) > 0 {
		s.request()
	}
}

func (s *scanner) run() {
	t := s.table
	interval := max(min(maxScanInterval, t.Settings.ReplicaIdle/2), upkeepInterval)
	for nextWalk, retry, walked := t.Clock.Now(), scanRetryInterval, false; t.ctx.Err() == nil; {
		s.unfinished.Store(false)
		s.tried.Clear()
		s.checkDoubtful()
		if t.Clock.Now() >= nextWalk || !walked {
			walked = s.walk(!walked) || walked
			nextWalk = t.Clock.Now() + interval
		}
		s.followStrays()
		wait := nextWalk - t.Clock.Now()
		if s.unfinished.Load() {
			wait, retry = min(wait, retry), min(2*retry, maxScanInterval)
		}
		if t.Clock.WaitFor(t.ctx, max(wait, upkeepInterval), s.wanted) {
			retry = scanRetryInterval
		}
	}
}

// checkDoubtful checks the copies whose owner has gone, and those that were left to try again. It
// opens no other: a node that has just lost a peer has better things to do.
func (s *scanner) checkDoubtful() {
	t := s.table
	s.mu.Lock()
	suspects := slices.Sorted(maps.Keys(s.suspects))
	clear(s.suspects)
	s.mu.Unlock()
	s.mendOwn(suspects)
	names := slices.Concat(suspects, t.owners.where(func(owner knownOwner) bool { return !t.isPresent(owner) }))
	slices.Sort(names)
	s.checkCopies(slices.Compact(names), true)
}

// walk lists the copies, and checks those that are due. The first is thorough. It reports whether it could list them.
func (s *scanner) walk(first bool) (listed bool) {
	t, now := s.table, s.table.Clock.Now()
	t.forgetCallsBefore(now - t.Settings.ReplicaIdle)
	names, err := t.Disk.Names()
	if s.note("list the copies", "", err); err != nil {
		return false
	}
	s.copies.Store(int64(len(names)))
	t.owners.keepOnly(names, now-maxScanInterval)
	s.mu.Lock()
	before := s.settled
	s.settled = map[string]settledCopy{}
	due := slices.DeleteFunc(names, func(name string) bool {
		known, settled := before[name]
		if settled {
			s.settled[name] = known
		}
		owner := t.owners.get(name)
		return settled && now < known.dropAt && owner.id == "" || t.isPresent(owner) && !owner.unproven && now-owner.seen < min(ownerTrustTime, t.Settings.ReplicaIdle)
	})
	s.mu.Unlock()
	inBatches(due, s.wanted, s.checkDoubtful, func(names []string) { s.checkCopies(names, first) })
	return true
}

// inBatches works through a list that may be long. A request that comes meanwhile has its urgent
// part done between two batches, since the bound on loss may wait for it, and stays due for the rest.
func inBatches(names []string, requests chan struct{}, urgent func(), check func([]string)) {
	asked := false
	for len(names) > scanBatch {
		check(names[:scanBatch])
		names = names[scanBatch:]
		select {
		case <-requests:
			asked = true
			urgent()
		default:
		}
	}
	if check(names); asked {
		nudge(requests)
	}
}

// checkCopies leaves those that have changed lately alone, unless it is thorough.
func (s *scanner) checkCopies(names []string, thorough bool) {
	s.each(names, func(ctx context.Context, o *Object) error {
		s.mu.Lock()
		known := s.settled[o.name]
		delete(s.settled, o.name)
		s.mu.Unlock()
		err := s.checkCopy(ctx, o, known, thorough)
		if err != nil {
			s.retry(o.name)
		}
		return err
	})
}

// each checks objects side by side, each within the gate, but for those that this node is claiming.
func (s *scanner) each(names []string, check func(context.Context, *Object) error) {
	t := s.table
	clock.Each(t.Clock, scanWorkers, names, func(name string) {
		o, err := t.visit(name)
		if err != nil {
			return
		}
		defer o.Release()
		defer o.contain(nil)
		if _, claimed := o.Peek(); !claimed {
			ctx, cancel := t.Clock.WithTimeout(t.ctx, t.Settings.AckGate)
			defer cancel()
			s.note("check for an orphan or an idle copy", name, check(ctx, o))
		}
	})
}

func (s *scanner) note(step, object string, err error) {
	if errors.Is(err, errPlacementDown) {
		// That is one failure of the node, and not one of each copy.
		object = ""
	}
	if s.table.Failures.Note(step, object, err); err != nil {
		s.unfinished.Store(true)
	}
}

func (s *scanner) checkCopy(ctx context.Context, o *Object, known settledCopy, thorough bool) error {
	if err := o.awaitCopy(ctx); err != nil {
		return err
	}
	damaged, was := o.copy.Member().Damaged, o.owners.get(o.name)
	head, idle, now := o.copy.Member().Lineage.Head(), o.copy.Unchanged(), o.Clock.Now()
	unread := idle
	if called := o.lastCall.Load(); called != 0 {
		unread = min(idle, now-time.Duration(called))
	}
	expired := unread >= o.Settings.ReplicaIdle
	forget := func(bucket protocol.Position, sealed bool) (forgotten bool) {
		o.handle(func() { forgotten = o.forget(bucket, sealed) })
		return forgotten
	}

	if known.bucket.IsZero() || known.head != head {
		if !thorough && !expired && !damaged && !was.unproven && idle < maxScanInterval {
			return nil
		}
		known = settledCopy{head: head, dropAt: now + o.Settings.ReplicaIdle - unread}
		owner, err := s.ownerOf(ctx, o, !expired && !damaged)
		if err != nil || owner != "" && !expired && !damaged {
			return err
		}
		m, err := o.Archive.Manifest(ctx, o.name)
		if err != nil {
			return err
		}
		o.unvoted.review(o.name, m.Manifest)
		switch o.noticePurge(m, head.Epoch); {
		case owner != "" && damaged && m.Set.Has(o.Self) && !m.Settled():
			// The owner of an idle object sends no flight that would find it. The next look sees whether the lay came.
			o.Peers.Send(owner, &pb.Message{Object: o.name, Body: pb.NewReply(protocol.Reply{Kind: protocol.NeedGeneration, Epoch: m.Epoch})})
			s.retry(o.name)
			return nil
		case owner != "":
			forget(m.Position(), m.Sealed)
			return nil
		case !m.Settled():
			return s.adopt(ctx, o, m.Manifest)
		}
		known.bucket = m.Position()
		// Nothing can continue a copy that a deletion or an import has replaced.
		expired = expired || m.Lineage.Base().Epoch > head.Epoch && m.Lineage.Starts[0].From.IsZero()
	}
	o.owners.forget(o.name, was)
	if !expired && !damaged || !forget(known.bucket, true) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.settled[o.name] = known
	}
	return nil
}

// ownerOf returns the other node that owns an object, if one does. If it may trust what it knows, it spares etcd.
func (s *scanner) ownerOf(ctx context.Context, o *Object, trust bool) (protocol.NodeID, error) {
	if known := o.owners.get(o.name); trust && o.trusts(known) {
		return known.id, nil
	}
	lease, err := s.leaseOf(ctx, o)
	if err != nil || lease.Holder == "" || lease.Holder == o.Self || o.Members.SurelyDead(lease.Holder) {
		return "", err
	}
	// An owner that was only cut off goes on under its epoch. A claimant that misses its vote keeps a list of its own.
	o.unvoted.remove(o.name)
	was, now := o.owners.get(o.name), o.Clock.Now()
	if was.id != lease.Holder || was.registration != lease.Registration {
		o.owners.set(o.name, knownOwner{lease.Holder, lease.Registration, now, true})
	} else if !was.unproven || now-was.seen >= claimTime {
		o.owners.set(o.name, knownOwner{lease.Holder, lease.Registration, now, false})
	}
	return lease.Holder, nil
}

// leaseOf asks etcd, at the scanner's pace.
func (s *scanner) leaseOf(ctx context.Context, o *Object) (placement.Lease, error) {
	if !clock.Sleep(ctx, o.Clock, scanPause) || !o.Placement.Healthy() {
		return placement.Lease{}, cmp.Or(ctx.Err(), errPlacementDown)
	}
	return o.Placement.Holder(ctx, o.name)
}

func (s *shared) isPresent(owner knownOwner) bool {
	return owner.registration != 0 && owner.registration == s.Members.Registration(owner.id) && !s.Members.SurelyDead(owner.id)
}

// trusts reports whether an owner is still there, and has been seen lately: in etcd, or by a flight. The copy must be open.
func (o *Object) trusts(owner knownOwner) bool {
	return o.isPresent(owner) && !owner.unproven && !o.unvoted.has(o.name) && min(o.Clock.Now()-owner.seen, o.copy.Unchanged()) < ownerTrustTime
}

// mendOwn ends the residencies whose copies are damaged, so that the next look has them taken over from sound ones.
// That look also has the objects that are being claimed, which this one passes over.
func (s *scanner) mendOwn(names []string) {
	for _, name := range names {
		if o := s.table.find(name); o != nil {
			o.handle(func() {
				if o.residency == nil && len(o.claims) > 0 || o.residency != nil && !o.residency.checkCopy() {
					s.retry(name)
				}
			})
			o.Release()
		}
	}
}
