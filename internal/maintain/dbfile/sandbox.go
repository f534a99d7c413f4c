package dbfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
)

const (
	// The engine's, so that what is imported can be opened.
	maxExpressionDepth = 250
	maxParserDepth     = 400
	// The engine's too. A query that is too deep harms only itself.
	maxQueryDepth = 1000

	// A blob in a dump is in memory as hex three times, and then as a value and a row.
	memoryPerValue = 10
	maxMemoryBytes = 2047 * mebibyte
	// A sort takes several times as much.
	cacheKilobytes = 8 << 10
	// Scratch files have overheads that the smallest of databases would not cover.
	scratchSlackBytes = 64 * mebibyte
)

var errTooDeep = refuse("its SQL is nested too deeply (SQL depth limit)")

// sandbox is a SQLite connection for what cannot be trusted. It has a cap on its
// memory, and a file system of its own: databases in one directory, and nameless
// scratch files, all bounded in size.
type sandbox struct {
	*sqlite3.Conn
	vm     *sqlitevm.VM
	dir    string
	limits engine.Limits
	files  map[*sandboxFile]bool
	// scratchBytes is what the open journals and sorts hold together.
	scratchBytes int64
	// fault is the cause of a failed write, which SQLite reduces to a code.
	fault error
}

// inSandbox opens the database at path, and calls use.
func inSandbox(ctx context.Context, path string, limits engine.Limits, use func(*sandbox) error) (err error) {
	s := &sandbox{dir: filepath.Dir(path), limits: limits, files: map[*sandboxFile]bool{}}
	// The directory is this import's alone, so it can name the file system.
	vfs.Register(s.dir, s)
	defer vfs.Unregister(s.dir)
	defer func() {
		// After a panic SQLite may be in any state, so its memory is freed without running it.
		if s.vm != nil {
			s.vm.Close()
		}
		for file := range s.files {
			_ = file.Close()
		}
		if ctx.Err() != nil {
			err = ctx.Err()
		}
	}()
	uri := "file:" + filepath.Base(path) + "?vfs=" + strings.ReplaceAll(url.QueryEscape(s.dir), "+", "%20")
	if s.Conn, err = sqlite3.OpenContext(sqlite3.WithMaxMemory(ctx, sqlitevm.Reserve(s.memoryBytes())), uri); err == nil {
		s.vm, err = sqlitevm.Of(s.Conn)
	}
	if err != nil {
		return s.explain(err)
	}
	return s.run(func() error {
		s.Limit(sqlite3.LIMIT_EXPR_DEPTH, maxExpressionDepth)
		s.Limit(sqlite3.LIMIT_PARSER_DEPTH, maxParserDepth)
		s.SetInterrupt(ctx)
		if err := s.configure(); err != nil {
			return err
		}
		return use(s)
	})
}

func (s *sandbox) configure() error {
	// Some of what follows loads the schema, which it is too early to judge.
	if _, err := s.Config(sqlite3.DBCONFIG_WRITABLE_SCHEMA, true); err != nil {
		return err
	}
	// Before the first read: without exclusive locking, a file in WAL mode would need shared memory.
	if err := s.Exec("PRAGMA locking_mode=EXCLUSIVE; PRAGMA foreign_keys=OFF; PRAGMA cell_size_check=ON"); err != nil {
		return err
	}
	return cmp.Or(engine.Register(s.Conn), s.Exec(fmt.Sprintf("PRAGMA cache_size=-%d; PRAGMA writable_schema=RESET", cacheKilobytes)))
}

func (s *sandbox) memoryBytes() int64 {
	return min(max(s.limits.ObjectMemoryBytes, memoryPerValue*s.limits.ValueBytes, 64*mebibyte), maxMemoryBytes)
}

// run is the way into SQLite. Once that has run out of memory or stack, the sandbox is of no use.
func (s *sandbox) run(do func() error) error { return s.explain(s.vm.Run(do)) }

