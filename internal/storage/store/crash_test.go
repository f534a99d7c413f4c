package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk/faulty"
)

// story takes one object through every kind of change until the disk fails, and notes what was acknowledged.
type story struct {
	fs     *faulty.FS
	source *Snapshot // another node's copy, under epoch 7
	states map[protocol.Position]database

	store *Store
	copy  *Copy
	// seen is the state after each change; the first acknowledged of them were durable.
	seen         []protocol.Member
	acknowledged int
	id           protocol.NodeID
	sequence     uint64
}

func newStory(t *testing.T) story {
	r, c := seeded(1), copyOf(t, open(t, t.TempDir()), "a")
	begin(t, c, firstStart(7))
	first, second := filled(r, 3), filled(r, 70)
	commit(t, c, first)
	rotateAndFold(t, c)
	at := commit(t, c, second)
	return story{source: c.Snapshot(), states: map[protocol.Position]database{at: database{}.with(second)}}
}

func (s *story) tell(dir string) (err error) {
	s.seen, s.acknowledged = []protocol.Member{{}}, 1
	if s.store, err = Open(Options{FS: s.fs, Dir: dir, Sync: true, Log: quiet}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.store.Close()) }()
	if s.copy, err = s.store.Copy("a"); err != nil {
		return err
	}
	defer s.copy.Release()
	rotate := func() error { return s.begin(head(s.copy).Next(head(s.copy).Epoch)) }
	fold := func() error { return s.copy.Fold(ctx, s.copy.Member().Lineage.Newest().At, nil) }
	promise := func() error { s.copy.Promise(s.copy.Member().Fence + 1); return nil }
	forget := func() error { _, err := s.copy.Forget(head(s.copy)); return err }
	cut := func() error { return s.begin(s.copy.Member().Lineage.Newest().At.Next(s.copy.Member().Fence)) }
	small, large := func() error { return s.commit(false) }, func() error { return s.commit(true) }
	for _, change := range []func() error{
		func() error { return s.begin(firstStart(1)) }, small, small, s.store.checkpoint, small, rotate, small, fold,
		s.store.checkpoint, promise, cut, small, large, small, forget, s.install, small, s.store.checkpoint, small,
	} {
		err := change()
		s.seen = append(s.seen, s.copy.Member())
		if err != nil {
			return err
		}
		if err := s.sync(); err != nil {
			return err
		}
		s.acknowledged, s.id, s.sequence = len(s.seen), s.store.ID(), s.store.Sequence()
	}
	return nil
}

// sync gives up once the disk has crashed, but believes any acknowledgement.
func (s *story) sync() error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for ctx.Err() == nil && s.store.Health() == nil {
			pause()
		}
		cancel()
	}()
	return s.store.Sync(ctx)
}

func (s *story) begin(start protocol.Start) error {
	s.states[start.At] = s.states[start.From]
	_, err := s.copy.Append(protocol.Append{Start: start, Offset: start.At.Length}, nil)
	return err
}

func (s *story) commit(large bool) error {
	at := head(s.copy)
	r, d := seeded(at.Length), s.states[at]
	ch := d.edit(r, max(uint32(len(d)), 4))
	if large {
		ch = filled(r, 530)
	}
	at, _, err := s.copy.Commit(at.Epoch, ch, noon)
	if err == nil {
		s.states[at] = d.with(ch)
	}
	return err
}

func (s *story) install() error {
	staged, err := s.copy.Stage(ctx, s.source, s.source.Lineage().Head())
	if err != nil {
		return err
	}
	defer staged.Release()
	_, err = s.copy.Install(protocol.Lay{Epoch: 7}, staged)
	return err
}

// verify opens what a crash left. It must be some state from the last acknowledged on.
func (s *story) verify(t *testing.T, dir string) {
	t.Helper()
	reopened := open(t, dir)
	defer reopened.Close()
	if s.id != "" && (reopened.ID() != s.id || reopened.OpenedAt() < s.sequence) {
		t.Fatalf("node %s at sequence %d came back as %s at %d", s.id.Short(), s.sequence, reopened.ID().Short(), reopened.OpenedAt())
	}
	c := copyOf(t, reopened, "a")
	defer c.Release()
	got, allowed := fmt.Sprint(c.Member()), fmt.Sprint(s.seen[s.acknowledged-1:])
	if !strings.Contains(allowed, got) {
		t.Fatalf("the copy came back as %s, want one of %s", got, allowed)
	}
	if at := head(c); !at.IsZero() {
		wantHead(t, c, s.states[at])
	}
	_, err := c.Forget(head(c))
	check(t, err)
	eventually(t, "orphaned files are gone", func() bool {
		return len(filesIn(t, reopened, walDir))+len(filesIn(t, reopened, chunkDir)) == 0
	})
}

