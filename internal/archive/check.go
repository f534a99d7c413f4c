package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Traces returns every name under a prefix that has a manifest, even a deleted
// object's, or any data.
func (a *Archive) Traces(ctx context.Context, prefix string) ([]string, error) {
	names := map[string]bool{}
	for _, dir := range []string{manifestPrefix, dataPrefix} {
		for item, err := range bucket.All(ctx, a.bucket, bucket.Query{Prefix: dir + prefix, Shallow: true}) {
			if err != nil {
				return nil, err
			}
			names[strings.TrimSuffix(strings.TrimPrefix(item.Key, dir), "/")] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// CheckUnborn verifies that a name with no manifest has never had an owner.
func (a *Archive) CheckUnborn(ctx context.Context, name string) error {
	for item, err := range bucket.All(ctx, a.bucket, bucket.Query{Prefix: dataDir(name)}) {
		if err != nil {
			return err
		}
		if k, ok := parseDataKey(item.Key); ok && k.Epoch != 0 {
			return &KeyError{Key: ManifestKey(name), Err: fmt.Errorf("%w: it is missing, but the object has data", wal.ErrDamaged)}
		}
	}
	return nil
}

// CheckImage reads the chunks and segments of m's own image, and returns an error for each bad one.
func (a *Archive) CheckImage(ctx context.Context, m *Manifest) []error {
	return a.checkBlobs(ctx, m.Name, m.Image, nil)
}

// CheckHistory reads m's history down to the floor, but for what m's own image
// names. It returns the number of records, and an error for each bad key.
func (a *Archive) CheckHistory(ctx context.Context, m *Manifest, floor protocol.Generation) (records int, problems []error) {
	for newer := m.Record(); len(newer.Earlier) > 0 && newer.Earlier[0].Generation >= floor; records++ {
		link := newer.Earlier[0]
		record, err := a.ReadHistory(ctx, link)
		if err != nil {
			return records, append(problems, err)
		}
		if !continues(record, link, newer) {
			problems = append(problems, &KeyError{Key: link.Key, Err: fmt.Errorf("%w: the image after it does not continue it", wal.ErrDamaged)})
		}
		problems = append(problems, a.checkBlobs(ctx, m.Name, record.Image, newer.Image.Chunks)...)
		newer = record
	}
	return records, problems
}

func continues(older HistoryRecord, link HistoryLink, newer HistoryRecord) bool {
	start := newer.Lineage.Starts[0]
	if link.Operation == 0 && start.From != older.Lineage.Head() {
		return false
	}
	return link.Generation == older.Generation() && older.Generation() < newer.Generation() &&
		older.Lineage.Length == start.At.Length &&
		!link.Until.Before(older.Image.LastCommit()) && !link.Until.After(newer.Image.Since)
}

func (a *Archive) checkBlobs(ctx context.Context, name string, image Image, checked Chunks) []error {
	seen := make(map[Chunk]bool, len(checked))
	for _, c := range checked {
		seen[c] = true
	}
	src := &source{archive: a, name: name, image: image}
	problems := make([]error, len(image.Chunks)+len(image.Segments))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, c := range image.Chunks {
		if !seen[c] {
			seen[c] = true
			group.Go(func() error {
				_, problems[i] = src.ReadChunk(ctx, i)
				return nil
			})
		}
	}
	for i, segment := range image.Segments {
		group.Go(func() error {
			_, problems[len(image.Chunks)+i] = src.readSegment(ctx, segment)
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}
