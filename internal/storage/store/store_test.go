package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

func TestASecondStoreOnOneDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("got %v, want a refusal", err)
	}
}

func TestIdentitySequenceAndTempDirAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	opened := first.Sequence()
	create(t, first, "a")
	check(t, first.Sync(ctx))
	published := first.Sequence()
	check(t, os.WriteFile(filepath.Join(first.TempDir(), "spill"), nil, 0o600))
	check(t, first.Close())

	s := open(t, dir)
	if published <= opened || s.OpenedAt() < published || s.Sequence() <= s.OpenedAt() {
		t.Fatalf("the sequence went %d, %d, then %d and %d", opened, published, s.OpenedAt(), s.Sequence())
	}
	if s.ID() != first.ID() || len(filesIn(t, s, tempDir)) > 0 {
		t.Fatal("want the same id and an empty TempDir")
	}
	check(t, s.Renew("restored from an old copy"))
	if names, _ := s.Names(); s.ID() == first.ID() || len(names) > 0 {
		t.Fatalf("after Renew the node is %s, with %v", s.ID().Short(), names)
	}
	wantSetAside(t, dir)
	create(t, s, "a")
	check(t, s.Sync(ctx))
}

// A copy goes only once the bucket covers it (M1), and its fence never does (M2).
func TestTheFenceOutlivesTheCopy(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	c, want := twoChunksAndWAL(t, s)
	create(t, s, "empty").Release()
	fenced := copyOf(t, s, "fenced")
	fenced.Promise(3)
	fenced.Release()
	check(t, s.checkpoint())
	v, err := c.View(head(c).Length)
	check(t, err)
	if forgotten, _ := c.Forget(c.Member().Lineage.Base()); forgotten {
		t.Fatal("a copy that the bucket does not cover was forgotten")
	}
	if forgotten, _ := c.Forget(head(c)); !forgotten {
		t.Fatal("a covered copy was kept")
	}
	check(t, s.Sync(ctx))
	wantView(t, v, want)
	v.Release()
	eventually(t, "the files are gone", func() bool { return len(filesIn(t, s, chunkDir)) == 0 })
	c.Release()
	check(t, s.Close())
	if _, err := os.Stat(s.path(tidyFile)); err != nil {
		t.Fatalf("a clean stop leaves the next start a sweep to do: %v", err)
	}

	s = open(t, dir)
	if names, _ := s.Names(); !slices.Equal(names, []string{"empty"}) || s.Stats().LoadedCopies != 0 {
		t.Fatalf("the names are %v, with %d copies loaded", names, s.Stats().LoadedCopies)
	}
	if fence := copyOf(t, s, "a").Member().Fence; fence != 1 {
		t.Fatalf("the fence is %d, want 1", fence)
	}
}

func TestBadAppendsChangeNothing(t *testing.T) {
	r, owner := seeded(1), create(t, open(t, t.TempDir()), "a")
	other := create(t, owner.store, "b")
	data, err := owner.ReadWAL(0, commit(t, owner, filled(r, 2)).Length)
	check(t, err)
	short, err := other.ReadWAL(0, commit(t, other, filled(r, 1)).Length)
	check(t, err)
	c := copyOf(t, open(t, t.TempDir()), "a")
	_, err = c.Append(protocol.Append{Start: firstStart(1), Size: uint64(len(short))}, short)
	check(t, err)

	before, size := fmt.Sprint(c.Member()), uint64(len(data))
	for name, bad := range map[string]struct {
		protocol.Append
		data []byte
	}{
		"wrong size":                  {protocol.Append{Start: firstStart(2), Size: 1}, data},
		"cut short":                   {protocol.Append{Start: firstStart(2), Size: size - 1}, data[:size-1]},
		"misplaced":                   {protocol.Append{Start: firstStart(1), Offset: uint64(len(short)), Size: size}, data},
		"no commit at the copy's end": {protocol.Append{Start: firstStart(1), Size: size}, data},
	} {
		if _, err := c.Append(bad.Append, bad.data); err == nil || fmt.Sprint(c.Member()) != before {
			t.Errorf("%s: got %v, and %+v", name, err, c.Member())
		}
	}
}

// fencingChanges lets a claimant in while the owner is encoding.
type fencingChanges struct {
	changes
	copy *Copy
}

func (f fencingChanges) Each(visit func(uint32, []byte) error) error {
	f.copy.Promise(2)
	return f.changes.Each(visit)
}

