package bucket

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	largeDirNames  = 2000
	maxIndexedDirs = 16
	maxBirthsBytes = 16 << 20
	// indexLifetime frees the memory, and sheds the names of deleted keys.
	indexLifetime = 5 * time.Minute
)

// nameIndex keeps the sorted names of large directories, so that a page of a
// listing does not cost a reading of the whole directory, even while other
// processes add to it.
//
// It stays exact through a log of births: a process that indexes a directory
// makes the log before it reads the directory, and every writer that finds the
// log appends its new name, as a line, before it returns. The log serves only
// running processes, so it is never synced.
type nameIndex struct {
	root string
	dirs *lru.Cache[string, indexedDir]
}

// indexedDir is replaced, never changed: listings read it with no lock.
type indexedDir struct {
	names     []string
	births    *os.File
	readBytes int64
}

func newNameIndex(root string) nameIndex {
	// Only a size below one fails.
	dirs, _ := lru.NewWithEvict(maxIndexedDirs, func(_ string, d indexedDir) { d.births.Close() })
	return nameIndex{root, dirs}
}

func (x *nameIndex) birthsPath(dir string) string {
	return fmt.Sprintf("%s/%s/%016x", x.root, birthsDir, xxhash.Sum64String(dir))
}

// noteBirth tells every index of a new key, or with the suffix "/" of a new directory.
func (x *nameIndex) noteBirth(key, suffix string) error {
	dir, name := path.Split(key)
	log, err := os.OpenFile(x.birthsPath(dir), os.O_WRONLY|os.O_APPEND, 0)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer log.Close()
	if info, err := log.Stat(); err == nil && info.Size() < maxBirthsBytes {
		if _, err := log.WriteString(name + suffix + "\n"); err == nil {
			return nil
		}
	}
	// With the log gone, every index reads the directory again.
	if err := os.Remove(log.Name()); !absent(err) {
		return err
	}
	return nil
}

// names returns the sorted names in dir, where a directory's ends in "/". Some
// may have been deleted.
func (x *nameIndex) names(dir string) ([]string, error) {
	indexed, known := x.dirs.Get(dir)
	if !known {
		if names, err := readNames(filepath.Join(x.root, dir)); err != nil || len(names) <= largeDirNames {
			return names, err
		}
		return x.index(dir)
	}
	born, err := indexed.readBirths()
	if err != nil {
		x.dirs.Remove(dir)
		return x.index(dir)
	}
	if born != "" {
		indexed.names = merge(indexed.names, slices.DeleteFunc(strings.Fields(born), hidden))
		indexed.readBytes += int64(len(born))
		x.dirs.Add(dir, indexed)
	}
	return indexed.names, nil
}

func (x *nameIndex) index(dir string) (_ []string, err error) {
	var d indexedDir
	if d.births, err = os.OpenFile(x.birthsPath(dir), os.O_RDONLY|os.O_CREATE, freshFile); err != nil {
		return nil, err
	}
	if d.readBytes, err = d.births.Seek(0, io.SeekEnd); err == nil {
		d.names, err = readNames(filepath.Join(x.root, dir))
	}
	if err != nil {
		d.births.Close()
		return nil, err
	}
	if raced, _ := x.dirs.ContainsOrAdd(dir, d); raced {
		d.births.Close()
	}
	time.AfterFunc(indexLifetime, func() { x.dirs.Remove(dir) })
	return d.names, nil
}

// readBirths returns the log's whole lines that are not in names yet. It fails
// if the log has been removed, or the index has expired meanwhile.
func (d indexedDir) readBirths() (string, error) {
	opened, err := d.births.Stat()
	if err != nil {
		return "", err
	}
	if now, err := os.Stat(d.births.Name()); err != nil || !os.SameFile(opened, now) {
		return "", fs.ErrNotExist
	}
	tail, err := io.ReadAll(io.NewSectionReader(d.births, d.readBytes, opened.Size()-d.readBytes))
	return string(tail[:bytes.LastIndexByte(tail, '\n')+1]), err
}

func merge(sorted, more []string) []string {
	slices.Sort(more)
	merged := make([]string, 0, len(sorted)+len(more))
	for _, name := range slices.Compact(more) {
		i, found := slices.BinarySearch(sorted, name)
		merged, sorted = append(merged, sorted[:i]...), sorted[i:]
		if !found {
			merged = append(merged, name)
		}
	}
	return append(merged, sorted...)
}

func hidden(name string) bool { return name[0] == '.' || name == "lost+found/" }

func readNames(dir string) (names []string, err error) {
	file, err := os.Open(dir)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(0)
	if err != nil && !absent(err) {
		return nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		if !hidden(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
