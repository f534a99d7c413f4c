package archive

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// Listed is what a listing says of a manifest. Its time may have only whole seconds.
type Listed struct {
	Name     string
	Size     int64
	Modified time.Time
}

// ListManifests returns a page of all manifests, in byte order, and whether more follow.
// Those of deleted objects are among them: only a read tells one from a damaged manifest.
func (a *Archive) ListManifests(ctx context.Context, after string) (page []Listed, more bool, err error) {
	query := bucket.Query{Prefix: manifestPrefix}
	if after != "" {
		query.After = ManifestKey(after)
	}
	items, more, err := a.bucket.List(ctx, query)
	for _, item := range items {
		page = append(page, Listed{strings.TrimPrefix(item.Key, manifestPrefix), item.Size, item.Modified})
	}
	return page, more && len(page) > 0, err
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
	for item, err := range bucket.All(ctx, a.bucket, query) {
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

// EachName yields, in byte order, the names that begin with prefix: those in use and,
// if asked, all that ever were. It reads no manifest. An error ends the sequence.
func (a *Archive) EachName(ctx context.Context, prefix string, withDeleted bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for item, err := range bucket.All(ctx, a.bucket, bucket.Query{Prefix: ManifestKey(prefix)}) {
			if (err != nil || withDeleted || !deletedSize(item.Size)) && !yield(strings.TrimPrefix(item.Key, manifestPrefix), err) {
				return
			}
		}
	}
}
