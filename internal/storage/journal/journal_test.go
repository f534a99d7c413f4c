package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/disk/faulty"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saved() error { return nil }

func watched(fs disk.FS) *disk.Watched { return disk.Watch(fs, 10*time.Second) }

// create returns a journal that is ready for appends.
func create(t testing.TB, o Options) *Journal {
	t.Helper()
	o.Sync = true
	check(t, Create(o.FS, o.Dir))
	j, err := Open(o)
	check(t, err)
	t.Cleanup(sync.OnceFunc(func() { j.Close() }))
	check(t, j.Replay(nil))
	check(t, j.Checkpoint(saved))
	return j
}

func replay(dir string) (records []string, err error) {
	j, err := Open(Options{FS: watched(disk.OS), Dir: dir})
	if err != nil {
		return nil, err
	}
	defer j.Close()
	err = j.Replay(func(record []byte) error {
		records = append(records, string(record))
		return nil
	})
	return records, err
}

func wantRecords(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got, err := replay(dir); err != nil || !slices.Equal(got, want) {
		t.Fatalf("replayed %q and %v, want %q", got, err, want)
	}
}

func synced(j *Journal) <-chan struct{} {
	done := make(chan struct{})
	j.AfterSync(func() { close(done) })
	return done
}

// write gives each record a batch of its own.
func write(j *Journal, records ...string) {
	for _, record := range records {
		j.Append([]byte(record), nil)
		<-synced(j)
	}
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// gatedFS holds each sync of a batch until the gate lets it through.
type gatedFS struct {
	disk.FS
	gate chan struct{}
}

type gatedFile struct {
	disk.File
	gate chan struct{}
}

func (g gatedFS) Open(path string, flag int) (disk.File, error) {
	f, err := g.FS.Open(path, flag)
	if flag == os.O_RDWR {
		f = gatedFile{f, g.gate}
	}
	return f, err
}

func (g gatedFile) Sync() error {
	<-g.gate
	return g.File.Sync()
}

// No waiter runs before its record is durable (F3).
func TestOneFsyncCoversAllThatQueuedAndWaitersRunInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		j := create(t, Options{FS: watched(gatedFS{disk.OS, gate}), Dir: t.TempDir()})
		var order []int
		for i := range 100 {
			j.Append([]byte("head"), []byte("body"))
			j.AfterSync(func() { j.AfterSync(func() {}); order = append(order, i) })
			synctest.Wait()
		}
		for _, want := range []int{0, 1} {
			if len(order) != want {
				t.Fatalf("%d waiters ran, want %d", len(order), want)
			}
			gate <- struct{}{}
			synctest.Wait()
		}
		if close(gate); len(order) != 100 || !slices.IsSorted(order) || j.Stats().Fsyncs != 2 {
			t.Fatalf("after %d fsyncs the waiters ran as %v", j.Stats().Fsyncs, order)
		}
		if !isDone(synced(j)) {
			t.Fatal("a waiter for nothing did not run at once")
		}
	})
}

func TestASlowDiskPushesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		j := create(t, Options{FS: watched(gatedFS{disk.OS, gate}), Dir: t.TempDir()})
		j.Append([]byte("first"), nil)
		synctest.Wait()
		j.Append(nil, make([]byte, maxQueuedBytes))
		if err := j.Admit(); !errors.Is(err, ErrBusy) {
			t.Fatalf("got %v, want ErrBusy", err)
		}
		close(gate)
		check(t, j.AwaitRoom())
	})
}

func TestAFullLapWaitsForACheckpoint(t *testing.T) {
	dir := t.TempDir()
	j := create(t, Options{FS: watched(disk.OS), Dir: dir, LapBytes: 100})
	write(j, strings.Repeat("x", 100))
	if <-j.Due(); !errors.Is(j.Admit(), ErrBusy) {
		t.Fatal("a full lap admits more")
	}
	check(t, j.Checkpoint(saved))
	check(t, j.Admit())
}

func TestOnlyRecordsSinceTheCheckpointReplay(t *testing.T) {
	dir := t.TempDir()
	j := create(t, Options{FS: watched(disk.OS), Dir: dir})
	write(j, "a1", "a2", "a3")
	check(t, j.Checkpoint(func() error {
		write(j, "b1")
		wantRecords(t, dir, "a1", "a2", "a3", "b1")
		return nil
	}))
	wantRecords(t, dir, "b1")
	check(t, j.Checkpoint(saved))
	write(j, "c1")
	check(t, j.Close())
	wantRecords(t, dir, "c1")
}

func TestAFailedCheckpointFreesNothing(t *testing.T) {
	dir := t.TempDir()
	j := create(t, Options{FS: watched(disk.OS), Dir: dir})
	for _, record := range []string{"a", "b", "c"} {
		write(j, record)
		if err := j.Checkpoint(func() error { return syscall.ENOSPC }); !errors.Is(j.Admit(), syscall.ENOSPC) {
			t.Fatalf("the checkpoint got %v, and Admit %v", err, j.Admit())
		}
	}
	wantRecords(t, dir, "a", "b", "c")
	check(t, j.Checkpoint(saved))
	check(t, j.Admit())
	wantRecords(t, dir)
}

