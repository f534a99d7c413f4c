package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	mainFileName = "covey"
	// A map never shrinks, so a large transaction's is not kept.
	maxReusedSlots = 256
)

// fileSystem is the VFS of one connection: the object, and scratch files.
type fileSystem struct{ main *pageFile }

func (fs fileSystem) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if flags&vfs.OPEN_MAIN_DB != 0 && name != "" {
		if name != mainFileName {
			return nil, flags, sqlite3.CANTOPEN
		}
		return fs.main, flags, nil
	}
	return &scratchFile{scratch{conn: fs.main.conn}}, flags, nil
}

func (fileSystem) Delete(string, bool) error                   { return nil }
func (fileSystem) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (fileSystem) FullPathname(name string) (string, error)    { return name, nil }

// pageFile is the database as SQLite sees it: a view, under the pages that the
// open transaction has written. Once that commits, it is the wal.Changes.
type pageFile struct {
	unshared
	conn *conn
	view wal.View
	// length is that of the view which SQLite's cache reflects. It outlives view.
	length uint64
	loaded bool
	pages  uint32

	// first is page 1 with the connection's counter in place of storedCounter.
	first         firstPage
	counter       uint32
	storedCounter uint32

	written scratch
	slots   map[uint32]int64 // where each written page is in written
	order   []uint32
	spare   firstPage
	tail    tail
	note    note
	// readSet is nil unless the call wants to know what it reads.
	readSet readSet

	writable  bool
	locked    bool
	committed bool
	fault     error
}

// attach shows a view. SQLite's cache survives if it is the one shown last.
func (f *pageFile) attach(view wal.View) error {
	if f.loaded && view.Length() == f.length {
		if f.view == nil {
			f.pages = f.first.pagesOf(view.Pages())
		}
		f.view = view
		return nil
	}
	if f.locked {
		return errors.New("the view changed under an open transaction")
	}
	f.view, f.length, f.pages, f.loaded = view, view.Length(), view.Pages(), false
	f.tail.forget()
	f.counter++
	f.first, f.storedCounter = firstPage{}, 1
	if f.pages > 0 {
		if err := view.ReadPage(1, f.first[:]); err != nil {
			return err
		}
		f.storedCounter = f.first.field(counterOffset)
		f.first.normalize(f.pages)
		f.pages = f.viewPages()
		f.first.setCounter(f.counter)
	}
	f.loaded = true
	return nil
}

func (f *pageFile) detach() {
	f.view, f.writable, f.readSet = nil, false, nil
	f.tail.forget()
}

// advance moves to the view that the committed changes became.
func (f *pageFile) advance(head wal.View) error {
	if slot, ok := f.slots[1]; ok {
		if _, err := f.written.ReadAt(f.first[:], slot); err != nil {
			return err
		}
	}
	f.first.setCounter(f.counter)
	f.view, f.length = head, head.Length()
	f.discard()
	return nil
}

// discard forgets what was written.
func (f *pageFile) discard() {
	f.tail.forget()
	f.note.forget()
	f.dropWritten()
}

func (f *pageFile) dropWritten() {
	if len(f.slots) > maxReusedSlots {
		f.slots, f.order = nil, nil
	}
	clear(f.slots)
	_ = f.written.Close() // nothing in it is wanted
	f.committed = false
	if f.view != nil {
		f.pages = f.viewPages()
	}
}

func (f *pageFile) ReadAt(p []byte, offset int64) (int, error) {
	n, within := uint32(offset/wal.PageSize)+1, int(offset%wal.PageSize)
	if n > f.pages {
		return 0, io.EOF
	}
	f.readSet.add(n)
	f.conn.watch.stepOut()
	defer f.stepIn(clock.Real.Now())
	var err error
	switch slot, written := f.slots[n]; {
	case within+len(p) > wal.PageSize:
		err = fmt.Errorf("the database's page size is not %d", wal.PageSize)
	case n == 1 && !written:
		copy(p, f.first[within:])
	case n == 1:
		_, err = f.written.ReadAt(f.spare[:], slot)
		f.spare.setCounter(f.counter)
		copy(p, f.spare[within:])
	case written:
		_, err = f.written.ReadAt(p, slot+int64(within))
	case n > f.view.Pages():
		clear(p)
	case len(p) == wal.PageSize:
		err = f.readPage(n, p)
	default:
		err = f.readPage(n, f.spare[:])
		copy(p, f.spare[within:])
	}
	if err != nil {
		f.fault = err
		return 0, sqlite3.IOERR_READ
	}
	return len(p), nil
}

// stepIn excuses a read that had to wait, as for a chunk from the bucket.
func (f *pageFile) stepIn(began time.Duration) {
	stalled := clock.Real.Now() - began
	if stalled <= timeSlice {
		stalled = 0
	}
	f.conn.watch.stepIn(stalled)
}

func (f *pageFile) readPage(n uint32, page []byte) error {
	return wal.ReadPageUntil(f.conn.watch.Context, f.view, n, page)
}

// storedBytes is the size of the database without the open transaction.
func (f *pageFile) storedBytes() int64 {
	if f.view == nil {
		return 0
	}
	return int64(f.view.Pages()) * wal.PageSize
}

func (f *pageFile) WriteAt(p []byte, offset int64) (int, error) {
	if !f.writable || len(p) != wal.PageSize || offset%wal.PageSize != 0 {
		return 0, sqlite3.IOERR_WRITE
	}
	f.conn.watch.stepOut()
	defer f.conn.watch.stepIn(0)
	n := uint32(offset/wal.PageSize) + 1
	if n == 1 {
		if _, written := f.slots[n]; !f.prepareFirst((*firstPage)(p)) && !written {
			return len(p), nil
		}
		p = f.spare[:]
	}
	return len(p), f.put(n, p)
}

