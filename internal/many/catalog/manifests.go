package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	parallelReads  = 32
	requestTimeout = 10 * time.Second
	// busyRate is the reads a second while users are calling. A bucket that answers at once would else take every core.
	busyRate, busyTime = 3000, 2 * time.Second
	// stampGrain is more than the steps of a listing's times. Within one, a manifest can change and look the same.
	stampGrain = 2 * time.Second
	// lastingRetries is how much rarer the tries are for a manifest that only an operator can mend.
	lastingRetries = 12
	// probeName has no manifest, since it is no object's.
	probeName = "_catalog-probe"
)

// manifest is what a catalog keeps of one.
type manifest struct {
	// entry is nil for an object that was deleted. An unsealed one is an Orphan here.
	entry  *Entry
	epoch  protocol.Epoch
	writer protocol.NodeID
	// pull is the number of the last one before the read.
	pull uint64

	// size and modified are from a listing, which first showed them at listedAt.
	size     int64
	modified time.Time
	listedAt time.Time
	// settled says that the read came after the step of time in which it was modified, so any change will show.
	settled bool
}

// manifests follows the bucket's manifests.
type manifests struct {
	archive *archive.Archive
	retry   time.Duration
	changed func(name string)
	// called, unless nil, reports whether users have called the node so lately.
	called func(time.Duration) bool

	byName map[string]*manifest
	due    names
	// failed has the time of the next try for those that could not be read.
	failed map[string]time.Time
}

func newManifests(a *archive.Archive, retry time.Duration, changed func(name string)) *manifests {
	return &manifests{archive: a, retry: retry, changed: changed, byName: map[string]*manifest{}, due: names{}, failed: map[string]time.Time{}}
}

func (ms *manifests) markDue(name string) { ms.due.add(name) }

func (ms *manifests) retryFailed(all bool) {
	now := time.Now()
	for name, at := range ms.failed {
		if all || now.After(at) {
			ms.markDue(name)
		}
	}
}

// list marks the manifests that may have changed, or are gone, as due.
func (ms *manifests) list(ctx context.Context) error {
	began := time.Now()
	listing, err := ms.listAll(ctx)
	if err != nil {
		return err
	}
	// The bucket's times are compared only with each other, since its clock is not this node's.
	var newest time.Time
	for _, item := range listing {
		if item.Modified.After(newest) {
			newest = item.Modified
		}
	}
	ended, unlisted := time.Now(), maps.Clone(ms.byName)
	for _, item := range listing {
		if !call.IsObjectName(item.Name) {
			continue
		}
		delete(unlisted, item.Name)
		m := ms.record(item.Name)
		if m.listedAt.IsZero() || m.size != item.Size || !m.modified.Equal(item.Modified) {
			m.size, m.modified, m.listedAt, m.settled = item.Size, item.Modified, ended, false
		}
		if !m.settled {
			m.settled = newest.Sub(m.modified) >= stampGrain || began.Sub(m.listedAt) >= stampGrain
			ms.markDue(item.Name)
		}
	}
	for name := range unlisted {
		ms.markDue(name)
	}
	return nil
}

func (ms *manifests) listAll(ctx context.Context) (all []archive.Listed, err error) {
	for after := ""; ; after = all[len(all)-1].Name {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		page, more, err := ms.archive.ListManifests(ctx, after)
		cancel()
		if all = append(all, page...); err != nil || !more {
			return all, err
		}
	}
}

func (ms *manifests) record(name string) *manifest {
	if ms.byName[name] == nil {
		ms.byName[name] = new(manifest)
	}
	return ms.byName[name]
}

// readDue fails if the bucket as a whole does. What it has not read then stays due.
func (ms *manifests) readDue(ctx context.Context, pull uint64) error {
	if len(ms.due) == 0 {
		return nil
	}
	var mu sync.Mutex
	group, reading := background.NewGroup(ctx)
	group.SetLimit(parallelReads)
	pace := rate.NewLimiter(busyRate, 4)
	for _, name := range slices.Collect(maps.Keys(ms.due)) {
		if ms.called != nil && ms.called(busyTime) && pace.Wait(reading) != nil || reading.Err() != nil {
			break
		}
		group.Go(func() error {
			r := ms.read(reading, name)
			if r.err != nil && !archive.Unreadable(r.err) {
				if ms.read(reading, probeName).err != nil {
					return r.err
				}
				r = ms.read(reading, name)
			}
			// The size may be an estimate only because the read was cut short.
			if err := reading.Err(); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			ms.keep(name, r, pull)
			return nil
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	ms.due = names{} // a map never shrinks
	return nil
}

type reading struct {
	*archive.Manifest
	sizeBytes uint64
	err       error
}

func (ms *manifests) read(ctx context.Context, name string) (r reading) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if r.Manifest, r.err = ms.archive.Manifest(ctx, name); r.err == nil && r.Exists() {
		r.sizeBytes = ms.archive.Size(ctx, r.Manifest)
	}
	return r
}

func (ms *manifests) keep(name string, r reading, pull uint64) {
	delete(ms.due, name)
	delete(ms.failed, name)
	ms.changed(name)
	m := ms.record(name)
	m.entry, m.epoch, m.writer, m.pull = nil, 0, "", pull
	switch {
	case r.err != nil:
		m.entry = &Entry{Name: name, State: Unreadable}
		if errors.Is(r.err, wal.ErrDamaged) {
			m.entry.State = Damaged
		}
		if ms.failed[name] = time.Now().Add(ms.retry); archive.Unreadable(r.err) {
			ms.failed[name] = time.Now().Add(lastingRetries * ms.retry)
		}
	case r.Revision == "":
		delete(ms.byName, name)
	case r.Exists():
		m.epoch, m.writer = r.Epoch, r.Writer
		m.entry = &Entry{
			Name: name, State: Orphan, SizeBytes: r.sizeBytes, Created: r.Created(), LastWrite: r.Image.LastCommit(),
			Expires: r.Card.Expires, Parent: r.Card.Parent, Migration: r.Card.Migration, Usage: r.Usage, Released: follow.MarkOf(r.Position()),
		}
		if r.Sealed {
			m.entry.State = Sealed
		}
	}
}
