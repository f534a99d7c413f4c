package archive

import (
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

func TestSizeIsTheHeads(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	want := func(when string, recorded, pages uint32) {
		t.Helper()
		m := w.manifest("a")
		if size := w.Size(t.Context(), m); m.Card.Pages != recorded || size != uint64(pages)*wal.PageSize {
			t.Fatalf("%s the card has %d pages and the size is %d, want %d and %d pages", when, m.Card.Pages, size, recorded, pages)
		}
	}
	o.write(5, 1)
	want("with no card", 0, 5)
	w.level.Raise(format.Packed)
	o.write(7, 1)
	want("after a write", 7, 7)

	// The second try uploads nothing, since the first one's segments serve.
	for page := range uint32(40) {
		o.commit(o.head.with(page+1, 2))
	}
	w.fail(bucket.OpSwap, "", buckettest.Refuse)
	if o.tryShip() == nil {
		t.Fatal("the swap was not refused")
	}
	w.heal()
	w.check(o.tryShip())
	want("after a second try", 40, 40)
	o.seal()
	want("after a seal", 40, 40)
	w.replace("a", file(nil).with(2, 1))
	want("after an import", 0, 2)
}
