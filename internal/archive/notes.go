package archive

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	notePrefix   = "due/"
	maxNoteNames = 10_000
	// maxHeldNames bounds the names that are held in memory on their way to or from notes.
	maxHeldNames = 100_000
)

// note names objects to examine once the history up to the time in its key has expired.
// The key does not say when that is, so it is right for any retention.
type note struct {
	Names []string `json:"names"`
}

// stamp sorts as the times do.
func stamp(t time.Time) string { return fmt.Sprintf("%017d", max(t.UnixMicro(), 0)) }

func (a *Archive) putNotes(ctx context.Context, until time.Time, names []string) error {
	for some := range slices.Chunk(names, maxNoteNames) {
		key := fmt.Sprintf("%s%s-%016x", notePrefix, stamp(until), rand.Uint64())
		if _, err := a.putRecord(ctx, key, note{some}); err != nil {
			return &KeyError{Key: key, Err: err}
		}
	}
	return nil
}

// dueNotes lists no further than the first note that is not due.
func (a *Archive) dueNotes(ctx context.Context, cutoff time.Time) (keys []string, err error) {
	end := notePrefix + stamp(cutoff) + "~"
	for item, err := range bucket.All(ctx, a.bucket, bucket.Query{Prefix: notePrefix}) {
		if err != nil || item.Key > end {
			return keys, err
		}
		keys = append(keys, item.Key)
	}
	return keys, nil
}

func (a *Archive) readNote(ctx context.Context, key string) ([]string, error) {
	var n note
	data, _, err := a.bucket.Get(ctx, key)
	if err == nil {
		err = a.decodeRecord(data, &n)
	}
	if err == nil && slices.ContainsFunc(n.Names, isNoObjectName) {
		err = fmt.Errorf("%w: it has a name that no object can have", wal.ErrDamaged)
	}
	if err != nil {
		return nil, &KeyError{Key: key, Err: err}
	}
	return n.Names, nil
}

func isNoObjectName(name string) bool {
	_, err := call.ObjectName(name)
	return err != nil
}

// agenda gathers names into notes, so that all whose times fall in one slot share a key.
type agenda struct {
	archive *Archive
	slot    time.Duration

	mu sync.Mutex
	// names maps the end of a slot, in Unix microseconds, to its objects.
	names map[int64][]string
	held  int
	// err says that a name was not filed.
	err error
}

func (a *Archive) newAgenda(slot time.Duration) *agenda {
	return &agenda{archive: a, slot: slot, names: map[int64][]string{}}
}

func (g *agenda) add(ctx context.Context, name string, until time.Time) {
	slot := max(g.slot.Microseconds(), 1)
	// Rounded up, or the note would come due before there is anything to delete.
	end := (until.UnixMicro() + slot - 1) / slot * slot
	g.mu.Lock()
	g.names[end] = append(g.names[end], name)
	g.held++
	full := g.held >= maxHeldNames
	g.mu.Unlock()
	if full {
		_ = g.file(ctx)
	}
}

// file writes the notes. Its error covers all names that were ever added.
func (g *agenda) file(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for end, names := range g.names {
		if g.err == nil {
			g.err = g.archive.putNotes(ctx, time.UnixMicro(end), names)
		}
	}
	clear(g.names)
	g.held = 0
	return g.err
}