// A bad batch that was synced is damage, and one that was not is dropped (M3).
func TestDamageIsToldFromATornTail(t *testing.T) {
	dir := t.TempDir()
	j := create(t, Options{FS: watched(disk.OS), Dir: dir})
	write(j, "first", "second")
	check(t, j.Close())
	path := j.dir.lapPath(j.active.tag)
	sound, err := os.ReadFile(path)
	check(t, err)
	second, end := bytes.Index(sound, []byte("first"))+len("first"), bytes.Index(sound, []byte("second"))+len("second")
	for i := range end {
		data := slices.Clone(sound)
		data[i] ^= 1
		check(t, os.WriteFile(path, data, 0o600))
		if _, err := replay(dir); !errors.Is(err, ErrDamaged) {
			t.Fatalf("a flip in byte %d got %v, want ErrDamaged", i, err)
		}
		clear(data[end:]) // as if the last batch had never been synced
		check(t, os.WriteFile(path, data, 0o600))
		if i >= second {
			wantRecords(t, dir, "first")
		} else if _, err := replay(dir); !errors.Is(err, ErrDamaged) {
			t.Fatalf("a flip in byte %d before a sound batch got %v, want ErrDamaged", i, err)
		}
	}
}

func TestTheNextLapProvesDamageToTheOneBefore(t *testing.T) {
	dir := t.TempDir()
	j := create(t, Options{FS: watched(disk.OS), Dir: dir})
	write(j, "a")
	_ = j.Checkpoint(func() error { return syscall.EIO }) // leaves both laps live
	write(j, "b")
	check(t, j.Close())
	check(t, os.Truncate(j.dir.lapPath(j.oldest.tag), 0))
	if _, err := replay(dir); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

// The data of a failed fsync may be gone, so a second fsync proves nothing (M4).
func TestAfterAFailedFsyncOnlyACheckpointAcknowledges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		j := create(t, Options{FS: watched(faulty.New(dir)), Dir: dir})
		check(t, faulty.FailNextSync(dir, "segment"))
		j.Append([]byte("lost"), nil)
		<-j.Due()
		j.Append([]byte("later"), nil)
		covered := synced(j)
		if synctest.Wait(); isDone(covered) || !errors.Is(j.Admit(), syscall.EIO) {
			t.Fatalf("the journal went on after a failed fsync: %v", j.Admit())
		}
		check(t, j.Checkpoint(func() error {
			j.Append([]byte("during"), nil)
			return nil
		}))
		<-covered
		<-synced(j)
		check(t, j.Close())
		check(t, faulty.PowerCut(dir, 0))
		wantRecords(t, dir, "during")
	})
}

func TestWhatAReplayFindsIsNotYetDurable(t *testing.T) {
	dir := t.TempDir()
	check(t, create(t, Options{FS: watched(disk.OS), Dir: dir}).Close())
	j, err := Open(Options{FS: watched(disk.OS), Dir: dir, Sync: true})
	check(t, err)
	defer j.Close()
	check(t, j.Replay(nil))
	done := synced(j)
	if isDone(done) || j.Admit() == nil {
		t.Fatal("the journal acknowledges before its first checkpoint")
	}
	check(t, j.Checkpoint(saved))
	if <-done; j.Sequence() <= j.OpenedAt() {
		t.Fatalf("the sequence went from %d to %d", j.OpenedAt(), j.Sequence())
	}
}

func FuzzLap(f *testing.F) {
	f.Add([]byte("\x01a\x02bc"), []byte{})
	f.Add([]byte("\x09short"), binary.LittleEndian.AppendUint64(nil, 7))
	f.Fuzz(func(t *testing.T, records, rest []byte) {
		batch := append(make([]byte, headerSize), records...)
		sealBatch(batch, 7, 1)
		visited := 0
		next, err := replayLap(append(batch, rest...), 7, 1, func(record []byte) error {
			visited += len(record)
			return nil
		})
		if err != nil && !errors.Is(err, ErrDamaged) || err == nil && len(records) > 0 && next < 2 || visited > len(records)+len(rest) {
			t.Fatalf("got sequence %d, %d bytes and %v", next, visited, err)
		}
	})
}

func BenchmarkAppendAndSync(b *testing.B) {
	for _, writers := range []int{1, 64} {
		b.Run(fmt.Sprint(writers, "writers"), func(b *testing.B) {
			j, record := create(b, Options{FS: watched(disk.OS), Dir: b.TempDir()}), strings.Repeat("x", 200)
			var group sync.WaitGroup
			for range writers {
				group.Go(func() {
					for range b.N / writers {
						write(j, record)
					}
				})
			}
			group.Wait()
		})
	}
}

// hangingFS has files whose Sync waits for as long as hang is open.
type hangingFS struct {
	disk.FS
	hang *chan struct{}
}

type hangingFile struct {
	disk.File
	hang *chan struct{}
}

func (fs hangingFS) Open(path string, flag int) (disk.File, error) {
	file, err := fs.FS.Open(path, flag)
	return hangingFile{file, fs.hang}, err
}

func (f hangingFile) Sync() error {
	<-*f.hang
	return f.File.Sync()
}

func TestHungDiskTurnsWaitingWritersAwayUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := make(chan struct{})
		close(hang)
		j := create(t, Options{FS: watched(hangingFS{disk.OS, &hang}), Dir: t.TempDir()})
		go j.watch.Run(t.Context(), j.Look)
		hang = make(chan struct{})
		j.Append([]byte("stuck"), nil)
		synctest.Wait()
		j.Append(make([]byte, maxQueuedBytes), nil)
		if err := j.AwaitRoom(); err == nil || !strings.Contains(err.Error(), "has not finished") {
			t.Errorf("a writer that waited for room got %v", err)
		}
		close(hang)
		<-synced(j)
		check(t, j.Health())
	})
}