// F3, M2, M3: whatever was reported durable survives a power cut at any step, under the same identity.
func TestAPowerCutAtEveryStepLosesNothingAcknowledged(t *testing.T) {
	template := newStory(t)
	for round := range seeds(12) / 12 {
		for step := 1; ; step++ {
			s, dir := template, t.TempDir()
			s.fs = faulty.New(dir)
			s.fs.CrashAfter(step)
			if err := s.tell(dir); !s.fs.Crashed() {
				check(t, err)
				break
			}
			seed := uint64((round + step) % 2 * (1000*round + step))
			if (round+step)%3 == 0 {
				// The process comes back first, and the power goes while it recovers.
				again := faulty.New(dir)
				again.CrashAfter(1 + (step+round)%17)
				if restarted, err := Open(Options{FS: again, Dir: dir, Sync: true, Log: quiet}); err == nil {
					restarted.Close()
				}
			}
			check(t, faulty.PowerCut(dir, seed))
			t.Run(fmt.Sprintf("step%d/seed%d", step, seed), func(t *testing.T) { s.verify(t, dir) })
		}
	}
}

// faultyNode is a store with one object, on a disk that can fail.
type faultyNode struct {
	t     *testing.T
	dir   string
	fs    *faulty.FS
	sync  bool
	store *Store
	copy  *Copy
	want  database
}

func startFaulty(t *testing.T, sync bool) *faultyNode {
	n := &faultyNode{t: t, dir: t.TempDir(), sync: sync}
	n.open()
	begin(t, n.copy, firstStart(1))
	n.write()
	check(t, n.store.Sync(ctx))
	return n
}

func (n *faultyNode) open() {
	n.fs = faulty.New(n.dir)
	n.store = openWith(n.t, Options{FS: n.fs, Dir: n.dir, Sync: n.sync})
	n.copy = copyOf(n.t, n.store, "a")
}

func (n *faultyNode) write() {
	n.t.Helper()
	ch := n.want.edit(seeded(head(n.copy).Length), 4)
	commit(n.t, n.copy, ch)
	n.want = n.want.with(ch)
}

func (n *faultyNode) kill() {
	n.fs.Crash()
	n.store.Close()
}

func (n *faultyNode) cutPower() {
	n.kill()
	check(n.t, faulty.PowerCut(n.dir, 0))
	n.open()
}

func (n *faultyNode) awaitHealth() {
	n.t.Helper()
	eventually(n.t, "the store is healthy", func() bool { return n.store.Health() == nil })
}

func TestThePowerCutCatchesAStoreThatSkipsFsync(t *testing.T) {
	n := startFaulty(t, true)
	check(t, faulty.IgnoreSyncs(n.dir, true))
	n.write()
	check(t, n.store.Sync(ctx))
	acknowledged := head(n.copy)
	n.cutPower()
	if !head(n.copy).Before(acknowledged) {
		t.Fatal("an unsynced write survived")
	}
}

func TestAFullDiskStopsAcknowledgementsUntilThereIsSpace(t *testing.T) {
	synctest.Test(t, fillAndEmptyTheDisk)
}

