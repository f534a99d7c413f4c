package bucket

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	largeDirNames  = 2000
	maxIndexedDirs = 16
	maxBirthsBytes = 16 << 20
	// indexLifetime frees the memory, and sheds the names of deleted keys.
	indexLifetime = 5 * time.Minute
)

// nameIndex keeps the sorted names of large directories, so that a page of a
// listing does not cost a reading of the whole directory.
//
// It stays exact through a log of births: a process that indexes a directory
// makes the log before it reads the directory, and every writer that finds the
// log appends its new name, as a line, before it returns. The log serves only
// running processes, so it is never synced.
type nameIndex struct {
	root string

	mu   sync.Mutex
	dirs map[string]*indexedDir
}

type indexedDir struct {
	mu sync.Mutex
	// names is replaced, never changed: listings read it with no lock.
	names     []string
	births    *os.File
	readBytes int64
	expired   bool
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
	x.mu.Lock()
	indexed := x.dirs[dir]
	x.mu.Unlock()
	if indexed == nil {
		names, err := readNames(filepath.Join(x.root, dir), largeDirNames)
		if !errors.Is(err, errLarge) {
			return names, err
		}
		indexed = x.add(dir)
	}
	indexed.mu.Lock()
	defer indexed.mu.Unlock()
	if indexed.expired {
		return readNames(filepath.Join(x.root, dir), math.MaxInt)
	}
	err := indexed.update(filepath.Join(x.root, dir), x.birthsPath(dir))
	return indexed.names, err
}

func (x *nameIndex) add(dir string) *indexedDir {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.dirs == nil {
		x.dirs = map[string]*indexedDir{}
	}
	if indexed := x.dirs[dir]; indexed != nil {
		return indexed
	}
	for other, indexed := range x.dirs {
		if len(x.dirs) >= maxIndexedDirs {
			delete(x.dirs, other)
			go indexed.expire()
		}
	}
	indexed := &indexedDir{}
	x.dirs[dir] = indexed
	time.AfterFunc(indexLifetime, func() {
		x.mu.Lock()
		if x.dirs[dir] == indexed {
			delete(x.dirs, dir)
		}
		x.mu.Unlock()
		indexed.expire()
	})
	return indexed
}

func (d *indexedDir) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reset()
	d.expired = true
}

func (d *indexedDir) reset() {
	if d.births != nil {
		d.births.Close()
	}
	d.names, d.births = nil, nil
}

func (d *indexedDir) update(dir, birthsPath string) error {
	if d.births != nil {
		born, err := d.readBirths()
		if err == nil {
			d.names = merge(d.names, born)
			return nil
		}
	}
	d.reset()
	births, err := os.OpenFile(birthsPath, os.O_RDONLY|os.O_CREATE, freshFile)
	if err != nil {
		return err
	}
	if d.readBytes, err = births.Seek(0, io.SeekEnd); err == nil {
		d.names, err = readNames(dir, math.MaxInt)
	}
	if err != nil {
		births.Close()
		return err
	}
	d.births = births
	return nil
}

func (d *indexedDir) readBirths() ([]string, error) {
	opened, err := d.births.Stat()
	if err != nil {
		return nil, err
	}
	if now, err := os.Stat(d.births.Name()); err != nil || !os.SameFile(opened, now) {
		return nil, fs.ErrNotExist
	}
	tail, err := io.ReadAll(io.NewSectionReader(d.births, d.readBytes, opened.Size()-d.readBytes))
	if err != nil {
		return nil, err
	}
	lines := string(tail)
	lines = lines[:strings.LastIndexByte(lines, '\n')+1]
	d.readBytes += int64(len(lines))
	return slices.DeleteFunc(strings.Fields(lines), hidden), nil
}

func merge(sorted, more []string) []string {
	if len(more) == 0 {
		return sorted
	}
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

var errLarge = errors.New("large directory")

func hidden(name string) bool { return name[0] == '.' || name == "lost+found/" }

func readNames(dir string, most int) ([]string, error) {
	file, err := os.Open(dir)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	var names []string
	for len(names) <= most {
		entries, err := file.ReadDir(1024)
		if errors.Is(err, io.EOF) || absent(err) {
			slices.Sort(names)
			return slices.Compact(names), nil
		} else if err != nil {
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
	}
	return nil, errLarge
}
