package store

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/storage/disk"
)

// slowFS delays the operations whose "verb path" has a certain prefix.
type slowFS struct {
	disk.FS
	root string
	rule atomic.Pointer[slowRule]
}

type slowRule struct {
	prefix string
	each   time.Duration
	ended  chan struct{}
}

type slowFile struct {
	disk.File
	fs   *slowFS
	path string
}

func openSlow(t *testing.T, o Options) (*Store, *slowFS) {
	dir := t.TempDir()
	fs := &slowFS{FS: lazyFS{disk.OS}, root: filepath.Join(dir, "store") + "/"}
	o.FS, o.Dir, o.Sync = fs, dir, true
	return openWith(t, o), fs
}

// delay lasts until end is called, or the test ends.
func (f *slowFS) delay(t *testing.T, prefix string, each time.Duration) (end func()) {
	rule := &slowRule{prefix, each, make(chan struct{})}
	f.rule.Store(rule)
	end = sync.OnceFunc(func() { close(rule.ended) })
	t.Cleanup(end)
	return end
}

func (f *slowFS) wait(verb, path string) {
	if r := f.rule.Load(); r != nil && strings.HasPrefix(verb+" "+strings.TrimPrefix(path, f.root), r.prefix) {
		select {
		case <-r.ended:
		case <-time.After(r.each):
		}
	}
}

func (f *slowFS) Open(path string, flag int) (disk.File, error) {
	f.wait("open", path)
	file, err := f.FS.Open(path, flag)
	return slowFile{file, f, path}, err
}

func (f *slowFS) Remove(path string) error     { f.wait("remove", path); return f.FS.Remove(path) }
func (f *slowFS) Rename(from, to string) error { f.wait("rename", to); return f.FS.Rename(from, to) }
func (f *slowFS) SyncDir(path string) error    { f.wait("syncdir", path); return f.FS.SyncDir(path) }

func (f *slowFS) List(dir string) ([]string, error) { f.wait("list", dir); return f.FS.List(dir) }

func (f slowFile) Sync() error          { f.fs.wait("sync", f.path); return f.File.Sync() }
func (f slowFile) Close() error         { f.fs.wait("close", f.path); return f.File.Close() }
func (f slowFile) Size() (int64, error) { f.fs.wait("size", f.path); return f.File.Size() }

func (f slowFile) ReadAt(p []byte, offset int64) (int, error) {
	f.fs.wait("read", f.path)
	return f.File.ReadAt(p, offset)
}

func (f slowFile) WriteAt(p []byte, offset int64) (int, error) {
	f.fs.wait("write", f.path)
	return f.File.WriteAt(p, offset)
}

// pass moves the clock of a synctest bubble.
func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func wantCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want %q", err, cause)
	}
}

func TestAnyOperationThatHangsMakesTheStoreUnhealthyUntilItReturns(t *testing.T) {
	checkpoint := func(t *testing.T, c *Copy) { check(t, c.store.checkpoint()) }
	write := func(t *testing.T, c *Copy) { commit(t, c, filled(seeded(3), 1)) }
	fold := func(t *testing.T, c *Copy) { rotateAndFold(t, c) }
	for operation, cause := range map[string]func(*testing.T, *Copy){
		"write journal/": write,
		"sync journal/":  write,
		"size journal/":  func(t *testing.T, c *Copy) { checkpoint(t, c); write(t, c) },
		"open wal/":      checkpoint,
		"close wal/":     checkpoint,
		"sync state/":    checkpoint,
		"rename state/":  checkpoint,
		"syncdir state":  checkpoint,
		"write chunks/":  fold,
		"remove chunks/": fold,
		"sync chunks/":   func(t *testing.T, c *Copy) { lay(t, copyOf(t, c.store, "b"), c) },
		"list wal":       func(_ *testing.T, c *Copy) { _, _ = c.store.Names() },
		"read chunks/": func(t *testing.T, c *Copy) {
			v, err := c.View(head(c).Length)
			check(t, err)
			defer v.Release()
			check(t, v.ReadPage(200, make([]byte, len(zeroPage))))
		},
	} {
		t.Run(operation, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, fs := openSlow(t, Options{})
				c, _ := twoChunksAndWAL(t, s)
				other := create(t, s, "other")
				pass(1500 * time.Millisecond)
				end := fs.delay(t, operation, time.Hour)
				go cause(t, c)
				pass(10*time.Second - time.Millisecond)
				check(t, s.Health())
				pass(time.Second)
				wantCause(t, s.Health(), "has not finished in 10s")
				_, _, err := other.Commit(1, filled(seeded(1), 1), noon)
				wantCause(t, err, "has not finished in 10s")

				end()
				synctest.Wait()
				check(t, s.Health())
				commit(t, other, filled(seeded(1), 1))
			})
		})
	}
}

func TestACheckpointThatCrawlsTurnsWaitingWritersAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, fs := openSlow(t, Options{StallTime: time.Second, lapBytes: 32 << 10})
		for i := range 10 * parallelSyncs {
			create(t, s, strings.Repeat("x", i+1))
		}
		c, r := create(t, s, "a"), seeded(1)
		end := fs.delay(t, "sync state/", 900*time.Millisecond)
		began := time.Now()
		var err error
		for err == nil && time.Since(began) < time.Minute {
			_, _, err = c.Commit(1, filled(r, 1), noon)
			synctest.Wait()
		}
		wantCause(t, err, "no room for 1s")
		wantCause(t, s.Health(), "no room for 1s")
		if waited := time.Since(began); waited < time.Second || waited > 1100*time.Millisecond {
			t.Fatalf("the writer waited %v", waited)
		}

		end()
		synctest.Wait()
		check(t, s.Health())
		commit(t, c, filled(r, 1))
	})
}

func TestAJournalThatIsOftenFullButMovesIsHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, fs := openSlow(t, Options{lapBytes: 32 << 10})
		c, r := create(t, s, "a"), seeded(1)
		fs.delay(t, "sync state/", 7300*time.Millisecond)
		for began := time.Now(); time.Since(began) < time.Minute; {
			commit(t, c, filled(r, 1))
		}
	})
}

func TestASlowStateFileHoldsUpOnlyItsObject(t *testing.T) {
	for _, operation := range []string{"open state/slow", "read state/slow"} {
		synctest.Test(t, func(t *testing.T) {
			s, fs := openSlow(t, Options{})
			create(t, s, "slow").Release()
			create(t, s, "other").Release()
			pass(checkpointInterval + 3*unloadInterval)
			end := fs.delay(t, operation, time.Hour)
			var loaded atomic.Bool
			go func() { copyOf(t, s, "slow"); loaded.Store(true) }()
			pass(time.Minute)

			commit(t, copyOf(t, s, "other"), filled(seeded(1), 1))
			check(t, s.checkpoint())
			check(t, s.Health())
			if s.Stats().LoadedCopies != 2 || loaded.Load() {
				t.Fatal("the load was not held up")
			}
			end()
			if synctest.Wait(); !loaded.Load() {
				t.Fatal("the load did not end")
			}
		})
	}
}
