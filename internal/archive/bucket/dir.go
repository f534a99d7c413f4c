package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/coveydb/covey/internal/storage/disk"
)

// A directory bucket keeps each key as a plain file:
//
//	ROOT/KEY                         a key's content
//	ROOT/.staging/SHARD/RACE.NONCE   a write under way (see Swap)
//	ROOT/.births/HASH                names new to a large directory (see nameIndex)
//
// A name is visible to other processes before the fsync that makes it durable.
// So its maker marks it as settled afterwards, in its mode, and whoever relies
// on a name without the mark syncs it first. A lost mark costs only that sync.
const (
	stagingDir    = ".staging"
	stagingShards = 32
	birthsDir     = ".births"

	freshFile, settledFile fs.FileMode = 0o640, 0o440
	freshDir, settledDir   fs.FileMode = 0o750, 0o750 | fs.ModeSticky

	abandonedAfter = time.Hour
)

// Dir is a bucket in a directory of a local file system.
type Dir struct {
	root  string
	index nameIndex
	// beforeCommit lets tests freeze a writer at its worst moment.
	beforeCommit func()
}

// OpenDir returns the bucket in a directory, which it makes if need be.
func OpenDir(root string) (*Dir, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	d := &Dir{root: root, index: newNameIndex(root), beforeCommit: func() {}}
	if err := os.MkdirAll(d.path(birthsDir), freshDir); err != nil {
		return nil, err
	}
	for shard := range uint64(stagingShards) {
		if err := os.MkdirAll(d.staging(shard), freshDir); err != nil {
			return nil, err
		}
		removeAbandoned(d.staging(shard))
	}
	return d, errors.Join(disk.OS.SyncDir(root), disk.OS.SyncDir(filepath.Dir(root)))
}

// removeAbandoned clears what killed writers left. A writer that was only slow starts again.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func (d *Dir) path(key string) string { return filepath.Join(d.root, key) }

func (d *Dir) staging(hash uint64) string {
	return fmt.Sprintf("%s/%s/%02d", d.root, stagingDir, hash%stagingShards)
}

func revisionOf(data []byte) Revision {
	return Revision(fmt.Sprintf("%016x-%x", xxhash.Sum64(data), len(data)))
}

// Get implements Bucket.
func (d *Dir) Get(ctx context.Context, key string) ([]byte, Revision, error) {
	if err := checkCall(ctx, key); err != nil {
		return nil, "", err
	}
	data, settled, err := d.read(key)
	if errors.Is(err, ErrNotFound) {
		err = cmp.Or(d.checkPresent(), err)
	}
	if err == nil && !settled {
		err = disk.OS.SyncDir(d.path(path.Dir(key)))
	}
	if err != nil {
		return nil, "", err
	}
	return data, revisionOf(data), nil
}

// checkPresent keeps a bucket that was unmounted or moved from looking empty.
func (d *Dir) checkPresent() error {
	if _, err := os.Stat(d.path(stagingDir)); err != nil {
		return fmt.Errorf("the bucket's directory is gone: %w", err)
	}
	return nil
}

func (d *Dir) read(key string) (data []byte, settled bool, err error) {
	file, err := os.Open(d.path(key))
	if absent(err) {
		return nil, false, fmt.Errorf("%s: %w", key, ErrNotFound)
	} else if err != nil {
		return nil, false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, false, err
	}
	if info.IsDir() {
		return nil, false, fmt.Errorf("%s: %w", key, ErrNotFound)
	}
	data = make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, info.Mode().Perm() == settledFile, err
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Put implements Bucket.
func (d *Dir) Put(ctx context.Context, key string, data []byte) error {
	if err := checkCall(ctx, key); err != nil {
		return err
	}
	if err := d.write(ctx, key, data, rand.Uint64(), func(string) error { return nil }); err != nil {
		return err
	}
	return d.index.noteBirth(key, "")
}

// Swap implements Bucket, with no lock that a frozen process could hold.
//
// A writer stages its file, unlinks the staged files of its rivals (those that
// expect the same revision of the same key), checks the revision, and renames
// its file into place. Of two rivals, the later to stage sees the other's file
// unless that has been renamed already, and a file cannot be both unlinked and
// renamed. So either the earlier one's rename fails, however late it comes, or
// the later one's check does.
func (d *Dir) Swap(ctx context.Context, key string, data []byte, expected Revision) (Revision, error) {
	if err := checkCall(ctx, key); err != nil {
		return "", err
	}
	race := xxhash.Sum64String(key + " " + string(expected))
	err := d.write(ctx, key, data, race, func(staged string) error {
		if err := evictRivals(staged); err != nil {
			return err
		}
		return d.expect(key, expected)
	})
	if err != nil {
		return "", err
	}
	if expected == "" {
		if err := d.index.noteBirth(key, ""); err != nil {
			return "", fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		}
	}
	return revisionOf(data), nil
}

func (d *Dir) expect(key string, expected Revision) error {
	var found Revision
	if data, _, err := d.read(key); err == nil {
		found = revisionOf(data)
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}
	if found != expected {
		return fmt.Errorf("%s: %w", key, ErrConflict)
	}
	return nil
}

// errOvertaken says that the staged file, or the key's directory, was removed.
var errOvertaken = errors.New("overtaken by another writer")

func evictRivals(staged string) error {
	dir, own := filepath.Split(staged)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	// A writer that has lost must not take the winner down with it.
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == own }) {
		return errOvertaken
	}
	race, _, _ := strings.Cut(own, ".")
	for _, entry := range entries {
		if name := entry.Name(); name != own && strings.HasPrefix(name, race) {
			if err := syscall.Unlink(dir + name); err != nil && !absent(err) {
				return &fs.PathError{Op: "unlink", Path: dir + name, Err: err}
			}
		}
	}
	return nil
}

