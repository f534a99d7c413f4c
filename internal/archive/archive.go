// Package archive is an object's life in the bucket: its manifest, the chunks
// and segments that hold its data, its history and its transition records.
// docs/formats.md describes what is stored.
package archive

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// parallelRequests is how many chunks or segments of one object travel at once.
	parallelRequests = 16
	// maxShippingBytes bounds the WAL that all swaps hold in memory. It counts bytes
	// and not swaps, so that a thousand small ones wait for the bucket together.
	maxShippingBytes = 512 << 20
)

// Archive reads and writes objects in one bucket.
type Archive struct {
	// Packs holds the WAL that manifests lack.
	Packs *pack.Store

	bucket bucket.Bucket
	level  *format.Current
	// newestRead is the level of the newest record read, which this node may not have heard of yet.
	newestRead format.Current
	shipping   *semaphore.Weighted
	changes    changes
	swaps      swapWatchers
}

// New returns the archive in b. It writes no format that is newer than one it has read.
func New(b bucket.Bucket) *Archive { return NewAt(b, format.At(format.First)) }

// NewAt returns the archive in b, which writes the formats of the cluster's level.
func NewAt(b bucket.Bucket, level *format.Current) *Archive {
	return &Archive{Packs: pack.NewStore(b, clock.Real), bucket: b, level: level, shipping: semaphore.NewWeighted(maxShippingBytes)}
}

// ShipWithin lowers the bound on the WAL that swaps hold in memory. Call it before the first.
func (a *Archive) ShipWithin(bytes int64) {
	a.shipping = semaphore.NewWeighted(min(max(bytes, 2*blob.MaxBytes), maxShippingBytes))
}

// Manifest reads an object's manifest. That of an object that has never
// existed is empty, and has no revision.
func (a *Archive) Manifest(ctx context.Context, name string) (*Manifest, error) {
	key := ManifestKey(name)
	data, revision, err := a.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return &Manifest{Name: name}, nil
	}
	if err != nil {
		return nil, &KeyError{Key: key, Err: err}
	}
	m, err := a.decodeManifest(name, data)
	if err != nil {
		return nil, &KeyError{Key: key, Err: err}
	}
	m.Revision = revision
	return m, nil
}

// Newest reads an object's manifest, and what packs hold beyond it (P3).
func (a *Archive) Newest(ctx context.Context, name string) (m *Manifest, tail *pack.Tail, err error) {
	tail, err = a.Packs.Newest(ctx, name, func() (_ protocol.Manifest, err error) {
		if m, err = a.Manifest(ctx, name); err != nil {
			return protocol.Manifest{}, err
		}
		return m.Manifest, nil
	})
	return m, tail, err
}

// swap writes next if the manifest is still at the revision, and gives next its own.
func (a *Archive) swap(ctx context.Context, next *Manifest, expected bucket.Revision) error {
	data, err := a.encodeManifest(next)
	if err != nil {
		return err
	}
	next.Revision, err = a.bucket.Swap(ctx, ManifestKey(next.Name), data, expected)
	if err == nil || errors.Is(err, bucket.ErrOutcomeUnknown) {
		a.swaps.tell(next.Name)
	}
	return err
}
