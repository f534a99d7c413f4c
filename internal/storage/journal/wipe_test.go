package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/disk/faulty"
)

const secret = "a tenant's secret"

func filesWithSecret(t *testing.T, dir string) (count int) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "segment-*"))
	check(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if check(t, err); bytes.Contains(data, []byte(secret)) {
			count++
		}
	}
	return count
}

// withSecrets returns a journal with the secret in both files, beyond the reach of a short lap.
func withSecrets(t *testing.T, fs disk.FS, dir string) *Journal {
	j := create(t, Options{FS: watched(fs), Dir: dir})
	for range 2 {
		write(j, strings.Repeat(".", 1000)+secret)
		check(t, j.Checkpoint(saved))
	}
	if write(j, "short"); filesWithSecret(t, dir) != 2 {
		t.Fatal("the story needs the secret in both files")
	}
	return j
}

// spyFS counts the files that are open, and runs a hook before each rename of a lap's file.
type spyFS struct {
	disk.FS
	open         atomic.Int32
	beforeRename func()
	// failDirSyncs is how many of the syncs that follow such a rename fail.
	failDirSyncs int
	renamed      bool
}

type spyFile struct {
	disk.File
	fs *spyFS
}

func (s *spyFS) Open(path string, flag int) (disk.File, error) {
	f, err := s.FS.Open(path, flag)
	if err == nil {
		s.open.Add(1)
	}
	return spyFile{f, s}, err
}

func (f spyFile) Close() error {
	f.fs.open.Add(-1)
	return f.File.Close()
}

func (s *spyFS) Rename(from, to string) error {
	if s.renamed = strings.Contains(to, "segment"); s.renamed && s.beforeRename != nil {
		s.beforeRename()
	}
	return s.FS.Rename(from, to)
}

func (s *spyFS) SyncDir(path string) error {
	if s.renamed && s.failDirSyncs > 0 {
		s.failDirSyncs--
		return syscall.EIO
	}
	return s.FS.SyncDir(path)
}

func TestAWipeLeavesNoOldRecordInAnyFileOpenOrNot(t *testing.T) {
	fs, dir := &spyFS{FS: disk.OS}, t.TempDir()
	j := withSecrets(t, fs, dir)
	j.Append([]byte(secret), nil)
	check(t, j.Wipe(saved))
	if count := filesWithSecret(t, dir); count > 0 || fs.open.Load() > 0 {
		t.Fatalf("%d files have the secret, and %d are open", count, fs.open.Load())
	}
	write(j, "later")
	wantRecords(t, dir, "later")
}

func TestAppendsAreAcknowledgedAtEveryStageOfAWipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, dir := &spyFS{FS: disk.OS}, t.TempDir()
		j, stages := withSecrets(t, fs, dir), 0
		meanwhile := func() {
			stages++
			check(t, j.Admit())
			write(j, fmt.Sprint(stages))
		}
		fs.beforeRename = meanwhile
		check(t, j.Wipe(func() error { meanwhile(); return nil }))
		// The second checkpoint has saved the first two.
		wantRecords(t, dir, "3", "4")
	})
}

// writeUnlessBroken reports whether the record was acknowledged.
func writeUnlessBroken(j *Journal, record string) bool {
	j.Append([]byte(record), nil)
	done := synced(j)
	synctest.Wait()
	return isDone(done)
}

func TestAPowerCutAtEveryStepOfAWipeLosesNothingAcknowledged(t *testing.T) {
	for step, finished := 1, false; !finished; step++ {
		for seed := range uint64(2) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				fs := faulty.New(dir)
				spy := &spyFS{FS: fs}
				j := withSecrets(t, spy, dir)
				synctest.Wait()
				// unsaved has what was acknowledged, and no checkpoint has been given.
				unsaved, count := []string{"short"}, 0
				another := func() {
					if count++; writeUnlessBroken(j, fmt.Sprint(count)) {
						unsaved = append(unsaved, fmt.Sprint(count))
					}
				}
				save := func() error {
					unsaved = nil
					another()
					return nil
				}
				spy.beforeRename = another
				fs.CrashAfter(step)
				err := j.Wipe(save)
				another()
				finished = !fs.Crashed()
				fs.Crash()
				j.Close()
				check(t, faulty.PowerCut(dir, seed*uint64(step)))

				got, replayErr := replay(dir)
				if replayErr != nil || slices.ContainsFunc(unsaved, func(r string) bool { return !slices.Contains(got, r) }) {
					t.Fatalf("step %d, seed %d: replayed %.20q and %v, want all of %q", step, seed, got, replayErr, unsaved)
				}
				if err == nil && filesWithSecret(t, dir) > 0 {
					t.Fatalf("step %d, seed %d: the secret is back after a wipe that had finished", step, seed)
				}
			})
		}
	}
}

func TestNoLapBeginsInAFileWhoseNameMayNotBeDurable(t *testing.T) {
	dir := t.TempDir()
	fs := faulty.New(dir)
	spy := &spyFS{FS: fs}
	j := withSecrets(t, spy, dir)
	spy.failDirSyncs = 2
	if err := j.Wipe(saved); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the wipe got %v", err)
	}
	check(t, j.Admit())
	write(j, "before")
	if err := j.Checkpoint(func() error { write(j, "during"); return nil }); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the checkpoint got %v", err)
	}
	// This one turns to the new file, and the power goes before it ends.
	_ = j.Checkpoint(func() error {
		write(j, "after")
		fs.Crash()
		return faulty.ErrCrashed
	})
	j.Close()
	check(t, faulty.PowerCut(dir, 0))
	wantRecords(t, dir, "before", "after")
}
