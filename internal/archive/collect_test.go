package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/storage/wal"
)

func TestUnnamedUploadsStayUntilTheFencePasses_B3(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	o.write(1, 1)
	shipped := o.head
	o.uploadBase()
	o.commit(o.head.with(1, 2))
	w.fail(bucket.OpSwap, "", buckettest.Delay)
	if err := o.tryShip(); !errors.Is(err, bucket.ErrOutcomeUnknown) {
		t.Fatal(err)
	}
	w.heal()
	if collected := w.collect(always); collected.Keys != 0 {
		t.Fatalf("collected %+v under a swap that can still land", collected)
	}
	w.own("a")
	if collected := w.collect(never); collected.Keys != 3 || w.memory.LandDelayed() != 0 {
		t.Fatalf("collected %+v, want a chunk, a segment and a history record", collected)
	}
	w.wantSound("a", shipped)
	w.wantNoGarbage("a")
}

func TestIdleObjectsCostNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		for i := range 20 {
			time.Sleep(time.Minute)
			o := w.own(fmt.Sprint("db", i))
			o.write(1, 1)
			o.rotate()
			o.seal()
		}
		w.collect(never)
		cutoff := time.Now().Add(-time.Hour)
		if got := w.counting(func() { w.collect(cutoff) }); !maps.Equal(got, map[string]int{bucket.OpList: 1}) {
			t.Fatalf("an idle bucket took %v", got)
		}
		if collected := w.collect(time.Now().Add(-19 * time.Minute)); collected.Examined != 1 || collected.Keys != 2 {
			t.Fatalf("collected %+v, want the history of the oldest object", collected)
		}
		late := Segment{Upload: newUpload(1), From: 1 << 20}.Key("db7")
		w.check(w.memory.Put(t.Context(), late, []byte("late")))
		if collected := w.collect(cutoff); collected.Examined != 1 || collected.Keys != 1 {
			t.Fatalf("collected %+v, want an old owner's late write", collected)
		}
	})
}

func TestObjectWithMoreKeysThanABatch(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	o.write(1, 1)
	o.seal()
	for range maxBatchKeys + 5 {
		w.check(w.memory.Put(t.Context(), Segment{Upload: newUpload(1)}.Key("a"), nil))
	}
	if collected := w.collect(never); collected != (Collected{Objects: 1, Examined: 2, Keys: maxBatchKeys + 5}) {
		t.Fatalf("collected %+v", collected)
	}
	w.wantNoGarbage("a")
}

func TestOneDamagedObjectStopsNoOther(t *testing.T) {
	w := newWorld(t)
	var o *owner
	for _, name := range []string{"a", "b"} {
		o = w.own(name)
		o.write(1, 1)
		o.rotate()
	}
	before := len(w.keys("a"))
	w.alter(ManifestKey("a"), func(data []byte) { data[60] ^= 1 })
	if _, err := w.Collect(t.Context(), always); !errors.Is(err, wal.ErrDamaged) || len(w.keys("a")) != before {
		t.Fatalf("got %v, and left %v", err, w.keys("a"))
	}
	w.wantSound("b", o.head)
	w.wantNoGarbage("b")
}

func TestPinOutlastsExpiryAndPurge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		o := w.own("a")
		o.write(1, 1)
		pinned, want := w.manifest("a").Record(), o.head
		op := w.begin("a", pinned.Generation(), time.Minute)
		o.rotate()
		o.write(1, 2)
		o.seal()
		for _, step := range []func(){func() { time.Sleep(time.Hour) }, func() { w.remove("a", true) }} {
			step()
			w.collect(always)
			if got, err := w.content("a", pinned); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("the pinned image is gone: %v", err)
			}
			if _, err := w.Begin(t.Context(), "a", pinned.Generation(), time.Minute); !errors.Is(err, ErrExpired) {
				t.Fatalf("a pin below the floor gave %v", err)
			}
		}
		op.End(t.Context())
		if w.collect(never); len(w.memory.Keys(dataPrefix)) > 0 {
			t.Fatalf("left %v", w.memory.Keys(dataPrefix))
		}
	})
}