func (f *pageFile) put(n uint32, page []byte) error {
	slot, written := f.slots[n]
	if !written {
		if slot = f.written.size; f.slots == nil {
			f.slots = map[uint32]int64{}
		}
		f.slots[n] = slot
	}
	f.pages = max(f.pages, n)
	_, err := f.written.WriteAt(page, slot)
	return err
}

// prepareFirst puts the form of page 1 that is stored into spare, and reports
// whether more than its counter has changed.
func (f *pageFile) prepareFirst(page *firstPage) bool {
	f.counter = page.field(counterOffset)
	f.first.setCounter(f.counter)
	f.spare = *page
	f.spare.setCounter(f.storedCounter)
	return *page != f.first
}

func (f *pageFile) Truncate(size int64) error {
	if !f.writable {
		return sqlite3.IOERR_TRUNCATE
	}
	pages := uint32(size / wal.PageSize)
	if pages < f.pages {
		maps.DeleteFunc(f.slots, func(n uint32, _ int64) bool { return n > pages })
	}
	f.pages = pages
	return nil
}

func (f *pageFile) Size() (int64, error) { return int64(f.pages) * wal.PageSize, nil }

// Lock is the last guard against a write by a call that does not hold the writer.
func (f *pageFile) Lock(level vfs.LockLevel) error {
	if level > vfs.LOCK_SHARED && !f.writable {
		return sqlite3.READONLY
	}
	f.locked = true
	return nil
}

func (f *pageFile) Unlock(level vfs.LockLevel) error {
	f.locked = level != vfs.LOCK_NONE
	return nil
}

func (f *pageFile) Close() error { return f.written.Close() }

// DeviceCharacteristics promises atomic batches, so that SQLite opens a
// journal only for a transaction that outgrows its cache.
func (f *pageFile) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return f.unshared.DeviceCharacteristics() | vfs.IOCAP_BATCH_ATOMIC
}

func (f *pageFile) BeginAtomicWrite() error  { return nil }
func (f *pageFile) CommitAtomicWrite() error { return nil }

// RollbackAtomicWrite has nothing to undo: the failed write has set fault,
// which ends the connection.
func (f *pageFile) RollbackAtomicWrite() error { return nil }

// CommitPhaseTwo is how SQLite says that what it wrote is a whole transaction.
func (f *pageFile) CommitPhaseTwo() error {
	f.committed = true
	return nil
}

func (f *pageFile) changed() bool {
	return f.tail.changed || f.committed && (f.note.hasChanges() || len(f.slots) > 0 || f.pages != f.viewPages())
}

// Pages implements wal.Changes.
func (f *pageFile) Pages() uint32 { return f.pages }

// Each implements wal.Changes.
func (f *pageFile) Each(visit func(n uint32, page []byte) error) error {
	f.order = slices.AppendSeq(f.order[:0], maps.Keys(f.slots))
	slices.Sort(f.order)
	for _, n := range f.order {
		if _, err := f.written.ReadAt(f.spare[:], f.slots[n]); err != nil {
			return err
		}
		if err := visit(n, f.spare[:]); err != nil {
			return err
		}
	}
	return nil
}

// The fields of SQLite's header that the engine looks at:
//
//	18      20         24               28      32    40              92          96
//	| format | reserved | change counter | pages | ... | schema cookie | valid for | library |
//
// SQLite raises the change counter with every commit, and empties its cache
// when it finds one that it did not write. Each connection is shown a counter
// of its own, and the stored one stands still, so that page 1 stays out of
// ordinary commits. The page count is trusted while "valid for" equals the counter.
const (
	formatOffset   = 18
	reservedOffset = 20
	counterOffset  = 24
	pagesOffset    = 28
	cookieOffset   = 40
	validForOffset = 92

	rollbackFormat = 1
	checksumBytes  = 8
)

// firstPage is page 1 of a database.
type firstPage [wal.PageSize]byte

func (p *firstPage) field(offset int) uint32 { return binary.BigEndian.Uint32(p[offset:]) }

// normalize makes a page that was imported from a WAL-mode file, or from a
// very old one, describe a rollback-mode file of the given size.
func (p *firstPage) normalize(pages uint32) {
	p[formatOffset], p[formatOffset+1] = rollbackFormat, rollbackFormat
	if p.field(counterOffset) != p.field(validForOffset) {
		binary.BigEndian.PutUint32(p[pagesOffset:], pages)
	}
}

func (p *firstPage) setCounter(counter uint32) {
	binary.BigEndian.PutUint32(p[counterOffset:], counter)
	binary.BigEndian.PutUint32(p[validForOffset:], counter)
	if p[reservedOffset] == checksumBytes {
		p.updateChecksum()
	}
}

// updateChecksum follows SQLite's checksum VFS, which the library applies to
// any file that reserves eight bytes of each page.
func (p *firstPage) updateChecksum() {
	body, sum := p[:wal.PageSize-checksumBytes], p[wal.PageSize-checksumBytes:]
	var a, b uint32
	for ; len(body) > 0; body = body[8:] {
		a += binary.LittleEndian.Uint32(body) + b
		b += binary.LittleEndian.Uint32(body[4:]) + a
	}
	binary.LittleEndian.PutUint32(sum, a)
	binary.LittleEndian.PutUint32(sum[4:], b)
}
