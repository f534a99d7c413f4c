package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/follow"
	"github.com/coveydb/covey/internal/tenant/policy"
	"github.com/coveydb/covey/internal/tenant/usage"
)

// listingShare keeps the listings that make up for a silent node to a tenth of the time.
const listingShare = 10

type names map[string]struct{}

func (n names) add(name string) { n[name] = struct{}{} }

// syncer keeps the entries up to date. One goroutine has it. What a failed sync has learned is kept for the next.
type syncer struct {
	node      *node.Node
	policy    *policy.Store
	timing    timing
	entries   *entries
	manifests *manifests

	peers  map[protocol.NodeID]*peer
	pulls  uint64
	asking sync.WaitGroup

	mustList    bool
	listedAt    time.Time
	listingTook time.Duration

	// settings is what the entries' labels come from.
	settings policy.Snapshot
	// touched has the names whose entries must be made again.
	touched names
}

func newSyncer(n *node.Node, settings *policy.Store, e *entries, t timing) *syncer {
	s := &syncer{node: n, policy: settings, timing: t, entries: e, peers: map[protocol.NodeID]*peer{}, touched: names{}}
	s.manifests = newManifests(n.Archive(), t.retry, func(name string) { s.touched.add(name) })
	s.manifests.called = n.CalledWithin
	return s
}

// close comes after the end of the syncs' context.
func (s *syncer) close() { s.asking.Wait() }

// sync fails only if the bucket does, or after a panic. A thorough one leaves out no swap, even of a node that is silent.
func (s *syncer) sync(ctx context.Context, thorough bool) error {
	const step = "bring the catalog up to date"
	err := s.node.Failures().Contain(step, "", func() error { return s.gather(ctx, thorough) })
	s.node.Failures().Note(step, "", err)
	return err
}

func (s *syncer) gather(ctx context.Context, thorough bool) error {
	// The cursors come before the listing, so that no swap falls between the two.
	complete := s.pull(ctx, thorough)
	s.manifests.retryFailed(thorough)
	if s.mustList = s.mustList || thorough && !complete || s.listingDue(); s.mustList {
		began := time.Now()
		if err := s.manifests.list(ctx); err != nil {
			return err
		}
		s.mustList, s.listedAt, s.listingTook = false, time.Now(), time.Since(began)
		if err := s.manifests.readDue(ctx, s.pulls); err != nil {
			return err
		}
		// That may have taken long.
		s.pull(ctx, false)
	}
	if err := s.manifests.readDue(ctx, s.pulls); err != nil {
		return err
	}
	s.followLabels()
	s.publish()
	return nil
}

func (s *syncer) listingDue() bool {
	age := time.Since(s.listedAt)
	return age >= s.timing.list || age >= max(s.timing.silence, listingShare*s.listingTook) && s.longSilent()
}

func (s *syncer) followLabels() {
	now := s.policy.Snapshot()
	if now == s.settings {
		return
	}
	for name := range s.manifests.byName {
		if now.MayDiffer(&s.settings, name) {
			s.touched.add(name)
		}
	}
	s.settings = now
}

func (s *syncer) publish() {
	touched, changes := s.touched, make([]change, 0, len(s.touched))
	s.touched = names{}
	// After a panic they are still to be made.
	defer func() { maps.Copy(s.touched, touched) }()
	for name := range touched {
		changes = append(changes, change{name, s.entry(name)})
	}
	s.entries.apply(changes)
	touched = nil
}

// entry merges an object's manifest, its owner's report and its labels. It is nil if there is no such object.
func (s *syncer) entry(name string) *Entry {
	m := s.manifests.byName[name]
	if m == nil || m.entry == nil {
		return nil
	}
	e := *m.entry
	e.Labels = labelsText(s.settings.Labels(name))
	owner, report := s.ownerOf(name)
	switch writer := s.peers[m.writer]; {
	case owner != nil && (report.Epoch > m.epoch || report.Epoch == m.epoch && e.State != Sealed):
		if e.Known() {
			e.State = Resident
		}
		e.Owner, e.SizeBytes = owner.Name, uint64(report.Pages)*wal.PageSize
		e.Usage, e.Migration = usage.Highest(e.Usage, report.Usage), cmp.Or(report.Migration, e.Migration)
		if released := (follow.Mark{Epoch: report.Epoch, Length: report.Released}); e.Released.Before(released) {
			e.Released = released
		}
		if report.LastCommit.After(e.LastWrite) {
			e.LastWrite = report.LastCommit
		}
	case e.State == Orphan && writer != nil && writer.answered <= m.pull:
		// Its writer has not been heard since the manifest was read, so the next sync looks again.
		e.State, e.Owner = Resident, writer.Name
		s.touched.add(name)
	}
	return &e
}

// ownerOf finds the report with the highest epoch, since an old owner may not know yet that it is one.
func (s *syncer) ownerOf(name string) (owner *peer, report live) {
	for _, p := range s.peers {
		if l, owns := p.live[name]; owns && l.Epoch > report.Epoch {
			owner, report = p, l
		}
	}
	return owner, report
}

func labelsText(labels map[string]string) string {
	if len(labels) == 0 {
		return "{}"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(labels) // strings always encode
	return strings.TrimSpace(text.String())
}
