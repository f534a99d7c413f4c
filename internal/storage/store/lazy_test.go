package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

var errBucketDown = errors.New("the bucket is down")

// supplier stands for a bucket that holds a snapshot's base.
type supplier struct {
	*Snapshot
	fetches atomic.Int64
	down    bool
}

func (s *supplier) fetch(hash wal.Hash) ([]byte, error) {
	i := slices.Index(s.Base().Chunks, hash)
	if s.down || i < 0 {
		return nil, errBucketDown
	}
	s.fetches.Add(1)
	return s.ReadChunk(ctx, i)
}

// layLazily gives a store a lazy copy of an object with two chunks and a WAL.
func layLazily(t *testing.T, s *Store) (lazy, whole *Copy, want database, bucket *supplier) {
	whole, want = twoChunksAndWAL(t, open(t, t.TempDir()))
	lazy, bucket = copyOf(t, s, "a"), &supplier{Snapshot: whole.Snapshot()}
	lazy.FetchWith(bucket.fetch)
	staged, err := lazy.StageLazily(ctx, bucket, head(whole))
	check(t, err)
	defer staged.Release()
	_, err = lazy.Install(protocol.Lay{Epoch: 1, Continues: head(whole)}, staged)
	check(t, err)
	return lazy, whole, want, bucket
}

func wantMissing(t *testing.T, c *Copy, want int) {
	t.Helper()
	if got := len(c.Missing()); got != want || c.Member().Damaged {
		t.Fatalf("%d chunks are missing, want %d; damaged: %t", got, want, c.Member().Damaged)
	}
}

func TestQ2_LazyCopyFetchesEachChunkOnceAndKeepsIt(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	c, _, want, bucket := layLazily(t, s)
	wantMissing(t, c, 2)
	v, err := c.View(head(c).Length)
	check(t, err)
	check(t, v.ReadPage(wal.ChunkPages+1, make([]byte, wal.PageSize)))
	v.Release()
	wantMissing(t, c, 1)

	c.Release()
	check(t, s.Close())
	c = copyOf(t, open(t, dir), "a")
	wantMissing(t, c, 1)
	c.FetchWith(bucket.fetch)
	check(t, c.Fill(ctx))
	wantMissing(t, c, 0)
	if wantHead(t, c, want); bucket.fetches.Load() != 2 {
		t.Fatalf("there were %d fetches", bucket.fetches.Load())
	}
}

func TestQ3_MissingChunkIsNoDamageButABadOneIs(t *testing.T) {
	s := open(t, t.TempDir())
	c, _, _, bucket := layLazily(t, s)
	bucket.down = true
	if err := readEveryPage(c); !errors.Is(err, errBucketDown) {
		t.Fatalf("got %v", err)
	}
	if answer := c.Promise(2); answer.Abstains || answer.Lineage.Head() != head(c) {
		t.Fatalf("it answered %+v", answer)
	}
	bucket.down = false
	check(t, c.Fill(ctx))
	for _, path := range filesIn(t, s, chunkDir) {
		flipBit(t, path, 3*wal.PageSize/2)
	}
	if err := readEveryPage(c); !errors.Is(err, wal.ErrDamaged) || !c.Member().Damaged {
		t.Fatalf("got %v", err)
	}
}

func TestQ3_CopyTakesANewerBaseAndKeepsItsWAL(t *testing.T) {
	c, whole, want, bucket := layLazily(t, open(t, t.TempDir()))
	rotateAndFold(t, whole)
	last := want.edit(seeded(2), uint32(len(want)))
	commit(t, whole, last)
	lay(t, c, whole)
	bucket.Snapshot = whole.Snapshot()
	if err := readEveryPage(c); !errors.Is(err, errBucketDown) {
		t.Fatalf("got %v from a chunk that a rotation has replaced", err)
	}
	if c.Rebase(head(c), bucket.Base()) || !c.Rebase(bucket.Lineage().Base(), bucket.Base()) || head(c) != head(whole) {
		t.Fatalf("the copy is %+v", c.Member())
	}
	wantHead(t, c, want.with(last))
}

