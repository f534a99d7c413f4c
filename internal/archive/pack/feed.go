package pack

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// Source is a residency, as a Writer uses it. The writer holds no lock during a call.
type Source interface {
	// Unpacked waits for the released WAL that the next pack must hold, which may be none.
	Unpacked(ctx context.Context) (protocol.PackEntry, []byte, error)
	// Packed says that a pack has landed with an entry in it.
	Packed(protocol.PackEntry)
}

// Feed is one residency's way into its node's packs. Its methods never wait. The packs
// of a residency that ends without a seal are left to collection.
type Feed struct {
	writer *Writer
	object string
	source Source

	// The writer's lock guards these.
	due     bool
	covered uint64
	// shares has the entries that the manifest does not cover yet, oldest first.
	shares []share
}

// share is an entry that ends at a WAL length.
type share struct {
	pack *ownPack
	to   uint64
}

// ownPack is a pack that this process has written.
type ownPack struct {
	key       string
	uncovered int
}

// Feed returns a new feed.
func (w *Writer) Feed(object string, source Source) *Feed {
	return &Feed{writer: w, object: object, source: source}
}

// Due has a pack ask the source no later than at.
func (f *Feed) Due(at time.Duration) {
	w := f.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if !f.due {
		f.due, w.due = true, append(w.due, f)
	}
	if at < w.dueAt {
		w.dueAt = at
		wake(w.sooner)
	}
}

// Covered says that a manifest of this length is known to have landed. One that only may have will not do (B3).
func (f *Feed) Covered(length uint64) {
	f.writer.mu.Lock()
	defer f.writer.mu.Unlock()
	f.covered = max(f.covered, length)
	f.dropCovered()
}

func (f *Feed) landedIn(p *ownPack, to uint64) {
	f.writer.mu.Lock()
	defer f.writer.mu.Unlock()
	f.shares = append(f.shares, share{p, to})
	f.dropCovered()
}

func (f *Feed) dropCovered() {
	for w := f.writer; len(f.shares) > 0 && f.shares[0].to <= f.covered; f.shares = f.shares[1:] {
		p := f.shares[0].pack
		if p.uncovered--; p.uncovered == 0 {
			w.needless = append(w.needless, p.key)
			wake(w.tidy)
		}
	}
}
