package node

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// Bounds on a scan, so that it never crowds out calls (T12).
const (
	scanWorkers       = 8
	scanChecksPerSec  = 1000
	maxScanInterval   = time.Minute
	scanRetryInterval = 3 * time.Second
)

// scanner walks the node's copies, adopting orphans (T12) and dropping idle copies (M1).
type scanner struct {
	*Node
	limiter *rate.Limiter

	mu sync.Mutex
	// settled has the copies that a sealed manifest was seen to cover, so that
	// a cold object costs no request.
	settled map[string]settledCopy
	// unfinished is set if this scan has left something to try again.
	unfinished bool
}

type settledCopy struct {
	head, bucket protocol.Position
	dropAt       time.Time
}

func (n *Node) requestScan() {
	select {
	case n.rescan <- struct{}{}:
	default:
	}
}

func (n *Node) scanCopies() {
	s := &scanner{Node: n, limiter: rate.NewLimiter(scanChecksPerSec, scanWorkers)}
	interval := max(min(maxScanInterval, n.settings.ReplicaIdle/2), tidyInterval)
	retry := scanRetryInterval
	for wait := interval; ; {
		thorough := s.unfinished
		select {
		case <-n.rescan:
			thorough, retry = true, scanRetryInterval
		case <-time.After(wait):
		case <-n.ctx.Done():
			return
		}
		s.scan(thorough)
		if wait = interval; s.unfinished {
			wait, retry = min(interval, retry), min(2*retry, maxScanInterval)
		}
	}
}

// scan checks each copy. A thorough scan follows a change of membership, and
// trusts nothing that it saw before.
func (s *scanner) scan(thorough bool) {
	names, err := s.store.Names()
	s.copies.Store(int64(len(names)))
	before := s.settled
	s.settled, s.unfinished = map[string]settledCopy{}, err != nil
	var group errgroup.Group
	group.SetLimit(scanWorkers)
	check := func(do func() error) {
		group.Go(func() error {
			if s.ctx.Err() == nil && do() != nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.unfinished = true
			}
			return nil
		})
	}
	for _, object := range names {
		if known, ok := before[object]; ok && !thorough && time.Now().Before(known.dropAt) {
			s.remember(object, known)
		} else if s.slots.get(object) == nil {
			check(func() error { return s.checkCopy(object, known, thorough) })
		}
	}
	if thorough {
		// Dead leases name the orphans of which no live node has a copy.
		check(s.sweepLeases)
	}
	_ = group.Wait()
}

func (s *scanner) remember(object string, c settledCopy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settled[object] = c
}

func (s *scanner) checkCopy(object string, known settledCopy, thorough bool) error {
	c, err := s.replica.Copy(object)
	if err != nil {
		return err
	}
	head, idle := c.Member().Lineage.Head(), time.Since(c.LastChange())
	c.Release()
	expired := idle >= s.settings.ReplicaIdle

	if known.bucket.IsZero() || known.head != head {
		if !thorough && !expired && idle < maxScanInterval {
			return nil
		}
		known = settledCopy{head: head, dropAt: time.Now().Add(s.settings.ReplicaIdle - idle)}
		owned, err := s.hasOwner(object)
		if err != nil || owned && !expired {
			return err
		}
		m, err := s.archive.Manifest(s.ctx, object)
		switch {
		case err != nil:
			return err
		case owned:
			s.forget(object, m.Position(), m.Sealed)
			return nil
		case !m.Settled():
			return s.adopt(object)
		}
		known.bucket = m.Position()
		// Nothing can continue a copy that a deletion or an import has replaced.
		expired = expired || m.Lineage.Base().Epoch > head.Epoch && m.Lineage.Starts[0].From.IsZero()
	}
	if !expired || !s.forget(object, known.bucket, true) {
		s.remember(object, known)
	}
	return nil
}

func (s *scanner) forget(object string, bucket protocol.Position, sealed bool) bool {
	return s.slots.get(object) == nil && s.replica.Forget(object, bucket, sealed)
}

func (s *scanner) hasOwner(object string) (bool, error) {
	if err := s.limiter.Wait(s.ctx); err != nil {
		return false, err
	}
	if !s.placement.Healthy() {
		return false, errPlacementDown
	}
	lease, err := s.placement.Holder(s.ctx, object)
	return lease.Holder != "" && lease.Holder != s.id && !s.surelyDead(lease.Holder), err
}

func (s *scanner) sweepLeases() error {
	objects, failure := s.placement.Sweep(s.ctx)
	for _, object := range objects {
		if !validName(object) || !s.Responsible(object) || s.limiter.Wait(s.ctx) != nil {
			continue
		}
		m, err := s.archive.Manifest(s.ctx, object)
		if err == nil && m.Settled() {
			err = s.placement.FreeDead(s.ctx, object)
		} else if err == nil {
			err = s.adopt(object)
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

// adopt gives an orphan an owner that will seal it.
func (n *Node) adopt(object string) error {
	ctx, cancel := context.WithTimeout(n.ctx, n.settings.AckGate)
	defer cancel()
	other, err := n.adoptHere(ctx, object)
	if other == "" {
		return err
	}
	return n.control(ctx, other, pb.Control_KIND_ADOPT, object, nil)
}

// adoptHere claims an orphan, or names the node that should. It never accepts
// a loss: nobody is waiting, and the absent members may yet return.
func (n *Node) adoptHere(ctx context.Context, object string) (other protocol.NodeID, err error) {
	s, fresh, err := n.slots.enter(object, wants{})
	if !fresh {
		return "", err
	}
	s.orphan.Store(true)
	go n.occupy(s)
	if err := await(ctx, s.ready); err != nil {
		return "", err
	}
	return s.node, s.err
}
