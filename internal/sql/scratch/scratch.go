// Package scratch is a private database that the engine serves, under the same
// guards and limits as an object. Nothing in it is replicated, or outlives it.
package scratch

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Space is what a node lends to scratch databases.
type Space struct {
	Engine *engine.Engine
	// Temp is the node's temporary disk, and TempDir the place for it.
	Temp    *share.Pool
	TempDir string
}

// DB is a call.Caller for one stream at a time, which ignores the object that a request names.
// Its pages change in place, so no two streams may overlap.
type DB struct {
	*engine.DB
	host *host
}

// Open returns an empty database. The settings of the object of that name hold for it, if there can be one.
func (s Space) Open(name string) *DB {
	h := &host{file: s.newFile(name)}
	return &DB{s.Engine.Open(name, h), h}
}

// Copy returns a database with the content of src.
func (s Space) Copy(ctx context.Context, name string, src wal.Source) (*DB, error) {
	db := s.Open(name)
	if err := wal.Restore(ctx, db.host.file, src, nil); err != nil {
		db.Close()
		return nil, err
	}
	db.host.pages, db.host.length = uint32(db.host.file.size/wal.PageSize), src.Lineage().Length
	return db, nil
}

// Record is Copy, and also keeps the WAL that continues src. No commit in it is earlier than notBefore.
func (s Space) Record(ctx context.Context, name string, src wal.Source, notBefore time.Time) (*DB, error) {
	db, err := s.Copy(ctx, name, src)
	if err == nil {
		db.host.log, db.host.logStart, db.host.lastCommit = s.newFile(name), db.host.length, notBefore
	}
	return db, err
}

// Length is that of the WAL, after Record.
func (db *DB) Length() uint64 { return db.host.length }

// WriteWAL writes the recorded WAL bytes [from, to) to w.
func (db *DB) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	h := db.host
	if h.log == nil || h.broken || from < h.logStart || from > to || to > h.length {
		return errors.New("that WAL was not recorded")
	}
	_, err := io.Copy(w, io.NewSectionReader(h.log, int64(from-h.logStart), int64(to-from)))
	return err
}

// Close frees its memory and its files.
func (db *DB) Close() {
	db.DB.Close()
	db.host.file.close()
	if db.host.log != nil {
		db.host.log.close()
		db.host.log = nil
	}
}

// host is an engine.WritableHost with no cluster behind it.
type host struct {
	file   *file
	pages  uint32
	length uint64
	// broken is set once a commit has been written only in part.
	broken bool

	// log is nil unless the WAL is kept.
	log        *file
	logStart   uint64
	lastCommit time.Time
}

func (h *host) Released(ctx context.Context) (wal.View, engine.Ticket, error) {
	head, err := h.Head(ctx)
	return head, noWait{}, err
}

func (h *host) Head(context.Context) (wal.View, error) {
	if h.broken {
		return nil, call.Fail(call.CodeUnavailable, "an earlier write to a temporary database failed")
	}
	return h.view(), nil
}

func (h *host) view() view { return view{h.file, h.pages, h.length} }

func (h *host) Observe() engine.Ticket { return noWait{} }

func (h *host) Commit(changes wal.Changes) (wal.View, engine.Ticket, error) {
	h.broken = true
	length, err := h.record(changes)
	if err == nil {
		err = changes.Each(func(n uint32, page []byte) error {
			_, err := h.file.WriteAt(page, int64(n-1)*wal.PageSize)
			return err
		})
	}
	if err == nil {
		err = h.file.Truncate(int64(changes.Pages()) * wal.PageSize)
	}
	if _, worded := errors.AsType[*call.Failure](err); worded {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, call.Fail(call.CodeUnavailable, "a temporary database cannot be written: %v", err)
	}
	h.pages, h.length, h.broken = changes.Pages(), length, false
	return h.view(), noWait{}, nil
}

// record returns the length of the WAL after a commit. With no log, lengths only tell views apart.
func (h *host) record(changes wal.Changes) (uint64, error) {
	if h.log == nil {
		return h.length + 1, nil
	}
	if now := time.Now(); now.After(h.lastCommit) {
		h.lastCommit = now
	}
	err := wal.Encode(io.NewOffsetWriter(h.log, h.log.size), h.view(), changes, h.lastCommit)
	return h.logStart + uint64(h.log.size), err
}

type view struct {
	file   *file
	pages  uint32
	length uint64
}

func (v view) Pages() uint32  { return v.pages }
func (v view) Length() uint64 { return v.length }
func (view) Release()         {}

func (v view) ReadPage(n uint32, page []byte) error {
	_, err := v.file.ReadAt(page, int64(n-1)*wal.PageSize)
	return err
}

// ReadChain has every page written in full, since the length of its chain is not known here.
func (v view) ReadChain(n uint32, page []byte) (int, error) { return wal.MaxChain, v.ReadPage(n, page) }

type noWait struct{}

func (noWait) Wait(context.Context) error { return nil }
