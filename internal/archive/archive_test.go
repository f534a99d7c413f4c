package archive

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

func TestRotationUploadsOnlyChangedChunks_G2(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	o.write(1, 1)
	o.write(2*wal.ChunkPages+1, 2)
	o.rotate()
	o.write(1, 3)
	if puts := w.counting(o.rotate)[bucket.OpPut]; puts != 2 {
		t.Fatalf("the rotation put %d keys, want a chunk and a history record", puts)
	}
	w.wantSound("a", o.head)
}

func TestLargeCommitSpansSegments(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	large := make(file, blob.MaxBytes+wal.ChunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	o.commit(large)
	w.check(o.tryShip())
	if n := len(w.manifest("a").Image.Segments); n != 2 {
		t.Fatalf("%d segments, want 2", n)
	}
	w.wantSound("a", large)
}

func TestShippingSurvivesEachFault_B3(t *testing.T) {
	for _, op := range []string{bucket.OpPut, bucket.OpSwap} {
		for _, fault := range []buckettest.Fault{buckettest.Refuse, buckettest.LoseRequest, buckettest.LoseAnswer, buckettest.Delay} {
			w := newWorld(t)
			o := w.own("a")
			o.commit(o.head.with(1, 1))
			w.fail(op, "", fault)
			if o.tryShip() == nil {
				t.Fatalf("%s with fault %d succeeded", op, fault)
			}
			w.heal()
			w.collect(always)
			w.memory.LandDelayed()
			_, err := o.writer.Read(t.Context())
			w.check(err)
			o.write(2, 2)
			w.wantSound("a", o.head)
			w.collect(never)
			w.wantNoGarbage("a")
		}
	}
}

func TestDamageNamesItsKey(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	o.write(1, 1)
	o.rotate()
	o.write(1, 2)
	problems := func() error {
		m, err := w.Manifest(t.Context(), "a")
		if err != nil {
			return err
		}
		_, old := w.CheckHistory(t.Context(), m, 0)
		return errors.Join(append(w.CheckImage(t.Context(), m), old...)...)
	}
	wantNamed := func(key string) {
		t.Helper()
		err := problems()
		if named, ok := errors.AsType[*KeyError](err); !ok || named.Key != key || !errors.Is(err, wal.ErrDamaged) {
			t.Fatalf("damage to %s gave: %v", key, err)
		}
	}
	for _, key := range append(w.keys("a"), ManifestKey("a")) {
		flip := func(data []byte) { data[len(data)/2] ^= 1 }
		w.alter(key, flip)
		wantNamed(key)
		w.alter(key, flip)
		w.check(problems())
	}
	for _, key := range w.keys("a") {
		data, _, _ := w.memory.Get(t.Context(), key)
		w.check(w.memory.Delete(t.Context(), key))
		wantNamed(key)
		w.check(w.memory.Put(t.Context(), key, data))
	}
}

func TestNamesLeavesOutTheDeletedAndReadsNoManifest(t *testing.T) {
	w := newWorld(t)
	var want []string
	for i := range 40 {
		name := fmt.Sprintf("db-%02d", i)
		w.own(name).seal()
		if i%5 < 3 {
			w.remove(name, i%2 == 0)
		}
		if i%5 == 0 {
			w.own(name)
		}
		if w.manifest(name).Exists() {
			want = append(want, name)
		}
	}
	w.own("other")
	var got []string
	requests := w.counting(func() {
		for after, more := "", true; more; after = got[len(got)-1] {
			var page []string
			var err error
			page, more, err = w.Names(t.Context(), "db-", after, 4)
			if w.check(err); len(page) != 4 {
				t.Fatalf("a page has %v", page)
			}
			got = append(got, page...)
		}
	})
	if !slices.Equal(got, want) || requests[bucket.OpGet] > 0 {
		t.Fatalf("listed %v with %v, want %v", got, requests, want)
	}
}

func TestLongHistoryTakesFewReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rotations = 1000
		w := newWorld(t)
		o := w.own("a")
		var times []time.Time
		for i := range uint64(rotations) {
			time.Sleep(time.Second)
			o.write(1, i)
			o.rotate()
			times = append(times, time.Now())
		}
		m, limit := w.manifest("a"), bits.Len(rotations)
		for i, at := range times {
			var record HistoryRecord
			var err error
			reads := w.counting(func() { record, err = w.Seek(t.Context(), m, 0, at) })[bucket.OpGet]
			if w.check(err); !record.Image.Since.Equal(at) || reads > limit {
				t.Fatalf("time %d: found the image of %v in %d reads", i, record.Image.Since, reads)
			}
		}
		if reads := w.counting(func() { w.collect(times[300]) })[bucket.OpGet]; reads > limit+2 {
			t.Fatalf("the collection took %d reads", reads)
		}
		// A chunk, a segment and a record for each of 699 images, and the current chunk.
		if n := len(w.keys("a")); n != 3*699+1 {
			t.Fatalf("%d keys are left", n)
		}
		w.wantSound("a", o.head)
	})
}