func TestQ2_FoldFetchesOnlyTheChunksThatItChanges(t *testing.T) {
	c, whole, want, _ := layLazily(t, open(t, t.TempDir()))
	rotateAndFold(t, c)
	rotateAndFold(t, whole)
	wantMissing(t, c, 1)
	if wantHead(t, c, want); c.Snapshot().Base().Digest() != whole.Snapshot().Base().Digest() {
		t.Fatal("the bases differ")
	}
}

func TestLazyChunksGiveTheDirectoryAVersionThatTheFirstReleaseRefuses(t *testing.T) {
	s := open(t, t.TempDir())
	files := map[string]disk.Format{s.path(identityFile): {Magic: "CVYI", Version: 1}, s.path(stateDir, "a"): {Magic: "CVYS", Version: 1}}
	twoChunksAndWAL(t, s)
	check(t, s.checkpoint())
	for path, first := range files {
		_, err := first.Read(disk.OS, path)
		check(t, err)
	}
	_, err := copyOf(t, s, "a").Forget(protocol.Position{Epoch: 9})
	check(t, err)
	layLazily(t, s)
	check(t, s.checkpoint())
	for path, first := range files {
		data, _ := os.ReadFile(path)
		if _, err := first.Unwrap(data); err == nil || !strings.Contains(err.Error(), "newer Covey") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

// untouchable fails the test if a read looks at it.
type untouchable struct {
	context.Context
	t *testing.T
}

func (u untouchable) Done() <-chan struct{} {
	u.t.Error("a read that need not wait asked for Done")
	return nil
}

// holdFetches makes each fetch say that it has begun, and then wait until proceed is closed.
func holdFetches(c *Copy, bucket *supplier) (begun, proceed chan struct{}) {
	begun, proceed = make(chan struct{}, 8), make(chan struct{})
	c.FetchWith(func(hash wal.Hash) ([]byte, error) {
		begun <- struct{}{}
		<-proceed
		return bucket.fetch(hash)
	})
	return begun, proceed
}

// giveUpOnPage begins a read that needs a fetch, and cancels it.
func giveUpOnPage(t *testing.T, v wal.View, n uint32, begun chan struct{}) (page []byte) {
	t.Helper()
	impatient, cancel := context.WithCancel(ctx)
	go func() { <-begun; cancel() }()
	page = make([]byte, wal.PageSize)
	if err := v.(wal.Interruptible).ReadPageUntil(impatient, n, page); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	return page
}

func TestQ3_WaitForAChunkEndsWithItsContextAndHarmsNobody(t *testing.T) {
	c, _, want, bucket := layLazily(t, open(t, t.TempDir()))
	begun, proceed := holdFetches(c, bucket)
	v, err := c.View(head(c).Length)
	check(t, err)
	defer v.Release()
	const n = wal.ChunkPages + 1
	abandoned, page, patient := giveUpOnPage(t, v, n, begun), make([]byte, wal.PageSize), make(chan error)
	go func() { patient <- v.ReadPage(n, page) }()
	close(proceed)
	check(t, <-patient)
	if !bytes.Equal(page, want[n-1]) || !bytes.Equal(abandoned, zeroPage) || bucket.fetches.Load() != 1 {
		t.Fatalf("after %d fetches the patient read is wrong, or the other's page was written to", bucket.fetches.Load())
	}
	wantMissing(t, c, 1)
	check(t, v.(wal.Interruptible).ReadPageUntil(untouchable{ctx, t}, n+1, page))
}

func TestQ3_ChunkThatArrivesAfterItsCopyHasGoneIsRemoved(t *testing.T) {
	s := open(t, t.TempDir())
	c, _, _, bucket := layLazily(t, s)
	begun, proceed := holdFetches(c, bucket)
	v, err := c.View(head(c).Length)
	check(t, err)
	giveUpOnPage(t, v, wal.ChunkPages+1, begun)
	v.Release()
	_, err = c.Forget(head(c))
	check(t, err)
	check(t, s.Sync(ctx))
	close(proceed)
	eventually(t, "the chunk has come and gone", func() bool { return s.Stats().ChunksLazy == 1 && len(filesIn(t, s, chunkDir)) == 0 })
}