// explain turns SQLite's errors into refusals.
func (s *sandbox) explain(err error) error {
	switch crash, crashed := errors.AsType[*sqlitevm.Panic](err); {
	case err == nil:
		return nil
	case crashed:
		slog.Error("SQLite failed on an import", "cause", crash.Cause, "stack", string(crash.Stack))
		return refuse("SQLite failed on it without giving a cause: the node's log has the details")
	case errors.Is(err, sqlitevm.ErrNoMemory):
		return overLimit("it needs more than %g MB of memory (LIMIT_OBJECT_MEMORY_MB)", megabytes(s.memoryBytes()))
	case errors.Is(err, sqlitevm.ErrTooDeep):
		return errTooDeep
	case s.fault != nil && errors.Is(err, sqlite3.IOERR):
		return s.fault
	case errors.Is(err, sqlite3.TOOBIG):
		return overLimit("a text, blob or row is larger than %g MB (LIMIT_VALUE_MB)", megabytes(s.limits.ValueBytes))
	case errors.Is(err, sqlite3.NOTADB):
		return refuse("the database is encrypted or corrupt: %s", sqliteText(err))
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.IOERR_DATA):
		return refuse("the database is corrupt: %s", sqliteText(err))
	case errors.As(err, new(sqlite3.ErrorCode)):
		return refuse("%s", sqliteText(err))
	}
	return err
}

// sqliteText is the message as the sqlite3 shell would give it, cut short if it quotes a huge value.
func sqliteText(err error) string {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "sqlite3: "), "SQL logic error: ")
	return shorten(strings.TrimPrefix(text, "constraint failed: "), 300)
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// Open implements vfs.VFS.
func (s *sandbox) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file := &sandboxFile{sandbox: s, scratch: flags&vfs.OPEN_MAIN_DB == 0}
	var err error
	if !file.scratch {
		file.File, err = os.OpenFile(filepath.Join(s.dir, filepath.Base(name)), os.O_RDWR|os.O_CREATE, 0o600)
	} else if file.File, err = os.CreateTemp(s.dir, "scratch-"); err == nil {
		_ = os.Remove(file.Name()) // or else it goes with the directory
	}
	if err != nil {
		s.fault = err
		return nil, flags, sqlite3.IOERR
	}
	s.files[file] = true
	return file, flags, nil
}

func (*sandbox) Delete(string, bool) error                   { return nil }
func (*sandbox) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (*sandbox) FullPathname(name string) (string, error)    { return name, nil }

// sandboxFile is never shared, and need not survive a crash.
type sandboxFile struct {
	*os.File
	sandbox *sandbox
	scratch bool
	// reachBytes is how far a scratch file has been written.
	reachBytes int64
}

func (f *sandboxFile) WriteAt(p []byte, offset int64) (n int, err error) {
	s, end := f.sandbox, offset+int64(len(p))
	if f.scratch && end > f.reachBytes {
		s.scratchBytes, f.reachBytes = s.scratchBytes+end-f.reachBytes, end
	}
	switch most := s.limits.DatabaseBytes; {
	case !f.scratch && end > most:
		err = TooLarge(most)
	case s.scratchBytes > 2*most+scratchSlackBytes:
		err = overLimit("its temporary files are more than twice the %g MB that a database may have (OBJECT_DB_MAX_MB)", megabytes(most))
	default:
		n, err = f.File.WriteAt(p, offset)
	}
	if err != nil {
		s.fault = err
		return n, sqlite3.IOERR_WRITE
	}
	return n, nil
}

func (f *sandboxFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *sandboxFile) Close() error {
	delete(f.sandbox.files, f)
	f.sandbox.scratchBytes -= f.reachBytes
	return f.File.Close()
}

func (*sandboxFile) Sync(vfs.SyncFlag) error          { return nil }
func (*sandboxFile) Lock(vfs.LockLevel) error         { return nil }
func (*sandboxFile) Unlock(vfs.LockLevel) error       { return nil }
func (*sandboxFile) CheckReservedLock() (bool, error) { return false, nil }
func (*sandboxFile) SectorSize() int                  { return 512 }

func (*sandboxFile) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return vfs.IOCAP_POWERSAFE_OVERWRITE | vfs.IOCAP_SUBPAGE_READ
}
