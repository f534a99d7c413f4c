package history

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	mainName = "main"
	// copyName is where VACUUM INTO finds the draft that it may write.
	copyName = "copy"
)

// withSQLite opens a draft, and into as copyName unless that is nil. It takes
// no lock and syncs nothing: a draft is private, and is thrown away on failure.
func withSQLite(ctx context.Context, d, into *draft, use func(*database) error) error {
	name := "covey-draft-" + rand.Text()
	vfs.Register(name, draftFS{d, into})
	defer vfs.Unregister(name)
	c, err := sqlite3.OpenContext(ctx, "file:"+mainName+"?vfs="+name)
	if err != nil {
		return err
	}
	vm, err := sqlitevm.Of(c)
	if err != nil {
		return err
	}
	defer vm.Close()
	c.SetInterrupt(ctx)
	err = vm.Run(func() error {
		// Exclusive, or a file that was imported in WAL mode would need shared memory.
		if err := errors.Join(c.Exec("PRAGMA locking_mode=EXCLUSIVE"), engine.Register(c)); err != nil {
			return err
		}
		return use(&database{c, vm})
	})
	if errors.Is(err, sqlite3.CORRUPT) || errors.Is(err, sqlite3.NOTADB) {
		return fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	return err
}

// database is a draft that is open in SQLite.
type database struct {
	*sqlite3.Conn
	vm *sqlitevm.VM
}

// forWriting also takes a file out of WAL mode.
const forWriting = "PRAGMA page_size=4096; PRAGMA journal_mode=OFF;"

// draftFS shows SQLite its drafts. Any other file is a temporary one beside them.
type draftFS struct{ main, copy *draft }

func (fs draftFS) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	switch {
	case name == mainName:
		return draftFile{draft: fs.main}, flags, nil
	case name == copyName && fs.copy != nil:
		return draftFile{draft: fs.copy}, flags, nil
	}
	scratch, err := newDraft(filepath.Dir(fs.main.file.Name()))
	if err != nil {
		return nil, flags, err
	}
	os.Remove(scratch.file.Name())
	if m := fs.main.meter; m != nil {
		scratch.meter = m.allowance.newMeter()
	}
	return draftFile{scratch, true}, flags, nil
}

func (draftFS) Delete(string, bool) error                   { return nil }
func (draftFS) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (draftFS) FullPathname(name string) (string, error)    { return name, nil }

type draftFile struct {
	*draft
	temporary bool
}

func (f draftFile) Close() error {
	if f.temporary {
		return f.file.Close()
	}
	return nil
}

func (draftFile) Sync(vfs.SyncFlag) error                         { return nil }
func (draftFile) Lock(vfs.LockLevel) error                        { return nil }
func (draftFile) Unlock(vfs.LockLevel) error                      { return nil }
func (draftFile) CheckReservedLock() (bool, error)                { return false, nil }
func (draftFile) SectorSize() int                                 { return wal.PageSize }
func (draftFile) DeviceCharacteristics() vfs.DeviceCharacteristic { return 0 }

// eachRow runs a query, and calls visit on each row.
func eachRow(c *database, query string, visit func(*sqlite3.Stmt) error) error {
	rows, _, err := c.Prepare(query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Step() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