// F3: no commit lands that an answer to a claimant left out.
func TestACommitIsFencedEvenHalfway(t *testing.T) {
	s := open(t, t.TempDir())
	c := create(t, s, "a")
	for _, attempt := range []struct {
		epoch protocol.Epoch
		wal.Changes
	}{{1, fencingChanges{filled(seeded(1), 600), c}}, {1, filled(seeded(1), 1)}, {2, filled(seeded(1), 1)}} {
		if _, _, err := c.Commit(attempt.epoch, attempt.Changes, noon); !errors.Is(err, ErrFenced) || head(c).Length != 0 {
			t.Fatalf("got %v at %v, want ErrFenced", err, head(c))
		}
	}
	eventually(t, "the spilled transaction is gone", func() bool { return len(filesIn(t, s, walDir)) == 0 })
}

func TestACommitThatChangesNoByteAppendsNothing(t *testing.T) {
	c, ch := create(t, open(t, t.TempDir()), "a"), filled(seeded(1), 2)
	before := commit(t, c, ch)
	if at, changed, err := c.Commit(1, ch, noon); err != nil || changed || at != before {
		t.Fatalf("got %v, %v, %v", at, changed, err)
	}
}

// Not even a clock that goes back makes a commit earlier than the one before (F1).
func TestCommitTimesNeverDecrease(t *testing.T) {
	r, owner := seeded(1), create(t, open(t, t.TempDir()), "a")
	commit(t, owner, filled(r, 1))
	c := copyOf(t, open(t, t.TempDir()), "a")
	lay(t, c, owner)
	wantTime := func(want time.Time) {
		t.Helper()
		from := head(c)
		to, _, err := c.Commit(from.Epoch, filled(r, 1), noon.Add(-time.Hour))
		check(t, err)
		data, err := c.ReadWAL(from.Length, to.Length)
		check(t, err)
		if span, _ := wal.Check(data, from.Length); !span.First.Equal(want) {
			t.Fatalf("the commit is at %v, want %v", span.First, want)
		}
	}
	wantTime(noon)
	_, err := c.Install(protocol.Lay{Epoch: 2}, c.Snapshot().Begin(head(c).Next(2), noon.Add(time.Hour)))
	check(t, err)
	wantTime(noon.Add(time.Hour))
}

func TestOnlyCommitsCanBeViewedButAnyRangeCanBeRead(t *testing.T) {
	s := open(t, t.TempDir())
	c, _ := twoChunksAndWAL(t, s)
	from, to := c.Member().Lineage.Base().Length, commit(t, c, filled(seeded(2), 1)).Length
	whole, err := c.ReadWAL(from, to)
	check(t, err)
	check(t, s.checkpoint())
	for _, length := range []uint64{from - 1, from + 1, to - 1, to + 1} {
		if _, err := c.View(length); !errors.Is(err, ErrNotHeld) {
			t.Errorf("a view at %d got %v, want ErrNotHeld", length, err)
		}
	}
	if part, err := c.ReadWAL(from+7, to-7); err != nil || !bytes.Equal(part, whole[7:len(whole)-7]) || c.Member().Damaged {
		t.Fatalf("a range inside records got %v", err)
	}
}

// G2: a rotation costs what was written, not what is stored.
func TestASmallWriteMovesOneChunk(t *testing.T) {
	r, owner := seeded(1), create(t, open(t, t.TempDir()), "a")
	big := filled(r, 8*wal.ChunkPages)
	commit(t, owner, big)
	if stats := owner.store.Stats(); stats.JournalBytes > 1000 {
		t.Fatalf("a large transaction put %d bytes in the journal", stats.JournalBytes)
	}
	rotateAndFold(t, owner)
	replica := copyOf(t, open(t, t.TempDir()), "a")
	lay(t, replica, owner)

	small := changes{big.pages, map[uint32][]byte{700: noise(r, make([]byte, wal.PageSize))}}
	commit(t, owner, small)
	rotateAndFold(t, owner)
	lay(t, replica, owner)
	if folded, fetched := owner.store.Stats().ChunksFolded, replica.store.Stats().ChunksFetched; folded != 9 || fetched != 9 {
		t.Fatalf("%d chunks were folded and %d fetched, want 8 and then 1 of each", folded, fetched)
	}
	wantHead(t, replica, database{}.with(big).with(small))

	commit(t, owner, changes{pages: 1})
	rotateAndFold(t, owner)
	eventually(t, "the shrunk object has one chunk", func() bool { return len(filesIn(t, owner.store, chunkDir)) == 1 })
}