// write repeats only attempts that surely wrote nothing.
func (d *Dir) write(ctx context.Context, key string, data []byte, race uint64, admit func(staged string) error) error {
	for attempt := 1; ; attempt++ {
		staged := fmt.Sprintf("%s/%016x.%016x", d.staging(race), race, rand.Uint64())
		if err := d.writeOnce(key, data, staged, admit); !errors.Is(err, errOvertaken) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(time.Duration(min(attempt, 20)) * time.Millisecond)):
		}
	}
}

func (d *Dir) writeOnce(key string, data []byte, staged string, admit func(staged string) error) (err error) {
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, freshFile)
	if err != nil {
		return cmp.Or(d.checkPresent(), err)
	}
	defer func() {
		file.Close()
		if err != nil {
			os.Remove(staged)
		}
	}()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	parent, err := d.openParent(key)
	if err != nil {
		return overtakenIfGone(err)
	}
	defer parent.Close()
	if err := admit(staged); err != nil {
		return err
	}
	d.beforeCommit()
	if err := os.Rename(staged, d.path(key)); err != nil {
		return overtakenIfGone(err)
	}
	if err := d.syncParent(parent, key); err != nil {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	_ = file.Chmod(settledFile)
	return nil
}

func overtakenIfGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errOvertaken
	}
	return err
}

func (d *Dir) openParent(key string) (*os.File, error) {
	if err := d.makeDir(path.Dir(key)); err != nil {
		return nil, err
	}
	return os.Open(d.path(path.Dir(key)))
}

// syncParent makes a key's name durable. A Delete may have removed the directory
// that the writer opened, and another writer may have made it anew.
func (d *Dir) syncParent(opened *os.File, key string) error {
	before, err := opened.Stat()
	if err != nil {
		return err
	}
	if now, err := os.Stat(opened.Name()); err == nil && os.SameFile(before, now) {
		return opened.Sync()
	}
	if err := d.makeDir(path.Dir(key)); err != nil {
		return err
	}
	return disk.OS.SyncDir(opened.Name())
}

// makeDir makes a directory of keys and its parents, durably.
func (d *Dir) makeDir(dir string) error {
	if dir == "." {
		return nil
	}
	info, err := os.Stat(d.path(dir))
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("bucket key %s cannot also be a directory", dir)
	case err == nil && info.Mode()&fs.ModeSticky != 0:
		return nil
	}
	if err := d.makeDir(path.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(d.path(dir), freshDir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := errors.Join(disk.OS.SyncDir(d.path(path.Dir(dir))), d.index.noteBirth(dir, "/")); err != nil {
		return err
	}
	_ = os.Chmod(d.path(dir), settledDir)
	return nil
}

// Delete implements Bucket.
func (d *Dir) Delete(ctx context.Context, keys ...string) error {
	if err := checkCall(ctx, keys...); err != nil {
		return err
	}
	parents := map[string]bool{}
	for _, key := range keys {
		if err := syscall.Unlink(d.path(key)); err == nil {
			parents[path.Dir(key)] = true
		} else if !absent(err) && !errors.Is(err, syscall.EISDIR) {
			return &fs.PathError{Op: "unlink", Path: d.path(key), Err: err}
		}
	}
	for dir := range parents {
		for dir != "." && syscall.Rmdir(d.path(dir)) == nil {
			dir = path.Dir(dir)
		}
		if err := disk.OS.SyncDir(d.path(dir)); err != nil && !absent(err) {
			return err
		}
	}
	return d.checkPresent()
}