func TestIncrementCrossesRotations(t *testing.T) {
	w := newWorld(t)
	o := w.own("a")
	o.write(1, 1)
	earlier, copied := w.manifest("a"), slices.Clone(o.head)
	for i := range uint32(3) {
		o.write(i+2, 7)
		o.rotate()
	}
	o.write(1, 8)
	written, err := w.Increment(t.Context(), earlier, w.manifest("a"))
	w.check(err)
	if w.check(wal.Restore(t.Context(), &copied, written, nil)); !bytes.Equal(copied, o.head) {
		t.Fatal("the increment gave other content")
	}
}

func vote(from protocol.Manifest) *Transition {
	answer := protocol.Answer{Node: nodeID, Epoch: from.Fence + 1, Fence: from.Fence + 1, Lineage: from.Lineage}
	answers := []protocol.Answer{answer}
	return &Transition{
		Object: "a", Epoch: answer.Epoch, Owner: nodeID,
		Evidence:         protocol.Evidence{From: from, Answers: answers, Verdict: protocol.Tally(from, from.Position(), answers)},
		AnswerSignatures: map[protocol.NodeID][]byte{nodeID: SignAnswer(nodeKey, "a", answer)},
	}
}

func TestBadTransitionIsNamed_T9(t *testing.T) {
	forged := func(change func(*Transition)) func(protocol.Manifest) *Transition {
		return func(from protocol.Manifest) *Transition {
			record := vote(from)
			change(record)
			return record
		}
	}
	for name, c := range map[string]struct {
		middle func(protocol.Manifest) *Transition
		harm   func(w *world, key string)
	}{
		"altered":       {vote, func(w *world, key string) { w.alter(key, func(data []byte) { data[99] ^= 1 }) }},
		"removed":       {vote, func(w *world, key string) { w.check(w.memory.Delete(t.Context(), key)) }},
		"another owner": {middle: forged(func(r *Transition) { r.Owner = "00" })},
		"wrong count":   {middle: forged(func(r *Transition) { r.Verdict.Votes++ })},
		"wrong answer":  {middle: forged(func(r *Transition) { r.Answers[0].Lineage.Length++ })},
		"wrong object":  {middle: forged(func(r *Transition) { r.Object = "b" })},
	} {
		w := newWorld(t)
		w.own("a")
		w.takeOver("a", vote)
		w.takeOver("a", c.middle)
		key := w.manifest("a").Transition.Key
		w.takeOver("a", vote)
		if c.harm != nil {
			c.harm(w, key)
		}
		var failed []string
		for _, checked := range w.Transitions(t.Context(), w.manifest("a"), 10) {
			if checked.Problem != nil {
				failed = append(failed, checked.Key)
			}
		}
		if !slices.Equal(failed, []string{key}) {
			t.Errorf("%s: %v failed, want %s", name, failed, key)
		}
	}
}

func TestTransitionsLastAsLongAsTheObject(t *testing.T) {
	w := newWorld(t)
	w.own("a")
	w.takeOver("a", vote)
	w.takeOver("a", vote).seal()
	if w.collect(always); len(w.keys("a")) != 2 {
		t.Fatalf("left %v, want both records", w.keys("a"))
	}
	w.remove("a", false)
	w.own("a")
	w.takeOver("a", vote)
	w.collect(always)
	if found := w.Transitions(t.Context(), w.manifest("a"), 10); len(found) != 1 || !slices.Equal(w.keys("a"), []string{found[0].Key}) {
		t.Fatalf("the new object has the records %v and the keys %v", found, w.keys("a"))
	}
}
