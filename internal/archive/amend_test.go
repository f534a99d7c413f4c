package archive

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
)

// amender has a private copy of a manifest's content. Its log has only its own commits.
type amender struct {
	*owner
	from *Manifest
}

func (w *world) amender(name string) amender {
	w.t.Helper()
	m := w.manifest(name)
	head, err := w.content(name, m.Record())
	w.check(err)
	return amender{&owner{world: w, head: head, logStart: m.Lineage.Length, decided: m.Amended(m.Lineage.Length, nodeID, rand.Uint64())}, m}
}

func (a amender) try(change Amendment) error {
	change.Decided, change.Log = a.decided, a.owner
	return a.Amend(a.t.Context(), a.from, change)
}

// newSealedWorld has the sealed object "a", with a base and some inline WAL.
func newSealedWorld(t *testing.T) *world {
	w := newPackedWorld(t)
	o := w.own("a")
	o.write(1, 1)
	o.rotate()
	o.write(2, 2)
	o.seal()
	return w
}

func TestQ5_AmendmentsAreInlineUntilTheyOutgrowTheManifest(t *testing.T) {
	w := newSealedWorld(t)
	oneSwap, withSegments := map[string]int{bucket.OpSwap: 1}, map[string]int{bucket.OpSwap: 1, bucket.OpPut: 3}
	var a amender
	// What was inline goes to keys with the large one, a segment for each generation.
	for i, step := range []struct {
		bytes    int
		requests map[string]int
	}{{0, oneSwap}, {inlineBytes, withSegments}, {0, oneSwap}} {
		a = w.amender("a")
		a.commit(a.head.grown(step.bytes).with(1, uint64(10+i)))
		w.wantRequests("an amendment", step.requests, func() { w.check(a.try(Amendment{})) })
		if m := w.manifest("a"); !m.Sealed || m.Epoch != a.from.Fence+1 || m.Fence != m.Epoch {
			t.Fatalf("%+v follows %+v", m.Manifest, a.from.Manifest)
		}
		w.collect(always)
		w.wantSound("a", a.head)
		w.wantNoGarbage("a")
	}

	o := w.own("a")
	o.write(3, 3)
	o.rotate()
	w.wantSound("a", a.head.with(3, 3))
}

func TestQ5_AnAmendmentAddsToTheUsageAndKeepsTheCard(t *testing.T) {
	w := newSealedWorld(t)
	created, summary := w.manifest("a").Card.Created, Migration{Number: 1, Name: "first"}
	w.check(w.amender("a").try(Amendment{Used: call.Usage{Calls: 2}, Migration: &summary}))
	a := w.amender("a")
	a.commit(a.head.with(1, 9))
	w.check(a.try(Amendment{Used: call.Usage{Calls: 3}}))
	if m := w.manifest("a"); m.Usage.Calls != 5 || m.Card.Migration == nil || *m.Card.Migration != summary || !m.Card.Created.Equal(created) {
		t.Fatalf("got %+v and %+v", m.Usage, m.Card)
	}
	w.wantSound("a", a.head)
}

func TestQ5_AnAmendmentThatLosesARaceChangesNothing(t *testing.T) {
	for name, win := range map[string]func(*world) file{
		"to a claimant": func(w *world) file {
			o := w.own("a")
			o.write(1, 7)
			o.seal()
			return o.head
		},
		"to an amendment": func(w *world) file {
			a := w.amender("a")
			a.commit(a.head.grown(inlineBytes).with(1, 7))
			w.check(a.try(Amendment{}))
			return a.head
		},
		"to an import": func(w *world) file {
			w.replace("a", file{}.with(1, 7))
			return file{}.with(1, 7)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSealedWorld(t)
			loser := w.amender("a")
			loser.commit(loser.head.grown(inlineBytes))
			won := win(w)
			if err := loser.try(Amendment{}); !errors.Is(err, bucket.ErrConflict) {
				t.Fatalf("got %v, want a conflict", err)
			}
			w.collect(always)
			w.wantSound("a", won)
			w.wantNoGarbage("a")
		})
	}
}

func TestQ5_CollectionSparesAnAmendmentOnItsWay(t *testing.T) {
	w := newSealedWorld(t)
	a := w.amender("a")
	a.commit(a.head.grown(inlineBytes))
	w.bucket = &beforeSwap{Bucket: w.bucket, do: func() { w.collect(always) }}
	w.check(a.try(Amendment{}))
	w.wantSound("a", a.head)
}

func TestQ5_OnlyASealedObjectIsAmended(t *testing.T) {
	w := newSealedWorld(t)
	w.remove("a", false)
	w.own("b").write(1, 1)
	for _, name := range []string{"a", "b"} {
		a := w.amender(name)
		if err := a.try(Amendment{}); err == nil || w.manifest(name).Revision != a.from.Revision {
			t.Errorf("%s was amended, with the error %v", name, err)
		}
	}
}
