// Package archive is an object's life in the bucket: its manifest, the chunks
// and segments that hold its data, its history and its transition records.
// docs/formats.md describes what is stored.
package archive

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/coveydb/covey/internal/bucket"
)

// parallelRequests is how many chunks or segments of one object travel at once.
const parallelRequests = 4

// Archive reads and writes objects in one bucket.
type Archive struct{ bucket bucket.Bucket }

// New returns the archive in b.
func New(b bucket.Bucket) *Archive { return &Archive{b} }

// Manifest reads an object's manifest. That of an object that has never
// existed is empty, and has no revision.
func (a *Archive) Manifest(ctx context.Context, name string) (*Manifest, error) {
	key := manifestKey(name)
	data, revision, err := a.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return &Manifest{Name: name}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	m, err := decodeManifest(name, data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	m.Revision = revision
	return m, nil
}

// swap writes next if the manifest is still at the revision, and gives next its own.
func (a *Archive) swap(ctx context.Context, next *Manifest, expected bucket.Revision) error {
	data, err := encodeRecord(next)
	if err != nil {
		return err
	}
	next.Revision, err = a.bucket.Swap(ctx, manifestKey(next.Name), data, expected)
	return err
}

// Names returns a page of the names that have a manifest, deleted objects among them.
func (a *Archive) Names(ctx context.Context, prefix, after string, limit int) (names []string, more bool, err error) {
	query := bucket.Query{Prefix: manifestKey(prefix), Limit: limit}
	if after != "" {
		query.After = manifestKey(after)
	}
	items, more, err := a.bucket.List(ctx, query)
	for _, item := range items {
		names = append(names, strings.TrimPrefix(item.Key, manifestPrefix))
	}
	return names, more, err
}
