// Package enginetest runs the real engine on objects that live in memory, for
// tests of the engine and of whatever calls it.
package enginetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

// blockPages is the number of pages that a commit copies pointers to at a time.
const blockPages = 64

type block [blockPages][]byte

// snapshot is the database as of one commit.
type snapshot struct {
	blocks []*block
	pages  uint32
	length uint64
	// notes has those of all commits so far.
	notes [][]byte
}

func (s *snapshot) page(n uint32) []byte {
	if i := int(n-1) / blockPages; n <= s.pages && s.blocks[i] != nil {
		return s.blocks[i][(n-1)%blockPages]
	}
	return nil
}

// Host is an engine.WritableHost in memory. It releases each commit at once,
// unless a test holds its tickets back.
type Host struct {
	views atomic.Int64

	mu             sync.Mutex
	head, released *snapshot
	held           *gate
	ended          bool
	commits        int
	lastPages      []uint32
	waiting        int
}

// gate is what held tickets wait at.
type gate struct {
	open  chan struct{}
	ended bool
}

// NewHost returns the owner of an empty database.
func NewHost() *Host { return NewHostFrom(nil) }

// NewHostFrom returns the owner of a SQLite file with 4096-byte pages.
func NewHostFrom(file []byte) *Host {
	s := &snapshot{}
	for page := range slices.Chunk(file, wal.PageSize) {
		if s.pages%blockPages == 0 {
			s.blocks = append(s.blocks, &block{})
		}
		s.blocks[s.pages/blockPages][s.pages%blockPages] = bytes.Clone(page)
		s.pages++
	}
	return &Host{head: s, released: s}
}

// Released implements engine.Host.
func (h *Host) Released(context.Context) (wal.View, engine.Ticket, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return nil, nil, engine.NotOwner{}
	}
	return h.viewOf(h.released), h.ticket(false), nil
}

// Head implements engine.WritableHost.
func (h *Host) Head(context.Context) (wal.View, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return nil, engine.NotOwner{}
	}
	return h.viewOf(h.head), nil
}

// Commit implements engine.WritableHost.
func (h *Host) Commit(changes wal.Changes) (wal.View, engine.Ticket, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return nil, nil, engine.NotOwner{}
	}
	next, written, err := h.head.with(changes)
	if err != nil {
		return nil, nil, err
	}
	changed := next != h.head
	h.head, h.lastPages = next, written
	h.commits++
	if h.held == nil {
		h.released = next
	}
	return h.viewOf(next), h.ticket(changed), nil
}

// with returns s itself if no byte changes.
func (s *snapshot) with(changes wal.Changes) (next *snapshot, written []uint32, err error) {
	next = &snapshot{pages: changes.Pages(), length: s.length + 1, notes: s.notes}
	next.blocks = make([]*block, (next.pages+blockPages-1)/blockPages)
	copy(next.blocks, s.blocks)
	changed, copied := next.pages != s.pages, -1
	err = changes.Each(func(n uint32, page []byte) error {
		if n == 0 || n > next.pages || len(written) > 0 && n <= written[len(written)-1] {
			return fmt.Errorf("page %d of %d is out of order or range", n, next.pages)
		}
		written = append(written, n)
		changed = changed || !bytes.Equal(page, s.page(n))
		if i := int(n-1) / blockPages; i != copied {
			fresh := &block{}
			if next.blocks[i] != nil {
				*fresh = *next.blocks[i]
			}
			next.blocks[i], copied = fresh, i
		}
		next.blocks[copied][(n-1)%blockPages] = bytes.Clone(page)
		return nil
	})
	if noted, ok := changes.(wal.Noted); ok && err == nil && noted.Note() != nil {
		var note []byte
		note, err = io.ReadAll(noted.Note())
		next.notes, changed = append(s.notes, note), true
	}
	if !changed {
		next = s
	}
	return next, written, err
}

// Observe implements engine.WritableHost.
func (h *Host) Observe() engine.Ticket {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ticket(false)
}

// Hold keeps every ticket from now on waiting, those of reads too, until Release or End.
func (h *Host) Hold() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held == nil {
		h.held = &gate{open: make(chan struct{})}
	}
}

// Release releases the head and every held ticket, and stops holding.
func (h *Host) Release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held != nil {
		h.released = h.head
		close(h.held.open)
		h.held = nil
	}
}

// End ends the residency (F7): held commits have an unknown outcome, and
// everything else must go elsewhere.
func (h *Host) End() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	if h.held != nil {
		h.held.ended = true
		close(h.held.open)
		h.held = nil
	}
}

// Successor returns the next owner, which finds every commit, released or not.
func (h *Host) Successor() *Host {
	h.mu.Lock()
	defer h.mu.Unlock()
	return &Host{head: h.head, released: h.head}
}

// Replica returns the object as a replica serves it.
func (h *Host) Replica() engine.Host { return struct{ engine.Host }{h} }

// Commits counts the calls of Commit.
func (h *Host) Commits() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.commits
}

// LastPages lists the pages that the last commit handed over.
func (h *Host) LastPages() []uint32 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lastPages
}

// Notes returns those of the commits up to the head.
func (h *Host) Notes() [][]byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.head.notes
}

// Waiting counts the calls that wait for a held ticket.
func (h *Host) Waiting() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.waiting
}

// OpenViews counts the views that have not been released.
func (h *Host) OpenViews() int { return int(h.views.Load()) }

// File returns the head as a SQLite file.
func (h *Host) File() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	file := make([]byte, int(h.head.pages)*wal.PageSize)
	for n := range h.head.pages {
		copy(file[int(n)*wal.PageSize:], h.head.page(n+1))
	}
	return file
}

type view struct {
	*snapshot
	host     *Host
	released atomic.Bool
}

func (h *Host) viewOf(s *snapshot) wal.View {
	h.views.Add(1)
	return &view{snapshot: s, host: h}
}

func (v *view) Pages() uint32  { return v.pages }
func (v *view) Length() uint64 { return v.length }

func (v *view) ReadPage(n uint32, page []byte) error {
	if n == 0 || n > v.pages || v.released.Load() {
		return fmt.Errorf("page %d of %d was read, with the view released: %v", n, v.pages, v.released.Load())
	}
	clear(page[copy(page, v.page(n)):])
	return nil
}

func (v *view) Release() {
	if v.released.Swap(true) {
		panic("a view was released twice")
	}
	v.host.views.Add(-1)
}

type ticket func(context.Context) error

func (t ticket) Wait(ctx context.Context) error { return t(ctx) }

func (h *Host) ticket(coversCommit bool) engine.Ticket {
	g := h.held
	switch {
	case h.ended:
		return ticket(func(context.Context) error { return engine.NotOwner{} })
	case g == nil:
		return ticket(func(context.Context) error { return nil })
	}
	return ticket(func(ctx context.Context) error {
		h.addWaiting(1)
		defer h.addWaiting(-1)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-g.open:
		}
		switch {
		case !g.ended:
			return nil
		case coversCommit:
			return call.Fail(call.CodeOutcomeUnknown, "the owner was replaced before the write was released")
		}
		return engine.NotOwner{}
	})
}

func (h *Host) addWaiting(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting += n
}
