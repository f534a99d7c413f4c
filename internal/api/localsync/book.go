package localsync

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/mirror"
)

// recordTime bounds the tries at one write. A cursor waits meanwhile.
const recordTime = 10 * time.Second

// book is a node's way to one object's numbering. A state is in the bucket before any
// client is sent it, or two nodes could give one place two meanings.
type book struct {
	service *Service
	object  string
	// writing is held by the one that records all that are waiting.
	writing sync.Mutex

	mu      sync.Mutex
	known   edition
	waiting []*entry
}

// edition is a numbering that the bucket has had. It never changes.
type edition struct {
	*numbering
	revision bucket.Revision
}

// entry is a state that waits for its place.
type entry struct {
	state mirror.Digest
	place place
	err   error
}

// stored is a numbering in the bucket.
type stored struct {
	numbering
	Digest []byte `json:"digest"`
}

func (s *Service) book(object string) *book {
	b, found := s.books.get(object)
	if !found {
		b = &book{service: s, object: object}
		s.books.put(object, b, 0)
	}
	return b
}

// recall is nil if the node has not read the numbering. It may be out of date.
func (b *book) recall() edition {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.known
}

func (b *book) keep(e edition) edition {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.known = e
	b.service.books.put(b.object, b, 12*len(e.Changed))
	return e
}

func (b *book) load(ctx context.Context) (edition, error) {
	var s stored
	revision, err := b.service.Archive.Numbering(ctx, b.object, &s)
	switch {
	case errors.Is(err, bucket.ErrNotFound):
		return b.keep(edition{numbering: new(numbering)}), nil
	case err == nil:
		if s.digest, err = mirror.ParseDigest(s.Digest); err == nil && len(s.Changed) == len(s.digest.Hashes) {
			return b.keep(edition{new(s.numbering), revision}), nil
		}
		err = cmp.Or(err, errors.New("its lists differ in length"))
	case !archive.Unreadable(err):
		return edition{}, b.unavailable(err)
	}
	return edition{}, call.Fail(call.CodeDamaged, "the numbers of the frames of %s cannot be read: %v", b.object, err)
}

func (b *book) unavailable(err error) error {
	return call.Fail(call.CodeUnavailable, "syncUrl needs the bucket, which has the numbers of the frames of %s: %v", b.object, err)
}

// record returns the place of a state, given a numbering that was known before the state was read.
func (b *book) record(ctx context.Context, before *numbering, state mirror.Digest) (place, error) {
	if state.Equal(before.digest) {
		return before.place, nil
	}
	e := &entry{state: state}
	b.mu.Lock()
	b.waiting = append(b.waiting, e)
	b.mu.Unlock()

	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	entries := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	// Others wait for this write too.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTime)
	defer cancel()
	if err := b.write(ctx, entries); err != nil {
		for _, e := range entries {
			e.err = err
		}
	}
	return e.place, e.err
}

// write numbers states in any order: each client is sent the state that was read for it.
func (b *book) write(ctx context.Context, entries []*entry) (err error) {
	if len(entries) == 0 {
		return nil
	}
	recalled := b.recall()
	for from := recalled; err == nil; from, err = b.load(ctx) {
		next := from.numbering
		for _, e := range entries {
			next = next.after(e.state)
			e.place = next.place
		}
		if next == recalled.numbering {
			continue // A slow load may have put back an edition that a client is already past.
		} else if next == from.numbering {
			return nil
		}
		revision, err := b.service.Archive.SwapNumbering(ctx, b.object, stored{*next, next.digest.Bytes()}, from.revision)
		if err == nil {
			b.keep(edition{next, revision})
			return nil
		} else if !errors.Is(err, bucket.ErrConflict) {
			return b.unavailable(err)
		}
	}
	return err
}
