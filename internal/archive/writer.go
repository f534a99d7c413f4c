package archive

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Writer writes one object's manifest for a claimant, and then for the owner
// that it becomes. Its methods are called one at a time, but for Current and UploadBase.
type Writer struct {
	archive *Archive
	name    string
	key     ed25519.PrivateKey

	// spare holds segments that were uploaded for a swap that failed.
	spare []Segment
	// usage, migration and alarm are for the next swap.
	alarm     *string
	usage     call.Usage
	migration *Migration

	mu      sync.Mutex
	current *Manifest
	// base is an uploaded base that no manifest names yet.
	base *uploadedBase
	// pagesAt has the database's size at the end of each stretch that was read since the last swap.
	pagesAt map[uint64]uint32
}

type uploadedBase struct {
	at     protocol.Position
	pages  uint32
	chunks Chunks
}

// Writer returns a writer that signs with the node's key. Its first call must be Read.
func (a *Archive) Writer(name string, key ed25519.PrivateKey) *Writer {
	return &Writer{archive: a, name: name, key: key}
}

// Read reads the manifest, and makes it the revision that the next Swap replaces.
func (w *Writer) Read(ctx context.Context) (*Manifest, error) {
	m, err := w.archive.Manifest(ctx, w.name)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = m
	return m, nil
}

// Current is the manifest that was last read or written.
func (w *Writer) Current() *Manifest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current
}

// Count gives the object's usage to the swaps that follow.
func (w *Writer) Count(total call.Usage) { w.usage = total }

// Note gives the card of the swaps that follow a summary of the object's migrations, unless that is nil.
func (w *Writer) Note(m *Migration) { w.migration = m }

// NoteAlarm gives the card of the swaps that follow the key of the alarm of an object that schedules calls, if it has one.
func (w *Writer) NoteAlarm(key string) { w.alarm = &key }

// Swap carries out a protocol.Swap: data first, then the manifest (F5). src
// supplies the WAL that the bucket lacks, and may be nil if it lacks none.
// transition is nil unless the swap completes a takeover with a vote.
func (w *Writer) Swap(ctx context.Context, decided protocol.Manifest, src wal.Source, transition *Transition) error {
	current := w.Current()
	err := w.replace(ctx, current, decided, src, transition)
	if err != nil || mayLeaveGarbage(current.Manifest, decided) {
		w.archive.changes.add(w.name)
	}
	return err
}

func (w *Writer) replace(ctx context.Context, current *Manifest, decided protocol.Manifest, src wal.Source, transition *Transition) error {
	next := *current
	next.Manifest, next.Deleted = decided, false
	if !current.Exists() {
		// Strictly later than a deletion, which at level 1 nothing else tells from a replacement.
		next.Image.Since = latest(now(), current.Image.Since.Add(time.Microsecond))
	}
	// A node of the first release would drop them, and say nothing.
	if w.archive.writeLevel() >= format.Packed {
		next.Usage, next.Card = w.usage, current.cardAfter(next.Image.Since)
		next.Card.Migration = cmp.Or(w.migration, next.Card.Migration)
		if w.alarm != nil {
			next.Card.Schedules, next.Card.Alarm = true, *w.alarm
		}
	}
	weight := int64(min(decided.Lineage.Length-min(current.storedLength(), decided.Lineage.Length), 2*blob.MaxBytes))
	if err := w.archive.shipping.Acquire(ctx, weight); err != nil {
		return err
	}
	defer w.archive.shipping.Release(weight)
	if err := w.addWAL(ctx, current, &next, src); err != nil {
		return err
	}
	if base := decided.Lineage.Base(); !current.Lineage.Empty() && base != current.Lineage.Base() {
		if err := w.moveBase(ctx, &next, current.Lineage); err != nil {
			return err
		}
	}
	if w.archive.writeLevel() >= format.Packed {
		next.Card.Pages = w.headPages(current, &next)
	}
	if transition != nil {
		if err := w.archive.addTransition(&next, *transition, w.key); err != nil {
			return err
		}
		if decided.LossAccepted {
			next.Loss = &Loss{decided.Epoch, decided.Lineage.Newest().From, transition.Time, next.Image.LastCommit()}
			next.Card.Migration = nil // it may be among what was lost
		}
	}
	if err := w.archive.storeTransitions(ctx, current, &next); err != nil {
		return err
	}
	// A manifest that fails this could never be read again.
	if err := next.Image.check(next.Lineage); err != nil {
		return fmt.Errorf("refusing to write the manifest of %s: %w", w.name, err)
	}
	if err := w.archive.swap(ctx, &next, current.Revision); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current, w.spare, w.pagesAt = &next, nil, nil
	return nil
}

// moveBase names the uploaded base in next, and moves what it replaces into the history.
func (w *Writer) moveBase(ctx context.Context, next *Manifest, old protocol.Lineage) error {
	w.mu.Lock()
	base := w.base
	w.mu.Unlock()
	if base == nil || base.at != next.Lineage.Base() {
		return errors.New("the new base has not been uploaded")
	}
	from := next.Lineage.Starts[0].From
	if !old.Holds(from) {
		return errors.New("the bucket lacks the WAL before the new base")
	}
	replaced := next.Image
	cut := slices.IndexFunc(replaced.Segments, func(s Segment) bool { return s.From >= base.at.Length })
	if cut < 0 {
		cut = len(replaced.Segments)
	}
	kept := replaced.Segments[cut:]
	replaced.Segments = replaced.Segments[:cut]
	next.Image = Image{Pages: base.pages, Chunks: base.chunks, Since: replaced.LastCommit(), Segments: kept}

	return w.archive.retire(ctx, next, HistoryRecord{Lineage: old.Until(from), Image: replaced})
}

// UploadBase puts the chunks of src's base that the current manifest lacks
// (G2), so that a later Swap may name that base.
func (w *Writer) UploadBase(ctx context.Context, src wal.Source) error {
	defer w.archive.changes.add(w.name)
	current := w.Current()
	base, at := src.Base(), src.Lineage().Base()
	chunks, err := w.archive.putChunks(ctx, w.name, base, src.ReadChunk, current.Image.Chunks, func(hash wal.Hash) Chunk {
		return Chunk{hash, newUpload(current.Fence), at.Generation}
	})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.base = &uploadedBase{at, base.Pages, chunks}
	return nil
}

// now is as fine as a commit's time, so that a commit never seems earlier than its base.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func latest(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}

func (w *Writer) notePages(length uint64, pages uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pagesAt == nil {
		w.pagesAt = map[uint64]uint32{}
	}
	w.pagesAt[length] = pages
}

// headPages is for next's card, once next names its WAL.
func (w *Writer) headPages(current, next *Manifest) uint32 {
	switch {
	case len(next.Image.Segments) == 0:
		return 0
	case next.Lineage.Length == current.Lineage.Length:
		return current.Card.Pages
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pagesAt[next.Lineage.Length]
}
