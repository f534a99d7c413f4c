package usage

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

func calls(epoch protocol.Epoch, n uint64) Entry {
	return Entry{Object: "db", Epoch: epoch, Usage: call.Usage{Calls: n}}
}

func wantServed(t *testing.T, b *Book, to protocol.NodeID, want ...Entry) {
	t.Helper()
	if due := slices.Contains(b.Due(), to); due != (len(want) > 0) {
		t.Fatalf("a letter to %s is due: %t", to, due)
	}
	if got := b.Take(to).Served; !slices.Equal(got, want) {
		t.Fatalf("%s is offered %v, want %v", to, got, want)
	}
}

func TestA2_ReadsAreOfferedOnceUnlessTheyComeBack(t *testing.T) {
	b := NewBook()
	b.Owe(1, "a", calls(1, 2))
	b.Owe(1, "a", calls(1, 3))
	wantServed(t, b, "b")
	wantServed(t, b, "a", calls(1, 5))
	wantServed(t, b, "a")

	b.Return(1, "a", []Entry{calls(1, 5)}, true)
	wantServed(t, b, "a", calls(1, 5))
	b.Return(1, "a", []Entry{calls(1, 5)}, false)
	wantServed(t, b, "a")
	b.Hear(1, "b", calls(2, 100))
	// A transaction that began under the old owner does not lead back to it.
	b.Owe(1, "a", calls(1, 1))
	wantServed(t, b, "b", calls(1, 6))

	// The refusal of one residency says nothing of the node's next.
	b.Hear(1, "b", calls(3, 100))
	b.Return(1, "b", []Entry{calls(1, 6)}, false)
	wantServed(t, b, "b", calls(1, 6))
}

func TestA3_TotalIsTheHighestOfTheNewestEpoch(t *testing.T) {
	b := NewBook()
	for _, step := range []struct{ heard, want Entry }{
		{calls(2, 10), calls(2, 10)}, {calls(2, 7), calls(2, 10)}, {calls(1, 99), calls(2, 10)},
		// The name may be another object's by now.
		{calls(5, 1), calls(5, 1)},
	} {
		if b.Hear(1, "a", step.heard); b.Total("db") != step.want {
			t.Fatalf("after %v the total is %v, want %v", step.heard, b.Total("db"), step.want)
		}
	}
}

func TestOnlyWhatNoManifestHasIsKept(t *testing.T) {
	b, sealed := NewBook(), Entry{Object: "cold", Epoch: 1, Sealed: true}
	total := Entry{Object: "db", Epoch: 1, Usage: call.Usage{Calls: 1, RowsWritten: 2, PagesRead: 3, Run: 4}}
	b.Hear(0, "a", total)
	b.Hear(0, "a", sealed)
	b.Owe(0, "a", calls(1, 3))
	if saved, changed := b.Saved(false); !changed || !reflect.DeepEqual(saved, Letter{Totals: []Entry{total}}) {
		t.Fatalf("a running node saves %v", saved)
	}
	b.Hear(0, "a", total)
	if _, changed := b.Saved(false); changed {
		t.Fatal("a total that was told again is saved again")
	}
	saved, changed := b.Saved(true)
	if want := (Letter{Served: []Entry{calls(1, 3)}, Totals: []Entry{total}}); !changed || !reflect.DeepEqual(LetterOf(saved.Message("a")), want) {
		t.Fatalf("a stopping node saves %v", saved)
	}
	if b.Expire(time.Hour); b.Total("cold") != (Entry{}) || b.Total("db") != total {
		t.Fatalf("after an hour the book has %v and %v", b.Total("cold"), b.Total("db"))
	}
	if b.Expire(keepTime); len(b.accounts)+len(b.Due()) > 0 {
		t.Fatal("an account is kept for ever")
	}
}
