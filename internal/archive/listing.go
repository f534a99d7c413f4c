package archive

import (
	"context"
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
