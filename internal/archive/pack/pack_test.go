package pack

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// text is the WAL of every object here.
const text = "0123456789abcdefghijklmnopqrstuvwxyz"

func lineage(epoch protocol.Epoch, length uint64) protocol.Lineage {
	return protocol.Lineage{Starts: []protocol.Start{{At: protocol.Position{Epoch: epoch, Generation: 1}}}, Length: length}
}

func manifest(epoch protocol.Epoch, length uint64) protocol.Manifest {
	return protocol.Manifest{Fence: epoch, Epoch: epoch, Lineage: lineage(epoch, length), Packer: "n"}
}

func part(object string, epoch protocol.Epoch, from, to uint64) entry {
	return entry{Object: object, PackEntry: protocol.PackEntry{From: from, Lineage: lineage(epoch, to)}}
}

type world struct {
	*Store
	t      *testing.T
	memory *buckettest.Memory
	number uint64
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, memory: buckettest.NewMemory()}
	w.Store = NewStore(w.memory, clock.Real)
	w.Keep = KeepIn(t.TempDir())
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) put(entries ...entry) (key string) {
	var d draft
	for _, e := range entries {
		d.add(e, blob.Encode([]byte(text[e.From:e.Lineage.Length])))
	}
	w.number++
	key = packKey("n", 1, w.number)
	w.check(w.memory.Put(w.t.Context(), key, d.encode()))
	return key
}

func (w *world) alter(key string, change func([]byte) []byte) {
	data, _, err := w.memory.Get(w.t.Context(), key)
	w.check(err)
	w.check(w.memory.Put(w.t.Context(), key, change(data)))
}

func damageIndex(data []byte) []byte     { data[headerBytes+2] ^= 1; return data }
func damageLastEntry(data []byte) []byte { data[len(data)-1] ^= 1; return data }

func (w *world) wantTail(object string, m protocol.Manifest, length, damagedUpTo uint64) {
	w.t.Helper()
	tail, err := w.Tail(w.t.Context(), object, m)
	w.check(err)
	var got bytes.Buffer
	w.check(tail.WriteWAL(w.t.Context(), &got, m.Lineage.Length, tail.Lineage().Length))
	if got.String() != text[m.Lineage.Length:length] || tail.DamagedUpTo != damagedUpTo || errors.Is(tail.Damage, wal.ErrDamaged) != (damagedUpTo > 0) {
		w.t.Fatalf("the tail of %s is %q, with damage up to %d (%v); want it to end at %d, and %d", object, &got, tail.DamagedUpTo, tail.Damage, length, damagedUpTo)
	}
}

func TestP3_TailTakesOverlapsButNoGapAndNoOtherEpoch(t *testing.T) {
	w := newWorld(t)
	w.put(part("a", 2, 0, 4), part("b", 2, 0, 9))
	w.put(part("a", 2, 2, 8), part("b", 1, 9, 20))
	w.put(part("a", 2, 8, 10))
	excused := part("a", 2, 12, 15)
	excused.Excused = true
	w.put(excused)
	w.wantTail("a", manifest(2, 3), 10, 0)
	w.wantTail("a", manifest(2, 13), 15, 0)
	w.wantTail("b", manifest(2, 0), 9, 0)
	w.wantTail("c", manifest(2, 5), 5, 0)
	// Each reader gets a listing of its own, whatever is cached.
	w.put(part("a", 2, 10, 12))
	w.wantTail("a", manifest(2, 3), 15, 0)
}

func TestP3_DamageIsReportedUnlessAnotherPackBridgesIt(t *testing.T) {
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		reach  uint64
	}{
		"an entry":  {damageLastEntry, 12},
		"the index": {damageIndex, math.MaxUint64},
		"cut short": {func(data []byte) []byte { return data[:len(data)-3] }, 12},
		"emptied":   {func([]byte) []byte { return nil }, math.MaxUint64},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.put(part("a", 1, 0, 4))
			key := w.put(part("b", 1, 0, 3), part("a", 1, 4, 8))
			w.put(part("a", 1, 8, 12))
			w.alter(key, c.damage)
			w.wantTail("a", manifest(1, 0), 4, c.reach)
			w.wantTail("a", manifest(1, 8), 12, 0)
			if packs, problems, err := w.Check(t.Context(), ""); packs != 3 || len(problems) != 1 || !strings.Contains(problems[0].Err.Error(), key) || err != nil {
				t.Fatalf("a check of %d packs found %v, %v", packs, problems, err)
			}
			w.put(part("a", 1, 4, 14))
			w.wantTail("a", manifest(1, 0), 14, 0)
		})
	}
}

