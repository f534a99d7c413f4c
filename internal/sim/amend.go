package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

// amend has a node write to the object with no owner, if it finds it sealed (Q5). Now and then it
// goes on until the manifest has no room for a generation.
func amend(p *process, db *database) {
	if p.level.Level() < format.Packed {
		return
	}
	times := oneOf(p.w, 1, 1, 1, 2, 3, 20)
	p.spawn(func() {
		for ; times > 0 && !p.w.healed && p.tryAmendment(db); times-- {
		}
	})
}

// sealAndAmend aims amendments at a seal, and claimants, reads and imports at them. Few objects are sealed for long by chance.
func sealAndAmend(p *process, db *database) {
	w := p.w
	if len(db.serving) > 0 {
		p = db.serving[len(db.serving)-1].p
	}
	p.operate(db, func(ctx context.Context, o *object.Object) {
		_ = o.Seal(ctx)
		caller := func(p *process, db *database) { db.call(p) }
		for _, f := range []fault{amend, oneOf(w, amend, caller, replace), caller} {
			w.after(w.within(oneOf(w, 10*time.Millisecond, 100*time.Millisecond)), func() { w.strike(oneOf(w, w.nodes...).process, db, f) })
		}
	})
}

// tryAmendment waits while it does what visit.Visitor.Change does, and reports whether it got as far as the CAS.
func (p *process) tryAmendment(db *database) (swapped bool) {
	w, ctx, x := p.w, context.Background(), &writer{bucketClient: bucketClient{p}, db: db}
	r := db.newRequest(true)
	m, err := x.Read(ctx)
	if err != nil || !m.Amendable() {
		p.reachIf(err == nil && m.Sealed, amendmentHadNoRoom)
		return false
	}
	// This stands for the fetch of the private copy.
	if x.plain(ctx) != nil {
		return false
	}
	private := x.known.content
	// One that changes only the card has no WAL.
	if w.chance(0.9) {
		private.wal += fmt.Sprintf("a%d,", r.number)
	}
	db.calls++
	x.Count(m.Usage.Plus(call.Usage{Calls: 1}))
	next := m.Amended(private.end(), p.id, w.rng.Uint64())
	err = x.Swap(ctx, next, snapshot{lineage: next.Lineage, content: private}, nil)
	p.logf("amends %s to %v, with error %v", db.name, next.Position(), err)
	p.reachIf(errors.Is(err, bucket.ErrConflict), amendmentConflicted)
	if err == nil {
		p.reach(amendmentAcknowledged)
		db.answer(p, r, sighting{next.Epoch, private.whole()})
	}
	return true
}

// isAmendment tells one by its shape: nothing else is sealed under a new epoch that continues the old.
func isAmendment(was, m protocol.Manifest) bool {
	return m.Sealed && m.Epoch != was.Epoch && !m.Lineage.Newest().From.IsZero()
}

// noteAmendment makes the writer of one that has landed the owner of its epoch, so that no residency or copy may have that too.
func (db *database) noteAmendment(next stored) {
	m := next.manifest
	db.w.reach(amendmentLanded)
	db.takeEpoch(m.Epoch, m.Writer)
	db.amended[m.Epoch], db.written[m.Epoch] = true, next.whole()
}
