package archive

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

func newPackedWorld(t *testing.T) *world {
	w := newWorld(t)
	w.level.Raise(format.Packed)
	return w
}

// grown returns f with so many more bytes of noise.
func (f file) grown(size int) file {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(f.Pages())}).Read(noise)
	return append(bytes.Clone(f), noise...)
}

func (w *world) wantRequests(what string, want map[string]int, do func()) {
	w.t.Helper()
	if got := w.counting(do); !maps.Equal(got, want) {
		w.t.Fatalf("%s made the requests %v, want %v", what, got, want)
	}
}

func TestQ1_SmallWritesAreOneSwapUntilTheyOutgrowTheManifest(t *testing.T) {
	w := newPackedWorld(t)
	o := w.own("a")
	for i := range uint64(20) {
		w.wantRequests("a small write", map[string]int{bucket.OpSwap: 1}, func() { o.write(1, i+1) })
	}
	if m := w.manifest("a"); len(m.Image.Segments) != 1 || len(w.keys("a")) != 0 {
		t.Fatalf("there are %d segments and the keys %v", len(m.Image.Segments), w.keys("a"))
	}
	w.wantSound("a", o.head)

	// The copy has folded what is inline, so that must come from the manifest.
	o.log, o.logStart = nil, o.Length()
	o.commit(o.head.grown(inlineBytes))
	w.wantRequests("a large write", map[string]int{bucket.OpPut: 1, bucket.OpSwap: 1}, func() { w.check(o.tryShip()) })
	o.write(1, 99)
	w.wantRequests("a seal", map[string]int{bucket.OpSwap: 1}, o.seal)
	w.collect(always)
	w.wantSound("a", o.head)
	w.wantNoGarbage("a")
}

func TestQ1_NothingIsInlineBeforeTheLevelRises(t *testing.T) {
	w := newWorld(t)
	w.own("a").write(1, 1)
	w.takeOver("a", func(protocol.Manifest) *Transition { return &Transition{Object: "a", Epoch: 2} })
	if m := w.manifest("a"); m.Image.Stored() != 1 || len(m.Image.Segments) != 1 || len(m.InlineTransitions) > 0 || len(w.keys("a")) != 2 {
		t.Fatalf("%+v with the keys %v", m, w.keys("a"))
	}
}

func TestQ1_InlineWALGoesIntoTheHistoryAndIsNotInherited(t *testing.T) {
	w := newPackedWorld(t)
	o := w.own("b")
	o.write(1, 1)
	earlier, past := w.manifest("b"), o.head
	o.write(2, 2)
	o.rotate()
	o.write(3, 3)
	o.seal()
	w.collect(never)
	w.wantSound("b", o.head)
	increment, err := w.Increment(t.Context(), earlier, w.manifest("b"))
	w.check(err)
	if w.check(wal.Restore(t.Context(), &past, increment, nil)); !bytes.Equal(past, o.head) {
		t.Fatal("the increment does not lead to the newest state")
	}

	imported := file{}.with(1, 7)
	w.replace("b", imported)
	if segments := w.manifest("b").Image.Segments; len(segments) != 0 {
		t.Fatalf("an import inherited %v", segments)
	}
	w.wantSound("b", imported)
}

// beforeSwap runs something between a writer's uploads and its next swap.
type beforeSwap struct {
	bucket.Bucket
	do func()
}

func (b *beforeSwap) Swap(ctx context.Context, key string, data []byte, expected bucket.Revision) (bucket.Revision, error) {
	if do := b.do; do != nil {
		b.do = nil
		do()
	}
	return b.Bucket.Swap(ctx, key, data, expected)
}

func TestQ1_CollectionSparesInlineDataOnItsWayToAKey(t *testing.T) {
	w := newPackedWorld(t)
	hooked := &beforeSwap{Bucket: w.bucket}
	w.bucket = hooked
	w.own("a").write(1, 1)
	var o *owner
	for range 3 {
		o = w.takeOver("a", func(from protocol.Manifest) *Transition {
			return &Transition{Object: "a", Epoch: from.Fence + 1, Evidence: protocol.Evidence{From: from}}
		})
	}
	o.write(1, 2)
	o.commit(o.head.grown(inlineBytes))
	hooked.do = func() { w.collect(always) }
	w.check(o.tryShip())
	w.wantSound("a", o.head)
	w.wantTransitions("a", 3)
}

func (w *world) wantTransitions(name string, want int) {
	w.t.Helper()
	records := w.Transitions(w.t.Context(), w.manifest(name), want+1)
	if len(records) != want || records[want-1].Transition == nil {
		w.t.Fatalf("got the transitions %+v, want %d", records, want)
	}
}

func TestQ1_TakeoverIsOneReadAndOneSwap(t *testing.T) {
	w := newPackedWorld(t)
	w.own("a").write(1, 1)
	var o *owner
	for i := range 2 * claimantInlineTransitions {
		want := map[string]int{bucket.OpGet: 1, bucket.OpSwap: 1}
		if i >= claimantInlineTransitions {
			want[bucket.OpPut] = 1
		}
		w.wantRequests("a takeover", want, func() {
			o = w.takeOver("a", func(from protocol.Manifest) *Transition {
				return &Transition{Object: "a", Epoch: from.Fence + 1, Evidence: protocol.Evidence{From: from}}
			})
		})
		w.collect(always)
		w.wantTransitions("a", i+1)
	}
	o.write(1, 2)
	if n := len(w.manifest("a").InlineTransitions); n != 1 {
		t.Fatalf("the owner has left %d records inline", n)
	}
	w.wantTransitions("a", 2*claimantInlineTransitions)
}
