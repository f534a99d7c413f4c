package pack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

const parallelRequests = 16

// Store is the packs in one bucket. It is safe for concurrent use.
type Store struct {
	// Keep holds a fetched pack. It may be changed before the first use.
	Keep func(data []byte) (io.ReaderAt, error)

	bucket bucket.Bucket
	clock  clock.Clock
	purger purger

	mu      sync.Mutex
	shelves map[protocol.NodeID]*shelf
}

// NewStore returns the packs in b, and keeps those that it fetches in memory.
func NewStore(b bucket.Bucket, c clock.Clock) *Store {
	s := &Store{bucket: b, clock: c, shelves: map[protocol.NodeID]*shelf{}}
	s.Keep = func(data []byte) (io.ReaderAt, error) { return bytes.NewReader(data), nil }
	s.purger.store, s.purger.rounds.clock, s.purger.rounds.work = s, c, s.purger.purge
	return s
}

// KeepIn returns a Store.Keep that uses files in dir, since a busy node's packs run
// to gigabytes. The files have no name, and go when they are closed.
func KeepIn(dir string) func([]byte) (io.ReaderAt, error) {
	return func(data []byte) (io.ReaderAt, error) {
		file, err := os.CreateTemp(dir, ".covey-pack-*")
		if err != nil {
			return nil, err
		}
		_, err = file.Write(data)
		if err = errors.Join(err, os.Remove(file.Name())); err != nil {
			file.Close()
			return nil, err
		}
		return file, nil
	}
}

func (s *Store) shelf(node protocol.NodeID) *shelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	sh := s.shelves[node]
	if sh == nil {
		sh = &shelf{purged: map[string]protocol.Epoch{}}
		sh.fetched.expired = func() { sh.use()() }
		sh.listings.clock, sh.notices.clock = s.clock, s.clock
		sh.listings.work = func(ctx context.Context, _ []struct{}) ([]*pack, error) { return s.restock(ctx, sh, node) }
		sh.notices.work = func(ctx context.Context, nonces []uint64) (struct{}, error) {
			return struct{}{}, s.rewriteNotice(ctx, node, nonces[0])
		}
		s.shelves[node] = sh
	}
	return sh
}

// packsOf returns, in order, every pack of a node that was there from before the call until after it.
// The caller must be using the shelf.
func (s *Store) packsOf(ctx context.Context, node protocol.NodeID) ([]*pack, error) {
	return s.shelf(node).listings.join(ctx, struct{}{})
}

// restock lists a node's packs, and fetches those that the shelf lacks.
func (s *Store) restock(ctx context.Context, sh *shelf, node protocol.NodeID) ([]*pack, error) {
	defer sh.use()()
	items, err := s.list(ctx, bucket.Query{Prefix: nodeDir(node)})
	if err != nil {
		return nil, err
	}
	known := map[string]*pack{}
	for _, p := range sh.fetched.get() {
		known[p.key] = p
	}
	packs := make([]*pack, len(items))
	err = s.each(len(items), func(i int) (err error) {
		// A pack is rewritten only to shorten it. Damage may have been mended.
		if p := known[items[i].Key]; p != nil && p.size == items[i].Size && p.problem == nil && !p.damaged.Load() {
			packs[i] = p
			return nil
		}
		if packs[i], err = s.fetchAndKeep(ctx, items[i].Key); packs[i] != nil {
			sh.keep(packs[i])
		}
		return err
	})
	packs = slices.DeleteFunc(packs, func(p *pack) bool { return p == nil })
	// Also after a failure, so that the next try has less to fetch.
	sh.fetched.set(s.clock, packs)
	return packs, err
}

func (s *Store) fetchAndKeep(ctx context.Context, key string) (*pack, error) {
	p, data, err := s.fetch(ctx, key)
	if p == nil {
		return nil, err
	}
	if p.data, err = s.Keep(data); err != nil {
		return nil, err
	}
	return p, nil
}

// fetch returns nil and no error for a pack that has gone: manifests then cover it (P6).
func (s *Store) fetch(ctx context.Context, key string) (*pack, []byte, error) {
	data, revision, err := s.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, &bucket.KeyError{Key: key, Err: err}
	}
	return parse(key, revision, data), data, nil
}

func (s *Store) list(ctx context.Context, query bucket.Query) (items []bucket.Item, err error) {
	for item, err := range bucket.All(ctx, s.bucket, query) {
		if err != nil {
			return nil, &bucket.KeyError{Key: query.Prefix, Err: err}
		}
		items = append(items, item)
	}
	return items, nil
}

// each calls do for each number below n, several at once, and starts no more after an error.
func (s *Store) each(n int, do func(i int) error) error {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	var first atomic.Pointer[error]
	clock.Each(s.clock, parallelRequests, numbers, func(i int) {
		if first.Load() != nil {
			return
		}
		if err := do(i); err != nil {
			first.CompareAndSwap(nil, &err)
		}
	})
	return *cmp.Or(first.Load(), new(error))
}