func TestAnAppendLargerThanAnyFlightIsRefused(t *testing.T) {
	owner, c := create(t, open(t, t.TempDir()), "a"), create(t, open(t, t.TempDir()), "a")
	data, err := owner.ReadWAL(0, commit(t, owner, filled(seeded(1), maxAppendBytes/wal.PageSize)).Length)
	check(t, err)
	_, err = c.Append(protocol.Append{Start: firstStart(1), Size: uint64(len(data))}, data)
	if wantCause(t, err, "over the limit"); head(c).Length != 0 {
		t.Fatalf("the copy went on to %v", head(c))
	}
}

func TestCreatingWritingAndGraftingTouchNoFile(t *testing.T) {
	r, owner := seeded(1), create(t, open(t, t.TempDir()), "a")
	s := open(t, t.TempDir())
	c := create(t, s, "a")
	commit(t, owner, filled(r, 3))
	lay(t, c, owner)
	commit(t, c, filled(r, 3))
	c.Promise(2)
	check(t, s.Sync(ctx))
	if files := slices.Concat(filesIn(t, s, stateDir), filesIn(t, s, walDir), filesIn(t, s, chunkDir)); len(files) > 0 {
		t.Fatalf("found %v", files)
	}
}

func TestAQuietNodeEmptiesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		held, idle := create(t, s, "held"), create(t, s, "idle")
		commit(t, held, filled(seeded(1), 1))
		changed := idle.LastChange()
		idle.Release()
		<-time.After(checkpointInterval + 3*unloadInterval)
		if _, tail := held.content.spans[0].state(); cap(tail) > 0 || s.Stats().LoadedCopies != 1 {
			t.Fatalf("a tail of %d bytes and %d copies are in memory", cap(tail), s.Stats().LoadedCopies)
		}
		if got := copyOf(t, s, "idle").LastChange(); got.Before(changed) || got.After(changed.Add(time.Second)) {
			t.Fatalf("the last change moved from %v to %v", changed, got)
		}
	})
}

func BenchmarkCommit(b *testing.B) {
	for _, shape := range []struct{ clients, objects int }{{1, 1}, {64, 1024}} {
		b.Run(fmt.Sprintf("%dclients-%dobjects", shape.clients, shape.objects), func(b *testing.B) {
			s := openWith(b, Options{FS: disk.OS, Dir: b.TempDir(), Sync: true})
			var done atomic.Int64
			var clients sync.WaitGroup
			for client := range shape.clients {
				var rows []*inserter
				for i := range shape.objects / shape.clients {
					rows = append(rows, &inserter{copy: create(b, s, fmt.Sprint("o", client, "-", i))})
				}
				clients.Go(func() {
					for i := 0; done.Add(1) <= int64(b.N); i++ {
						if err := errors.Join(rows[i%len(rows)].insert(), s.Sync(ctx)); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			clients.Wait()
			b.ReportMetric(float64(s.Stats().JournalBytes)/float64(b.N), "journal-B/op")
		})
	}
}

func BenchmarkCommitWithoutWaiting(b *testing.B) {
	rows := &inserter{copy: create(b, open(b, b.TempDir()), "a")}
	for b.Loop() {
		check(b, rows.insert())
	}
	b.ReportMetric(float64(head(rows.copy).Length)/float64(b.N), "wal-B/op")
}

// inserter changes pages as SQLite does when it appends rows of 100 bytes.
type inserter struct {
	copy         *Copy
	rows         int
	header, leaf [wal.PageSize]byte
}

const rowsPerLeaf = 36

var row = noise(seeded(1), make([]byte, 106))

func (in *inserter) Pages() uint32 { return uint32(2 + in.rows/rowsPerLeaf) }

func (in *inserter) Each(visit func(uint32, []byte) error) error {
	return errors.Join(visit(1, in.header[:]), visit(in.Pages(), in.leaf[:]))
}

func (in *inserter) insert() error {
	in.rows++
	slot := in.rows % rowsPerLeaf
	if slot == 0 {
		clear(in.leaf[:])
	}
	in.header[27], in.header[95] = byte(in.rows), byte(in.rows)
	in.leaf[4], in.leaf[8+2*slot] = byte(slot), 0xf
	copy(in.leaf[wal.PageSize-(slot+1)*len(row):], row)
	_, _, err := in.copy.Commit(1, in, noon)
	return err
}