func fillAndEmptyTheDisk(t *testing.T) {
	n := startFaulty(t, true)
	synctest.Wait() // or the journal's mark might be the write that fails
	check(t, faulty.SetFull(n.dir, true))
	n.write()
	acknowledged := make(chan struct{})
	n.store.AfterSync(func() { close(acknowledged) })
	eventually(t, "a checkpoint has failed", func() bool { return n.store.Stats().CheckpointFailures > 0 })
	n.copy.Promise(1)
	promised := copyOf(t, n.store, "b").Promise(9)

	before := head(n.copy)
	_, _, commitErr := n.copy.Commit(1, filled(seeded(1), 1), noon)
	_, appendErr := n.copy.Append(protocol.Append{Start: before.Next(1), Offset: before.Length}, nil)
	for _, err := range []error{n.store.Health(), commitErr, appendErr} {
		if !errors.Is(err, syscall.ENOSPC) || head(n.copy) != before {
			t.Fatalf("got %v at %v, want ENOSPC and no change", err, head(n.copy))
		}
	}
	wantHead(t, n.copy, n.want)
	select {
	case <-acknowledged:
		t.Fatal("a write was acknowledged on a full disk")
	default:
	}

	check(t, faulty.SetFull(n.dir, false))
	<-acknowledged
	n.awaitHealth()
	n.write()
	check(t, n.store.Sync(ctx))
	n.cutPower()
	wantHead(t, n.copy, n.want)
	if fence := copyOf(t, n.store, "b").Member().Fence; fence != promised.Fence {
		t.Fatalf("the fence is %d, want %d", fence, promised.Fence)
	}
}

func TestANodeStartsOnAFullDisk(t *testing.T) {
	n := startFaulty(t, true)
	n.kill()
	check(t, faulty.SetFull(n.dir, true))
	n.open()
	if err := n.store.Health(); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("health is %v, want ENOSPC", err)
	}
	wantHead(t, n.copy, n.want)
	check(t, faulty.SetFull(n.dir, false))
	n.awaitHealth()
	n.write()
}

func TestAFullDiskDuringAFoldLeavesTheCopyAsItWas(t *testing.T) {
	n := startFaulty(t, true)
	begin(t, n.copy, head(n.copy).Next(1))
	check(t, n.store.Sync(ctx))
	check(t, faulty.SetFull(n.dir, true))
	if err := n.copy.Fold(ctx, head(n.copy), nil); !errors.Is(err, syscall.ENOSPC) || len(n.copy.Member().Lineage.Starts) != 2 {
		t.Fatalf("the fold got %v, and left %+v", err, n.copy.Member())
	}
	eventually(t, "the partial chunk is gone", func() bool { return len(filesIn(t, n.store, chunkDir)) == 0 })
	check(t, faulty.SetFull(n.dir, false))
	check(t, n.copy.Fold(ctx, head(n.copy), nil))
	wantHead(t, n.copy, n.want)
}

// M4: the data of a failed fsync is gone, so it counts only once it has been written again.
func TestAFailedFsyncIsNeverTrusted(t *testing.T) {
	for _, file := range []string{"journal/segment", "journal/head", "wal/a@", "state/a"} {
		t.Run(file, func(t *testing.T) {
			n := startFaulty(t, true)
			check(t, faulty.FailNextSync(n.dir, file))
			n.write()
			check(t, n.store.Sync(ctx))
			if file != "journal/segment" {
				if err := n.store.checkpoint(); !errors.Is(err, syscall.EIO) {
					t.Fatalf("the checkpoint got %v, want EIO", err)
				}
				n.awaitHealth()
			}
			if faulty.SyncFailurePending(n.dir) {
				t.Fatal("no sync failed")
			}
			n.write()
			check(t, n.store.Sync(ctx))
			n.cutPower()
			wantHead(t, n.copy, n.want)
		})
	}
}

// M3, with OBJECT_REPLICA_SYNC=os.
func TestWithoutFsyncOnlyAnUncleanRebootCostsTheIdentity(t *testing.T) {
	n := startFaulty(t, false)
	id := n.store.ID()
	if stats := n.store.Stats(); stats.JournalFsyncs != 0 || stats.JournalBatches == 0 {
		t.Fatalf("got %+v, want batches and no fsync", stats)
	}
	wantSame := func(after string) {
		t.Helper()
		if n.store.ID() != id {
			t.Fatalf("the id changed after %s", after)
		}
		wantHead(t, n.copy, n.want)
		n.write()
		check(t, n.store.Sync(ctx))
	}
	n.kill()
	n.open()
	wantSame("the process was killed")
	check(t, n.store.Close())
	n.cutPower()
	wantSame("a clean stop and a reboot")
	n.kill()
	n.sync = true
	n.open()
	n.sync = false
	n.cutPower()
	wantSame("a run with fsync and a power cut")

	n.cutPower()
	if n.store.ID() == id || n.copy.Member().Fence != 0 {
		t.Fatalf("after a power cut the node is still %s, with %+v", id.Short(), n.copy.Member())
	}
	wantSetAside(t, n.dir)
}