func TestOperationThatLostItsPinCannotPublish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		op := w.begin("a", 0, time.Minute)
		defer op.End(t.Context())
		r := w.upload(op, file{}.with(1, 1))
		op.stopRenewing()
		time.Sleep(2 * time.Minute)
		if collected := w.collect(never); collected.Keys != 1 {
			t.Fatalf("collected %+v", collected)
		}
		if err := op.Publish(t.Context(), w.manifest("a"), r); !errors.Is(err, ErrPinLost) || w.manifest("a").Exists() {
			t.Fatalf("got %v", err)
		}
	})
}

func TestPublicationInDoubt_B3(t *testing.T) {
	for _, c := range []struct{ exists, lands bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			var want file
			if c.exists {
				want = want.with(1, 1)
				w.replace("a", want)
			}
			op, imported := w.begin("a", 0, time.Minute), file{}.with(1, 2)
			w.fail(bucket.OpSwap, manifestPrefix, buckettest.Delay)
			if err := op.Publish(t.Context(), w.manifest("a"), w.upload(op, imported)); !errors.Is(err, bucket.ErrOutcomeUnknown) {
				t.Fatal(err)
			}
			w.heal()
			op.End(t.Context())
			if w.collect(always); c.lands {
				w.memory.LandDelayed()
				want = imported
			}
			time.Sleep(2 * time.Minute)
			w.collect(always)
			if w.memory.LandDelayed() != 0 {
				t.Fatal("the swap landed after its pin had lapsed")
			}
			w.collect(always)
			w.wantSound("a", want)
			w.wantNoGarbage("a")
		})
	}
}

func TestLostAnswersAreReadBack_B3(t *testing.T) {
	for _, fault := range []buckettest.Fault{buckettest.LoseAnswer, buckettest.LoseRequest} {
		w := newWorld(t)
		swaps := 0
		w.memory.SetFaults(func(op, _ string) buckettest.Fault {
			if op == bucket.OpSwap {
				if swaps++; swaps%2 == 1 {
					return fault
				}
			}
			return buckettest.Healthy
		})
		for i := range uint64(3) {
			w.replace("a", file{}.with(1, i))
			w.wantSound("a", file{}.with(1, i))
		}
		if l, err := w.readLedger(t.Context(), "a"); err != nil || l.Operations != 3 || len(l.Pins) != 0 {
			t.Fatalf("the ledger is %+v: %v", l, err)
		}
	}
}

// Deletes are held back, and land long after the collection that chose them.
func TestLateDeletesHarmNothing_B1(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
			var held []string
			w.bucket = slowDeleter{w.bucket, &held}
			o := w.own("a")
			// Few values and pages, so that old chunks keep coming back.
			page := func() uint32 { return 1 + uint32(random.IntN(2))*wal.ChunkPages }
			for range 60 {
				time.Sleep(time.Second)
				switch random.IntN(9) {
				case 0, 1:
					o.write(page(), random.Uint64N(2))
				case 2, 3:
					o.rotate()
				case 4:
					o.uploadBase()
					if w.collect(always); random.IntN(2) == 0 {
						w.check(o.tryShip())
					}
					o = w.own("a")
				case 5:
					op, next := w.begin("a", 0, time.Hour), o.head.with(page(), random.Uint64N(2))
					w.upload(op, next)
					o.write(page(), random.Uint64N(2))
					o.rotate()
					o.seal()
					w.collect(time.Now().Add(-time.Duration(random.IntN(9)) * time.Second))
					w.check(op.Publish(t.Context(), w.manifest("a"), w.upload(op, next)))
					op.End(t.Context())
					o = w.own("a")
				case 6:
					o.seal()
					w.remove("a", random.IntN(3) == 0)
					o = w.own("a")
				case 7:
					w.collect(time.Now().Add(-time.Duration(random.IntN(20)) * time.Second))
				case 8:
					w.check(w.memory.Delete(t.Context(), held...))
					w.wantSound("a", o.head)
				}
			}
			o.seal()
			w.collect(always)
			w.check(w.memory.Delete(t.Context(), held...))
			w.wantSound("a", o.head)
			w.wantNoGarbage("a")
		})
	}
}

type slowDeleter struct {
	bucket.Bucket
	held *[]string
}

func (s slowDeleter) Delete(_ context.Context, keys ...string) error {
	*s.held = append(*s.held, keys...)
	return nil
}