func TestP3_MissingPackIsDamageUnlessASwapWasToFillTheGap(t *testing.T) {
	w := newWorld(t)
	w.put(part("a", 1, 0, 4))
	excused := part("b", 1, 8, 10)
	excused.Excused = true
	w.put(part("a", 1, 8, 10), excused)
	w.put(part("a", 1, 10, 12), part("b", 1, 10, 12))
	w.wantTail("a", manifest(1, 0), 4, 12)
	w.wantTail("b", manifest(1, 0), 0, 0)
}

func TestP3_DamagedEntrySparesTheOtherObjects(t *testing.T) {
	w := newWorld(t)
	w.alter(w.put(part("b", 1, 0, 3), part("a", 1, 0, 8)), damageLastEntry)
	w.wantTail("b", manifest(1, 0), 3, 0)
}

func TestP3_PackThatCannotBeReadFailsTheReader(t *testing.T) {
	w := newWorld(t)
	key := w.put(part("a", 1, 0, 4))
	for _, failing := range []string{bucket.OpList, bucket.OpGet} {
		w.memory.SetFaults(func(op, _ string) buckettest.Fault {
			if op == failing {
				return buckettest.Refuse
			}
			return buckettest.Healthy
		})
		if _, err := w.Tail(t.Context(), "a", manifest(1, 0)); !errors.Is(err, buckettest.ErrInjected) {
			t.Fatalf("with %s failing: %v", failing, err)
		}
	}
	w.memory.SetFault(buckettest.Healthy)
	w.alter(key, func([]byte) []byte {
		listed := blob.Encode([]byte(`{"version":2,"entries":"of another type"}`))
		return append(binary.LittleEndian.AppendUint32(nil, uint32(len(listed))), listed...)
	})
	if _, err := w.Tail(t.Context(), "a", manifest(1, 0)); !errors.Is(err, blob.ErrNewerFormat) {
		t.Fatalf("with a newer pack: %v", err)
	}
}

func TestP3_ReaderStartsAgainIfTheManifestHasMoved(t *testing.T) {
	w := newWorld(t)
	first := w.put(part("a", 1, 0, 4))
	w.put(part("a", 1, 4, 8))
	reads := 0
	tail, err := w.Newest(t.Context(), "a", func() (protocol.Manifest, error) {
		if reads++; reads > 1 {
			return manifest(1, 4), nil
		}
		return manifest(1, 0), w.memory.Delete(t.Context(), first)
	})
	if w.check(err); tail.Lineage().Length != 8 {
		t.Fatalf("the tail ends at %v", tail.Lineage().Head())
	}
}

func TestP6_CollectionDeletesOnlyWhatManifestsCover(t *testing.T) {
	w := newWorld(t)
	manifests := map[string]protocol.Manifest{"a": manifest(1, 8), "b": manifest(2, 0)}
	read := func(_ context.Context, object string) (protocol.Manifest, error) { return manifests[object], nil }
	w.put(part("a", 1, 0, 8), part("b", 1, 0, 30))
	kept := []string{w.put(part("a", 1, 8, 9), part("b", 1, 30, 31)), w.put(part("a", 1, 0, 2))}
	w.alter(kept[1], damageIndex)
	if deleted, err := w.Collect(t.Context(), time.Now().Add(-time.Hour), read); len(deleted) > 0 || err != nil {
		t.Fatalf("young packs: %v, %v", deleted, err)
	}
	_, err := w.Collect(t.Context(), time.Now().Add(time.Hour), read)
	if left := w.memory.Keys(""); !slices.Equal(left, kept) || !errors.Is(err, wal.ErrDamaged) {
		t.Fatalf("%v are left, with %v", left, err)
	}
	w.check(w.memory.Delete(t.Context(), kept[1]))
	w.wantTail("a", manifest(1, 8), 9, 0)
	w.wantTail("b", manifest(1, 30), 30, 0)
}

