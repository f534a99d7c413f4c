package pack

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

// ManifestReader reads an object's manifest.
type ManifestReader func(ctx context.Context, object string) (protocol.Manifest, error)

// Collect deletes the packs from before a time whose entries are all covered (P6), and
// returns them. A pack that cannot be judged stays, and does not stop the others.
func (s *Store) Collect(ctx context.Context, before time.Time, read ManifestReader) (deleted []bucket.Item, err error) {
	items, err := s.list(ctx, bucket.Query{Prefix: packPrefix})
	items = slices.DeleteFunc(items, func(item bucket.Item) bool { return !item.Modified.Before(before) })
	manifests := &manifestCache{read: read, known: map[string]protocol.Manifest{}}
	gone, failures := make([]bool, len(items)), make([]error, len(items))
	_ = s.each(len(items), func(i int) error {
		gone[i], failures[i] = s.collect(ctx, items[i].Key, manifests)
		return ctx.Err()
	})
	for i, item := range items {
		if gone[i] {
			deleted = append(deleted, item)
		}
		if err == nil {
			err = failures[i]
		}
	}
	return deleted, err
}

func (s *Store) collect(ctx context.Context, key string, manifests *manifestCache) (deleted bool, err error) {
	p, _, err := s.fetch(ctx, key)
	if p == nil {
		return false, err
	}
	covered, superseded := 0, map[string]bool{}
	for _, e := range p.entries {
		m, err := manifests.get(ctx, e.Object)
		if err != nil {
			return false, err
		}
		if m.Covers(e.PackEntry) {
			covered++
		}
		superseded[e.Object] = e.Head().Epoch < m.Epoch
	}
	// A pack that stays may have landed too late for a purge, so it loses the entries of older epochs.
	left, err := s.strip(ctx, p, func(e entry) bool { return covered == len(p.entries) || superseded[e.Object] })
	if errors.Is(err, bucket.ErrConflict) {
		return false, nil
	}
	return err == nil && len(left) == 0, err
}

// manifestCache may be of any age, since what a manifest covers stays covered.
type manifestCache struct {
	read  ManifestReader
	mu    sync.Mutex
	known map[string]protocol.Manifest
}

func (c *manifestCache) get(ctx context.Context, object string) (protocol.Manifest, error) {
	c.mu.Lock()
	m, known := c.known[object]
	c.mu.Unlock()
	if known {
		return m, nil
	}
	m, err := c.read(ctx, object)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.known[object] = m
	}
	return m, err
}
