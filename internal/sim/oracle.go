package sim

import (
	"strings"
	"time"

	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// database is one object: its lease, its record in the bucket, and what only
// the checks know about it.
type database struct {
	w     *world
	name  string
	index int
	lease placement.Lease
	// bucket is the last of revisions.
	bucket             stored
	revisions          []stored
	requests           []*request
	requestsBeforeGray int
	// serving has the SQL of each residency that has not closed it.
	serving []*sql
	// calls counts those that have run, on any node.
	calls uint64

	// shown is the newest state that a caller has seen, or could have.
	shown sighting
	// closed has the final state of each era that a replacement ended.
	closed []sighting
	// mayLose is set once an operator has allowed a loss.
	mayLose bool
	// lostBefore is the last epoch that accepted a loss. T8 promises nothing
	// about what older owners do afterwards.
	lostBefore protocol.Epoch

	owners  map[protocol.Epoch]protocol.NodeID
	written map[protocol.Epoch]string
	// amended has the epochs that amendments have taken (Q5).
	amended map[protocol.Epoch]bool
	// bases has every base that there has been.
	bases map[wal.Hash]string

	packed []packed
	// keptAtFence has, by revision, what the bucket held as that fenced it.
	keptAtFence map[int]kept
	// acknowledgedAt is the time of the last write's answer. lostAnswers counts those of epochs whose loss was accepted.
	acknowledgedAt time.Duration
	lostAnswers    int
}

// sighting is a state of the database. Within an era each state follows from
// the last; a replacement or an accepted loss starts a new era, named by its epoch.
type sighting struct {
	era   protocol.Epoch
	state string
}

func newDatabase(w *world, index int) *database {
	return &database{
		w: w, name: string(rune('x' + index)), index: index, revisions: make([]stored, 1),
		owners: map[protocol.Epoch]protocol.NodeID{}, written: map[protocol.Epoch]string{}, amended: map[protocol.Epoch]bool{},
		bases: map[wal.Hash]string{}, keptAtFence: map[int]kept{},
	}
}

func (w *world) database(name string) *database { return w.databases[name[0]-'x'] }

// checkInvariant requires all that was shown to be in the bucket, or to have
// been made durable by a quorum of the manifest's set under its epoch.
func (db *database) checkInvariant() {
	if db.bucket.covers(db.shown.state) {
		return
	}
	m, holders := &db.bucket.manifest, 0
	for _, id := range m.Set.Members {
		if r := &db.w.byID[id].madeDurable[db.index]; r.Lineage.Head().Epoch == m.Epoch && r.covers(db.shown.state) {
			holders++
		}
	}
	if m.Settled() || holders < m.Set.Quorum {
		db.w.fail(NotDurable, "%s was shown as %q, but the bucket has %q, and %d members hold it under %s",
			db.name, db.shown.state, db.bucket.whole(), holders, describe(*m))
	}
}

// show records that the owner of epoch let a caller see state.
func (db *database) show(epoch protocol.Epoch, state string) {
	switch {
	case epoch < db.lostBefore:
	case epoch < db.shown.era:
		// A late answer, which must fit in before the replacement.
		last := len(db.closed) - 1
		for db.closed[last].era > epoch {
			last--
		}
		if final := db.closed[last].state; !strings.HasPrefix(final, state) {
			db.w.fail(TakenBack, "epoch %d shows %s as %q, but it was replaced at %q", epoch, db.name, state, final)
		}
	case strings.HasPrefix(state, db.shown.state):
		db.shown.state = state
	case !strings.HasPrefix(db.shown.state, state):
		db.w.fail(TakenBack, "epoch %d shows %s as %q, after it was shown as %q", epoch, db.name, state, db.shown.state)
	}
}

// answer checks a state that a node is about to show, under the epoch seen.era.
func (db *database) answer(p *process, r *request, seen sighting) {
	epoch := seen.era
	p.logf("answers call %d to %s under epoch %d: %q", r.number, db.name, epoch, seen.state)
	sameEra := r.floor.era == db.shown.era || epoch < db.eraAfter(r.floor.era)
	if epoch >= db.lostBefore && (epoch < r.floor.era || sameEra && !strings.HasPrefix(seen.state, r.floor.state)) {
		db.w.fail(StaleRead, "%s answered call %d to %s with %q, after it was shown as %q", p.id, r.number, db.name, seen.state, r.floor.state)
	}
	if db.show(epoch, seen.state); r.writes {
		if db.acknowledgedAt = db.w.now; epoch < db.lostBefore {
			db.lostAnswers++
		}
		p.reach(writeAcknowledged)
		db.temptDeposed()
	}
}

// eraAfter is the epoch that ended an era.
func (db *database) eraAfter(era protocol.Epoch) protocol.Epoch {
	for _, closed := range db.closed {
		if closed.era > era {
			return closed.era
		}
	}
	return db.shown.era
}

func (db *database) beginEra(first stored) {
	db.closed = append(db.closed, sighting{db.shown.era, db.bucket.whole()})
	db.shown = sighting{first.manifest.Epoch, first.whole()}
}

// takeEpoch requires each epoch to have one owner.
func (db *database) takeEpoch(epoch protocol.Epoch, owner protocol.NodeID) {
	if first, taken := db.owners[epoch]; taken {
		db.w.fail(TwoOwners, "%s and %s both own %s at epoch %d", first, owner, db.name, epoch)
	}
	db.owners[epoch] = owner
}

func (db *database) beginResidency(s *sql) {
	own := s.p.disk.copies[db.index].state
	// The copy may have moved on since the install; the residency then ends at once.
	if s.epoch = s.p.disk.copies[db.index].begun; own.Lineage.Head().Epoch == s.epoch && !own.Damaged {
		db.written[s.epoch] = own.whole()
	}
	db.takeEpoch(s.epoch, s.p.id)
	s.p.logf("owns %s at epoch %d", db.name, s.epoch)
	db.serving = append(db.serving, s)
}

// checkSuccession requires each manifest to continue the one before, byte for byte.
func (db *database) checkSuccession(old, next stored) {
	was, m := old.manifest, next.manifest
	newEpoch := m.Epoch != was.Epoch
	if db.noteFence(next); isAmendment(was, m) {
		db.noteAmendment(next)
	}
	if !m.Lineage.Valid() || next.from != m.Lineage.Base().Length || next.end() != m.Lineage.Length ||
		m.Fence < was.Fence || newEpoch && m.Epoch < was.Fence || was.Sealed && !newEpoch {
		db.w.fail(BucketGap, "%s may not follow %s", describe(m), describe(was))
	}
	if start := m.Lineage.Newest(); newEpoch && start.From.IsZero() && !start.Blank() {
		db.w.reach(replaced)
		db.beginEra(next)
		return
	}
	if !was.Lineage.Empty() {
		// The old manifest reaches the new base, so that no WAL has bypassed the bucket.
		linked := was.Lineage.Holds(m.Lineage.Base()) && m.Lineage.Holds(was.Position())
		if !linked || !next.covers(old.whole()) {
			db.w.fail(BucketGap, "%s with %q follows %s with %q", describe(m), next.whole(), describe(was), old.whole())
		}
		db.w.reachIf(m.Lineage.Base() != was.Lineage.Base(), baseShipped)
		db.w.reachIf(!newEpoch && !m.Set.Equal(was.Set), setChanged)
	}
	if newEpoch && m.LossAccepted && (db.mayLose || db.w.scenario.settings.ProceedOnQuorumLoss) {
		db.w.reach(lossAccepted)
		db.lostBefore = m.Epoch
		db.beginEra(next)
	}
}

// check requires a copy to hold what its epoch's owner wrote.
func (c *diskCopy) check() {
	s, w := &c.state, c.p.w
	if s.Damaged || s.Lineage.Empty() || c.p.dead {
		return
	}
	if !s.Lineage.Valid() || s.from != s.Lineage.Base().Length || s.end() != s.Lineage.Length {
		w.fail(WrongData, "%s has WAL %d..%d of %s, but claims %v", c.p.id, s.from, s.end(), c.db.name, s.Lineage)
	}
	if written, ok := c.db.written[s.Lineage.Head().Epoch]; ok && !strings.HasPrefix(written, s.whole()) {
		w.fail(WrongData, "%s has %q at %v, but the owner wrote %q", c.p.id, s.whole(), s.Lineage.Head(), written)
	}
}

func (p *process) checkReply(name string, reply protocol.Reply) {
	if reply.Kind == protocol.TruncationBelowAcknowledged {
		p.w.fail(FalseAlarm, "%s refused epoch %d of %s", p.id, reply.Epoch, name)
	}
}