func TestP7_PurgesOnSeveralNodesLeaveOnlyTheOtherObjects(t *testing.T) {
	w := newWorld(t)
	const objects = 6
	for from := range uint64(20) {
		entries := []entry{part("kept", 1, from, from+1)}
		for i := range objects {
			entries = append(entries, part(fmt.Sprint("gone", i), 1, from, from+1))
		}
		w.put(entries...)
	}
	alone := w.put(part("gone0", 1, 20, 21))
	w.put(part("gone0", 3, 0, 5))
	var purges sync.WaitGroup
	for i := range objects {
		purges.Go(func() {
			if err := NewStore(w.memory, clock.Real).Purge(t.Context(), Purged{fmt.Sprint("gone", i), 2}); err != nil {
				t.Error(err)
			}
		})
	}
	purges.Wait()
	for i := range objects {
		w.wantTail(fmt.Sprint("gone", i), manifest(1, 0), 0, 0)
	}
	w.wantTail("kept", manifest(1, 0), 20, 0)
	w.wantTail("gone0", manifest(3, 0), 5, 0)
	if slices.Contains(w.memory.Keys(""), alone) {
		t.Error("an empty pack is left")
	}
}

// source is an object with so much WAL.
type source struct {
	mu           sync.Mutex
	packed, size uint64
}

func (s *source) Unpacked(context.Context) (protocol.PackEntry, []byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return protocol.PackEntry{From: s.packed, Lineage: lineage(1, s.size)}, make([]byte, s.size-s.packed), nil
}

func (s *source) Packed(e protocol.PackEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packed = e.Lineage.Length
}

// bubbleClock is the real clock, with its zero inside a synctest bubble.
type bubbleClock struct {
	clock.Clock
	began time.Time
}

func (c bubbleClock) Now() time.Duration { return time.Since(c.began) + 1 }

func TestP1_WriterSplitsRetriesDeletesAndFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, c, noticed := buckettest.NewMemory(), bubbleClock{clock.Real, time.Now()}, make(chan struct{}, 1)
		store := NewStore(memory, c)
		writer := store.NewWriter("n", 1, background.NewFailures(slog.New(slog.DiscardHandler), func() {}), func() { noticed <- struct{}{} })
		go writer.Run(t.Context())
		wantPacks := func(after time.Duration, want int) {
			t.Helper()
			time.Sleep(after)
			if synctest.Wait(); len(memory.Keys(packPrefix)) != want {
				t.Fatalf("there are the packs %v, want %d", memory.Keys(packPrefix), want)
			}
		}
		if err := store.Notify(t.Context(), "n", 1); err != nil {
			t.Fatal(err)
		}
		memory.SetFault(buckettest.Refuse)
		var feeds []*Feed
		for i := range 10 {
			feeds = append(feeds, writer.Feed(fmt.Sprint(i), &source{size: fullBytes / 4}))
			feeds[i].Due(c.Now() + time.Second)
		}
		wantPacks(time.Minute, 0)
		// The next write hangs for good, and the notice cannot be read until the last pack has landed.
		hung := ""
		memory.SetFaults(func(op, key string) buckettest.Fault {
			if op == bucket.OpGet {
				return buckettest.Refuse
			}
			if hung = cmp.Or(hung, key); key == hung {
				return buckettest.Freeze
			}
			return buckettest.Healthy
		})
		wantPacks(2*lastRetryDelay+minPatience, 3)
		memory.SetFault(buckettest.Healthy)
		<-noticed

		for _, f := range feeds {
			f.Covered(fullBytes/4 - 1)
		}
		wantPacks(0, 3)
		for _, f := range feeds[1:] {
			f.Covered(fullBytes / 4)
		}
		wantPacks(0, 1)
		feeds[0].Covered(fullBytes / 4)
		wantPacks(0, 0)
		memory.SetFaults(func(op, key string) buckettest.Fault {
			t.Errorf("an idle writer sent %s %s", op, key)
			return buckettest.Healthy
		})
		wantPacks(time.Hour, 0)
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"version":1,"entries":[{"object":"a","from":0,"size":9,"lineage":{"starts":[{"at":{"epoch":1,"generation":1}}],"length":3}}]}`), []byte("123456789"))
	f.Add([]byte(`{"version":1,"entries":[{"size":-1}]}`), []byte{})
	f.Fuzz(func(t *testing.T, listed, rest []byte) {
		listed = blob.Encode(listed)
		p := parse("key", "", slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(listed))), listed, rest))
		for _, problem := range p.check("") {
			if !errors.Is(problem.Err, wal.ErrDamaged) && !errors.Is(problem.Err, blob.ErrNewerFormat) {
				t.Fatal(problem)
			}
		}
	})
}
