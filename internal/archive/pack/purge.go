package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const maxRewriteTries = 8

// Purged names the entries of an object that a purge has made needless: those of the epochs before its own.
type Purged struct {
	Object string
	Epoch  protocol.Epoch
}

// Purge takes an object's bytes out of every pack that was there before the call (P7).
func (s *Store) Purge(ctx context.Context, purged Purged) error {
	_, err := s.purger.rounds.join(ctx, purged)
	return err
}

// purger looks through the packs of all nodes. It remembers only which objects each
// has, so that a run of purges fetches a pack once, and keeps none of its bytes.
type purger struct {
	store  *Store
	rounds rounds[Purged, struct{}]
	// objects has, by key, the sorted hashes of a pack's objects.
	objects memo[map[string][]uint64]
}

func (p *purger) purge(ctx context.Context, all []Purged) (none struct{}, err error) {
	epochs := map[string]protocol.Epoch{}
	for _, purged := range all {
		epochs[purged.Object] = max(epochs[purged.Object], purged.Epoch)
	}
	items, err := p.store.list(ctx, bucket.Query{Prefix: packPrefix})
	known, objects, failures := p.objects.get(), make([][]uint64, len(items)), make([]error, len(items))
	_ = p.store.each(len(items), func(i int) error {
		objects[i] = known[items[i].Key]
		if objects[i] != nil && !slices.ContainsFunc(all, func(purged Purged) bool { return has(objects[i], purged.Object) }) {
			return nil
		}
		var left []entry
		left, failures[i] = p.store.rewrite(ctx, items[i].Key, func(e entry) bool { return e.Head().Epoch < epochs[e.Object] })
		if failures[i] == nil {
			objects[i] = hashObjects(left)
		}
		return ctx.Err()
	})
	known = make(map[string][]uint64, len(items))
	for i, item := range items {
		known[item.Key] = objects[i]
	}
	p.objects.set(p.store.clock, known)
	return none, cmp.Or(err, cmp.Or(failures...), ctx.Err())
}

func hashObjects(entries []entry) (hashes []uint64) {
	for _, e := range entries {
		hashes = append(hashes, xxhash.Sum64String(e.Object))
	}
	slices.Sort(hashes)
	return hashes
}

func has(hashes []uint64, object string) bool {
	_, found := slices.BinarySearch(hashes, xxhash.Sum64String(object))
	return found
}

// rewrite takes some entries out of a pack, and returns the rest. It keeps the key, so that
// no listing can miss the pack, and purges on several nodes take turns.
func (s *Store) rewrite(ctx context.Context, key string, doomed func(entry) bool) (left []entry, err error) {
	for range maxRewriteTries {
		var p *pack
		if p, _, err = s.fetch(ctx, key); p == nil {
			return nil, err
		}
		if left, err = s.strip(ctx, p, doomed); !errors.Is(err, bucket.ErrConflict) {
			break
		}
	}
	return left, err
}

// strip is one try of rewrite, on a pack that is in memory.
func (s *Store) strip(ctx context.Context, p *pack, doomed func(entry) bool) ([]entry, error) {
	if errors.Is(p.problem, wal.ErrDamaged) {
		return nil, fmt.Errorf("%w; nobody can tell what it holds, so delete that key once no object waits for recovery", p.problem)
	}
	if !slices.ContainsFunc(p.entries, doomed) {
		return p.entries, p.problem
	}
	var rest draft
	for _, e := range p.entries {
		if !doomed(e) {
			// From memory, so it cannot fail. A damaged entry stays as it is.
			encoded, _ := p.encoded(e)
			rest.add(e, encoded)
		}
	}
	if len(rest.entries) == 0 {
		return nil, s.bucket.Delete(ctx, p.key)
	}
	_, err := s.bucket.Swap(ctx, p.key, rest.encode(), p.revision)
	return rest.entries, err
}
