package object

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// Bounds on a scan, so that it never crowds out calls (T12).
const (
	scanWorkers = 8
	// scanPause comes before each worker's request to etcd: 1,000 a second in all.
	scanPause         = scanWorkers * time.Millisecond
	maxScanInterval   = time.Minute
	scanRetryInterval = 3 * time.Second
)

// scanner walks the node's copies, adopting orphans (T12) and dropping idle
// copies (M1). All but request wait.
type scanner struct {
	table  *Table
	wanted chan struct{}
	copies atomic.Int64
	// unfinished is set if a scan has left something to try again.
	unfinished atomic.Bool

	mu sync.Mutex
	// settled has the copies that a sealed manifest was seen to cover, so that
	// a cold object costs no request.
	settled map[string]settledCopy
}

type settledCopy struct {
	head, bucket protocol.Position
	dropAt       time.Duration
}

// request asks for a thorough scan.
func (s *scanner) request() {
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

func (s *scanner) run() {
	t := s.table
	interval := max(min(maxScanInterval, t.Settings.ReplicaIdle/2), upkeepInterval)
	for wait, retry := interval, scanRetryInterval; ; {
		requested := t.Clock.WaitFor(t.ctx, wait, s.wanted)
		if t.ctx.Err() != nil {
			return
		}
		if requested {
			retry = scanRetryInterval
		}
		s.scan(s.unfinished.Swap(false) || requested)
		if wait = interval; s.unfinished.Load() {
			wait, retry = min(interval, retry), min(2*retry, maxScanInterval)
		}
	}
}

// scan checks each copy. A thorough scan follows a change of membership, and
// trusts nothing that it saw before.
func (s *scanner) scan(thorough bool) {
	t, now := s.table, s.table.Clock.Now()
	t.forgetCallsBefore(now - t.Settings.ReplicaIdle)
	names, err := t.Disk.Names()
	s.note("list the copies", "", err)
	s.copies.Store(int64(len(names)))
	before := s.settled
	s.settled = map[string]settledCopy{}
	var due []string
	for _, name := range names {
		if known, ok := before[name]; ok && !thorough && now < known.dropAt {
			s.settled[name] = known
		} else {
			due = append(due, name)
		}
	}
	s.each(due, func(ctx context.Context, o *Object) error { return s.checkCopy(ctx, o, before[o.name], thorough) })
	if thorough {
		s.sweepLeases()
	}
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
		if !thorough && !expired && idle < maxScanInterval {
			return nil
		}
		known = settledCopy{head: head, dropAt: now + o.Settings.ReplicaIdle - unread}
		owned, err := s.hasOwner(ctx, o)
		if err != nil || owned && !expired {
			return err
		}
		m, err := o.Archive.Manifest(ctx, o.name)
		if err != nil {
			return err
		}
		switch o.noticePurge(m, head.Epoch); {
		case owned:
			forget(m.Position(), m.Sealed)
			return nil
		case !m.Settled():
			return s.adopt(ctx, o)
		}
		known.bucket = m.Position()
		// Nothing can continue a copy that a deletion or an import has replaced.
		expired = expired || m.Lineage.Base().Epoch > head.Epoch && m.Lineage.Starts[0].From.IsZero()
	}
	if !expired || !forget(known.bucket, true) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.settled[o.name] = known
	}
	return nil
}

func (s *scanner) hasOwner(ctx context.Context, o *Object) (bool, error) {
	if !clock.Sleep(ctx, o.Clock, scanPause) || !o.Placement.Healthy() {
		return false, cmp.Or(ctx.Err(), errPlacementDown)
	}
	lease, err := o.Placement.Holder(ctx, o.name)
	return lease.Holder != "" && lease.Holder != o.Self && !o.Members.SurelyDead(lease.Holder), err
}

// sweepLeases follows the dead leases, which name the orphans of which no live node has a copy.
func (s *scanner) sweepLeases() {
	t := s.table
	names, err := t.Placement.Sweep(t.ctx)
	s.note("list the dead leases", "", err)
	names = slices.DeleteFunc(names, func(name string) bool { return !call.IsObjectName(name) || !t.Members.Responsible(name) })
	s.each(names, func(ctx context.Context, o *Object) error {
		clock.Sleep(ctx, o.Clock, scanPause)
		m, err := o.Archive.Manifest(ctx, o.name)
		switch {
		case err != nil:
			return err
		case m.Settled():
			return o.Placement.FreeDead(ctx, o.name)
		}
		return s.adopt(ctx, o)
	})
}

// adopt gives an orphan an owner that will seal it.
func (s *scanner) adopt(ctx context.Context, o *Object) error {
	other, err := o.Adopt(ctx)
	if other != "" {
		_, err = o.Order(ctx, other, &pb.Control{Kind: pb.Control_KIND_ADOPT}, o.name)
	}
	return err
}
