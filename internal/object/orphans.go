package object

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// This file is how the scanner gives orphans an owner (T12). All of it waits.

const (
	sweepChore = "/sweep"
	// successorRetryInterval never grows, unlike the scanner's: the bound on loss waits behind it.
	successorRetryInterval = time.Second
)

// findSuccessor has the scanner look at an object whose owner here was fenced, as soon as the
// bucket answers. The claimant may be dead, and then nobody ships what the bucket lacks.
func (o *Object) findSuccessor() {
	for {
		ctx, cancel := o.Clock.WithTimeout(o.ctx, patience)
		_, err := o.Archive.Manifest(ctx, o.name)
		cancel()
		if err == nil || archive.Unreadable(err) || !clock.Sleep(o.ctx, o.Clock, successorRetryInterval) {
			o.scanner.suspect(o.name)
			return
		}
	}
}

// followStrays checks the objects of which no live node may have a copy: those with dead
// leases, those that wait for a vote, and the node's loose ends.
func (s *scanner) followStrays() {
	t := s.table
	strays := slices.Concat(t.unvoted.names(), t.looseEnds.names())
	// One node's listing serves all. It comes last, since by now the members have taken most orphans.
	// The others keep it due, in case it falls to them.
	if t.Members.Responsible(sweepChore) && (s.sweepDue.Swap(false) || t.Clock.Now()-s.swept > ownerTrustTime) {
		s.swept = t.Clock.Now()
		dead, err := t.Placement.Sweep(t.ctx)
		s.note("list the dead leases", "", s.sweepAgainIf(err))
		strays = append(strays, slices.DeleteFunc(dead, func(name string) bool { return !call.IsObjectName(name) })...)
	}
	slices.Sort(strays)
	follow := func(ctx context.Context, o *Object) error {
		if t.looseEnds.has(o.name) {
			return s.followLooseEnd(ctx, o)
		}
		return s.sweepAgainIf(s.followStray(ctx, o))
	}
	inBatches(slices.Compact(strays), s.wanted, s.checkDoubtful, func(names []string) { s.each(names, follow) })
}

func (s *scanner) sweepAgainIf(err error) error {
	if err != nil {
		s.sweepDue.Store(true)
	}
	return err
}

func (s *scanner) followStray(ctx context.Context, o *Object) error {
	if owner, err := s.ownerOf(ctx, o, false); err != nil || owner != "" {
		return err
	}
	m, err := o.Archive.Manifest(ctx, o.name)
	if err != nil {
		return err
	}
	if o.unvoted.review(o.name, m.Manifest); m.Settled() {
		return o.Placement.FreeDead(ctx, o.name)
	}
	// A member has the bytes.
	members := slices.DeleteFunc(o.Members.Others(o.name), func(id protocol.NodeID) bool { return !m.Set.Has(id) })
	if len(members) > 0 && !m.Set.Has(o.Self) && len(m.Set.Members)-len(o.unregistered(m.Set)) >= m.Set.Votes() {
		return orderAdoption(ctx, o, members[0])
	}
	return s.adopt(ctx, o, m.Manifest)
}

// adopt gives an orphan an owner that will seal it. A vote that must fail is not held:
// each takes seconds, and thousands would hold up the orphans that can be saved.
func (s *scanner) adopt(ctx context.Context, o *Object, m protocol.Manifest) error {
	absent := o.unregistered(m.Set)
	if voters := len(m.Set.Members) - len(absent); voters < m.Set.Votes() {
		if !o.unvoted.has(o.name) {
			o.unvoted.set(o.name, m.Epoch)
			_ = o.quorumMiss(protocol.Missed{Absent: absent, Verdict: protocol.Verdict{Answers: voters, Required: m.Set.Votes()}})
		}
		return nil
	}
	if _, again := s.tried.LoadOrStore(o.name, true); again {
		return nil
	}
	other, err := o.Adopt(ctx)
	if other != "" {
		err = orderAdoption(ctx, o, other)
	}
	return err
}

func orderAdoption(ctx context.Context, o *Object, by protocol.NodeID) error {
	_, err := o.Order(ctx, by, &pb.Control{Kind: pb.Control_KIND_ADOPT}, o.name)
	return err
}

// Orphans lists the objects that need this node's copy for a vote: they are not sealed, and have
// no owner that answers. An object that cannot be checked is an error.
func (t *Table) Orphans(ctx context.Context) (orphans []string, err error) {
	names, err := t.Disk.Names()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	clock.Each(t.Clock, scanWorkers, names, func(name string) {
		needed, failure := t.scanner.isNeeded(ctx, name)
		mu.Lock()
		defer mu.Unlock()
		if err = cmp.Or(err, failure); needed {
			orphans = append(orphans, name)
		}
	})
	slices.Sort(orphans)
	return orphans, err
}

func (s *scanner) isNeeded(ctx context.Context, name string) (bool, error) {
	o, err := s.table.visit(name)
	if err != nil {
		return false, err
	}
	defer o.Release()
	if at, _ := o.Peek(); at.Residency != nil {
		return false, nil
	}
	if err := o.awaitCopy(ctx); err != nil {
		return false, err
	}
	s.mu.Lock()
	known, settled := s.settled[name]
	s.mu.Unlock()
	if settled && known.head == o.copy.Member().Lineage.Head() {
		return false, nil
	}
	if owner, err := s.ownerOf(ctx, o, true); err != nil || owner != "" && !o.Members.Suspects(owner) {
		return false, err
	}
	m, err := o.Archive.Manifest(ctx, name)
	return err == nil && !m.Settled() && m.Set.Has(o.Self), err
}

// unregistered lists the members of a set that have left the cluster. It does not wait.
func (s *shared) unregistered(set protocol.Set) []protocol.NodeID {
	return slices.DeleteFunc(slices.Clone(set.Members), s.Members.Has)
}
