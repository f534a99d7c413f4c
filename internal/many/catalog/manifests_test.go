package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
)

// listing is a bucket that can only be listed.
type listing struct {
	bucket.Bucket
	items []bucket.Item
}

func (l *listing) List(context.Context, bucket.Query) ([]bucket.Item, bool, error) {
	return l.items, false, nil
}

func TestListingRereadsOnlyWhatMayHaveChanged(t *testing.T) {
	item := func(name string, size, second int64) bucket.Item {
		return bucket.Item{Key: archive.ManifestKey(name), Size: size, Modified: time.Unix(second, 0)}
	}
	b := &listing{items: []bucket.Item{item("a", 1, 10), item("b", 1, 10), item("c", 1, 10), item("new", 1, 99), item("not/one", 1, 10)}}
	ms := newManifests(archive.New(b), time.Second, nil)
	want := func(due string) {
		t.Helper()
		clear(ms.due)
		err := ms.list(t.Context())
		if got := strings.Join(slices.Sorted(maps.Keys(ms.due)), " "); err != nil || got != due {
			t.Fatalf("%q are due, %v; want %q", got, err, due)
		}
	}
	want("a b c new")
	// It may have been swapped again within its second.
	want("new")
	ms.byName["new"].listedAt = time.Now().Add(-stampGrain)
	want("new")
	want("")
	b.items = []bucket.Item{item("a", 3, 10), item("b", 1, 11), item("new", 1, 99)}
	want("a b c")
}
