package faulty

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Each undo record is made before its change, so a process may be killed at any point.
//
//	faults/bytes/INODE/file     a hard link to a file with unsynced writes
//	faults/bytes/INODE/N        its N-th: | offset 8 | size of the file 8 | the bytes overwritten |
//	faults/names/DIR/was-NAME   a hard link to what an unsynced name was
//	faults/names/DIR/new-NAME   an unsynced name that was free
const (
	bytesDir   = "bytes"
	namesDir   = "names"
	linkName   = "file"
	sectorSize = 512
)

type undoLog struct{ dir string }

func (u undoLog) path(names ...string) string {
	return filepath.Join(u.dir, "faults", filepath.Join(names...))
}

func inodeKey(f *os.File) (string, error) {
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	return strconv.FormatUint(info.Sys().(*syscall.Stat_t).Ino, 10), nil
}

func (u undoLog) saveBytes(f *os.File, offset int64, size int) error {
	info, err := f.Stat()
	if err != nil || size == 0 {
		return err
	}
	key, err := inodeKey(f)
	if err != nil {
		return err
	}
	dir := u.path(bytesDir, key)
	if !exists(filepath.Join(dir, linkName)) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := os.Link(f.Name(), filepath.Join(dir, linkName)); err != nil {
			return err
		}
	}
	record := make([]byte, 16+size)
	binary.LittleEndian.PutUint64(record, uint64(offset))
	binary.LittleEndian.PutUint64(record[8:], uint64(info.Size()))
	if _, err := f.ReadAt(record[16:], offset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return os.WriteFile(filepath.Join(dir, strconv.Itoa(countWrites(dir))), record, 0o600)
}

// countWrites finds the first free number without listing the directory, which is large if nothing syncs.
func countWrites(dir string) int {
	free := func(n int) bool { return !exists(filepath.Join(dir, strconv.Itoa(n))) }
	low, high := 0, 0
	for !free(high) {
		low, high = high+1, 2*high+1
	}
	for low < high {
		if middle := (low + high) / 2; free(middle) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func (u undoLog) forgetBytes(key string) error { return u.discard(u.path(bytesDir, key)) }

// discard removes a directory of records in one step, as far as a killed process can tell.
func (u undoLog) discard(dir string) error {
	if !exists(dir) {
		return nil
	}
	trash := u.path("trash")
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(dir, trash); err != nil {
		return err
	}
	return os.RemoveAll(trash)
}

func (u undoLog) revertAllBytes(luck *rand.Rand) error {
	entries, err := os.ReadDir(u.path(bytesDir))
	err = ignoreMissing(err)
	for _, entry := range entries {
		err = errors.Join(err, u.revertBytes(entry.Name(), luck))
	}
	return err
}

// revertBytes undoes a file's unsynced writes: all, or with luck only the later ones.
func (u undoLog) revertBytes(key string, luck *rand.Rand) error {
	dir := u.path(bytesDir, key)
	f, err := os.OpenFile(filepath.Join(dir, linkName), os.O_RDWR, 0)
	if err != nil {
		return ignoreMissing(err)
	}
	defer f.Close()
	writes, kept := countWrites(dir), 0
	if luck != nil {
		kept = luck.IntN(writes + 1)
	}
	for n := writes - 1; n >= max(kept-1, 0); n-- {
		record, err := os.ReadFile(filepath.Join(dir, strconv.Itoa(n)))
		if err != nil {
			return err
		}
		if len(record) < 16 {
			continue // the process was killed before it wrote
		}
		offset, size := int64(binary.LittleEndian.Uint64(record)), int64(binary.LittleEndian.Uint64(record[8:]))
		if n < kept {
			err = tear(f, offset, record[16:], luck)
		} else if _, err = f.WriteAt(record[16:], offset); err == nil {
			err = f.Truncate(size)
		}
		if err != nil {
			return err
		}
	}
	return u.forgetBytes(key)
}

// tear puts back the old bytes of some sectors.
func tear(f *os.File, offset int64, old []byte, luck *rand.Rand) error {
	for len(old) > 0 {
		n := min(len(old), int(sectorSize-offset%sectorSize))
		if luck.IntN(3) == 0 {
			if _, err := f.WriteAt(old[:n], offset); err != nil {
				return err
			}
		}
		offset, old = offset+int64(n), old[n:]
	}
	return nil
}

// namesOf is where the records of a directory's names are.
func (u undoLog) namesOf(dir string) (string, error) {
	root, err := filepath.Abs(u.dir)
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	relative, err := filepath.Rel(root, dir)
	return u.path(namesDir, "in-"+url.PathEscape(relative)), err
}

// saveName records what path is now, unless it has changed since its directory was synced.
func (u undoLog) saveName(path string) error {
	dir, err := u.namesOf(filepath.Dir(path))
	if err != nil {
		return err
	}
	was, fresh := filepath.Join(dir, "was-"+filepath.Base(path)), filepath.Join(dir, "new-"+filepath.Base(path))
	if exists(was) || exists(fresh) {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if exists(path) {
		return os.Link(path, was)
	}
	return os.WriteFile(fresh, nil, 0o600)
}

func (u undoLog) forgetNames(dir string) error {
	records, err := u.namesOf(dir)
	if err != nil {
		return err
	}
	return u.discard(records)
}

func (u undoLog) revertNames(luck *rand.Rand) error {
	records, err := filepath.Glob(u.path(namesDir, "in-*", "*"))
	if err != nil {
		return err
	}
	for _, record := range records {
		dir, err := url.PathUnescape(strings.TrimPrefix(filepath.Base(filepath.Dir(record)), "in-"))
		if err != nil {
			return err
		}
		kind, name, _ := strings.Cut(filepath.Base(record), "-")
		switch path := filepath.Join(u.dir, dir, name); {
		case luck != nil && luck.IntN(2) == 0:
		case kind == "new":
			err = os.RemoveAll(path)
		default:
			err = ignoreMissing(os.Rename(record, path))
		}
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(u.path(namesDir))
}
