package archive

import (
	"context"
	"iter"
	"strings"

	"github.com/coveydb/covey/internal/archive/bucket"
)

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
