// Package archive is an object's life in the bucket: its manifest, the chunks
// and segments that hold its data, its history and its transition records.
// docs/formats.md describes what is stored.
package archive

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
)

// parallelRequests is how many chunks or segments of one object travel at once.
const parallelRequests = 4

// Archive reads and writes objects in one bucket.
type Archive struct {
	bucket bucket.Bucket
	level  *format.Current
	// newestRead is the level of the newest record read, which this node may not have heard of yet.
	newestRead format.Current
}

// New returns the archive in b. It writes no format that is newer than one it has read.
func New(b bucket.Bucket) *Archive { return NewAt(b, format.At(format.First)) }

// NewAt returns the archive in b, which writes the formats of the cluster's level.
func NewAt(b bucket.Bucket, level *format.Current) *Archive { return &Archive{bucket: b, level: level} }

// Manifest reads an object's manifest. That of an object that has never
// existed is empty, and has no revision.
func (a *Archive) Manifest(ctx context.Context, name string) (*Manifest, error) {
	key := ManifestKey(name)
	data, revision, err := a.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return &Manifest{Name: name}, nil
	}
	if err != nil {
		return nil, &KeyError{key, err}
	}
	m, err := a.decodeManifest(name, data)
	if err != nil {
		return nil, &KeyError{key, err}
	}
	m.Revision = revision
	return m, nil
}

// swap writes next if the manifest is still at the revision, and gives next its own.
func (a *Archive) swap(ctx context.Context, next *Manifest, expected bucket.Revision) error {
	data, err := a.encodeManifest(next)
	if err != nil {
		return err
	}
	next.Revision, err = a.bucket.Swap(ctx, ManifestKey(next.Name), data, expected)
	return err
}

// Names returns a page of the objects that exist, in byte order, and whether
// more follow. It reads no manifest. A limit of zero is bucket.DefaultLimit.
func (a *Archive) Names(ctx context.Context, prefix, after string, limit int) (names []string, more bool, err error) {
	limit = cmp.Or(max(limit, 0), bucket.DefaultLimit)
	// One more than is wanted tells whether the page is the last.
	query := bucket.Query{Prefix: ManifestKey(prefix), Limit: limit + 1}
	if after != "" {
		query.After = ManifestKey(after)
	}
	for item, err := range a.list(ctx, query) {
		switch {
		case err != nil:
			return nil, false, err
		case deletedSize(item.Size):
		case len(names) == limit:
			return names, true, nil
		default:
			names = append(names, strings.TrimPrefix(item.Key, manifestPrefix))
		}
	}
	return names, false, nil
}

// list yields all that a query selects. Pages after the first are full-sized.
func (a *Archive) list(ctx context.Context, query bucket.Query) iter.Seq2[bucket.Item, error] {
	return func(yield func(bucket.Item, error) bool) {
		for {
			items, more, err := a.bucket.List(ctx, query)
			if err != nil {
				yield(bucket.Item{}, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if !more || len(items) == 0 {
				return
			}
			query.After, query.Limit = items[len(items)-1].Key, bucket.DefaultLimit
		}
	}
}
