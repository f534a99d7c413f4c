package dbfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
	"golang.org/x/sys/unix"
)

// The bytes that SQLite locks on Unix: in the database, and in its -shm while any connection has that open.
const (
	pendingByte = 0x40000000
	sharedFirst = pendingByte + 2
	sharedBytes = 510
	shmOpenByte = 128
)

const (
	lockWait  = 30 * time.Second
	lockPause = 5 * time.Millisecond
	// Between two steps of a copy, it reports progress and can be cancelled.
	copyStepBytes = 16 * mebibyte
)

// Open returns what to upload for the file at path. For a SQLite database that is
// a snapshot in the system's temporary directory, with every committed transaction
// of its -wal and none from a hot journal. Anything else is returned as it is.
//
// Open writes neither to the database, nor to its journal or -wal, and creates
// nothing beside them. It calls progress as the snapshot grows.
func Open(ctx context.Context, path string, progress func(done, total int64)) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a directory", path)
	}
	if err == nil && !isDatabase(file) {
		return file, nil
	}
	defer file.Close()
	if err != nil {
		return nil, err
	}
	// SQLite keeps a -wal beside the file that a link leads to.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "covey-import-")
	if err != nil {
		return nil, err
	}
	// The snapshot lives on without its name, so nothing is left when the program ends.
	defer os.RemoveAll(dir)
	s := snapshot{ctx: ctx, source: path, path: filepath.Join(dir, "snapshot"), progress: progress}
	if err := s.take(file); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return os.Open(s.path)
}

// isDatabase takes nothing from a pipe, on which ReadAt fails.
func isDatabase(file *os.File) bool {
	start := make([]byte, headerBytes)
	_, err := file.ReadAt(start, 0)
	return err == nil && bytes.HasPrefix(start, []byte(magic))
}

type snapshot struct {
	ctx          context.Context
	source, path string
	progress     func(done, total int64)
}

// take copies the files, and lets SQLite recover the copy. The shared lock keeps
// a database in rollback mode still. One in WAL mode is still only while nobody
// has it open, and else has to be read through its shared memory.
func (s snapshot) take(file *os.File) error {
	if err := s.lockShared(file); err != nil {
		return err
	}
	if before := s.stamp(); !s.inUse() {
		logged, err := s.copyFiles(file)
		if err != nil {
			return err
		}
		if !s.inUse() && s.stamp() == before {
			// Closing frees the lock, and writers need not wait for the recovery.
			if file.Close(); logged {
				return s.recoverCopy()
			}
			return nil
		}
	}
	for _, suffix := range []string{"", "-wal", "-journal"} {
		if err := os.RemoveAll(s.path + suffix); err != nil {
			return err
		}
	}
	return s.backUp()
}

func (s snapshot) lockShared(file *os.File) error {
	lock := func(kind int16, start, length int64) error {
		return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: length})
	}
	for deadline := time.Now().Add(lockWait); s.ctx.Err() == nil; time.Sleep(lockPause) {
		err := lock(unix.F_RDLCK, pendingByte, 1)
		if err == nil {
			err = errors.Join(lock(unix.F_RDLCK, sharedFirst, sharedBytes), lock(unix.F_UNLCK, pendingByte, 1))
		}
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("another process has kept it locked for %v", lockWait)
		}
	}
	return s.ctx.Err()
}

// inUse reports whether a connection has, or may have, the database open in WAL mode.
func (s snapshot) inUse() bool {
	shm, err := os.Open(s.source + "-shm")
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer shm.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: shmOpenByte, Len: 1}
	return unix.FcntlFlock(shm.Fd(), unix.F_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}

// stamp changes when a connection in WAL mode comes and goes: under the shared
// lock, it cannot remove the files that it made.
func (s snapshot) stamp() (stamp [3]string) {
	for i, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(s.source + suffix); err == nil {
			stamp[i] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

// copyFiles reports whether there was a log beside the database. A journal that
// is not hot does no harm: it holds the pages as the database still has them.
func (s snapshot) copyFiles(database *os.File) (logged bool, err error) {
	for _, suffix := range []string{"-wal", "-journal"} {
		log, err := os.Open(s.source + suffix)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			logged, err = true, errors.Join(s.copyFile(log, s.path+suffix), log.Close())
		}
		if err != nil {
			return false, err
		}
	}
	return logged, s.copyFile(database, s.path)
}

func (s snapshot) copyFile(from *os.File, path string) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.Create(path)
	if err != nil {
		return err
	}
	defer to.Close()
	for done := int64(0); s.ctx.Err() == nil; {
		n, err := io.CopyN(to, from, copyStepBytes)
		done += n
		s.progress(done, max(done, info.Size()))
		if errors.Is(err, io.EOF) {
			return to.Close()
		} else if err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

func fileURI(path, query string) (string, error) {
	path, err := filepath.Abs(path)
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query}).String(), err
}

// use opens a database, and says in the user's terms why SQLite failed on it.
func (s snapshot) use(path, query string, do func(*sqlite3.Conn) error) error {
	uri, err := fileURI(path, query)
	if err != nil {
		return err
	}
	conn, err := sqlite3.OpenContext(s.ctx, uri)
	if err == nil {
		conn.SetInterrupt(s.ctx)
		// These schemas are not for this connection to judge: the node does that.
		if _, err = conn.Config(sqlite3.DBCONFIG_WRITABLE_SCHEMA, true); err == nil {
			err = errors.Join(conn.BusyTimeout(lockWait), do(conn))
		}
		err = errors.Join(err, conn.Close())
	}
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		return fmt.Errorf("the database is corrupt: %s", sqliteText(err))
	}
	return err
}

// recoverCopy rolls a hot journal back, or folds a -wal in.
func (s snapshot) recoverCopy() error {
	return s.use(s.path, "", func(conn *sqlite3.Conn) error {
		return conn.Exec("PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=OFF; PRAGMA schema_version; PRAGMA journal_mode=DELETE")
	})
}

const readOnlyVFS = "covey-read-only"

// readOnly is the system's files. The library would open a -wal for writing,
// which fails when it belongs to another user.
type readOnly struct{ vfs.VFSFilename }

func init() { vfs.Register(readOnlyVFS, readOnly{vfs.Find("os").(vfs.VFSFilename)}) }

func (r readOnly) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	return r.VFSFilename.OpenFilename(name, flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE)|vfs.OPEN_READONLY)
}

// backUp copies within one read transaction, so other processes write on undisturbed.
func (s snapshot) backUp() error {
	target, err := fileURI(s.path, "_pragma=journal_mode(OFF)&_pragma=synchronous(OFF)")
	if err != nil {
		return err
	}
	return s.use(s.source, "mode=ro&vfs="+readOnlyVFS, func(conn *sqlite3.Conn) error {
		if err := conn.Exec("BEGIN; PRAGMA schema_version"); err != nil {
			return err
		}
		size, _, err := conn.Prepare("PRAGMA page_size")
		if err != nil {
			return err
		}
		size.Step()
		pageBytes := max(size.ColumnInt(0), 1)
		if err := size.Close(); err != nil {
			return err
		}
		backup, err := conn.BackupInit("main", target)
		if err != nil {
			return err
		}
		for done := false; !done && err == nil && s.ctx.Err() == nil; {
			done, err = backup.Step(copyStepBytes / pageBytes)
			s.progress(int64(backup.PageCount()-backup.Remaining())*int64(pageBytes), int64(backup.PageCount())*int64(pageBytes))
		}
		return errors.Join(err, backup.Close())
	})
}
