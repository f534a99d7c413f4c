package sim

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// key is one of the bucket's keys that package pack reads and writes, as real bytes.
type key struct {
	bucket.Item
	data     []byte
	revision bucket.Revision
}

// keys is in order.
type keys []key

func (ks keys) find(name string) (int, bool) {
	return slices.BinarySearchFunc(ks, name, func(k key, name string) int { return strings.Compare(k.Key, name) })
}

func (w *world) wallTime() time.Time { return time.Unix(0, int64(w.now)) }

func (w *world) setKey(name string, data []byte) bucket.Revision {
	w.logf("bucket  %s is written", name)
	k := key{bucket.Item{Key: name, Size: int64(len(data)), Modified: w.wallTime()}, data, bucket.Revision(strconv.Itoa(w.nextSerial()))}
	if i, found := w.keys.find(name); found {
		w.keys[i] = k
	} else {
		w.keys = slices.Insert(w.keys, i, k)
	}
	return k.revision
}

// keyClient is one process's bucket.Bucket.
type keyClient struct{ bucketClient }

// read is a request that changes nothing.
func (c keyClient) read(ctx context.Context, serve func() error) error {
	return c.request(ctx, func() error {
		if c.w.chance(c.w.weather.failure / 4) {
			return errBucket
		}
		return serve()
	})
}

// change is a request that may take effect although it fails, even later.
func (c keyClient) change(ctx context.Context, serve func() error) error {
	w := c.w
	return c.request(ctx, func() error {
		switch fails := w.chance(w.weather.failure); {
		case !fails:
			return serve()
		case w.chance(0.25):
			w.after(w.aWhile(), func() { _ = serve() })
		case w.chance(0.3):
			_ = serve()
		}
		return errBucket
	})
}

func (c keyClient) Get(ctx context.Context, name string) ([]byte, bucket.Revision, error) {
	var k key
	err := c.read(ctx, func() error {
		i, found := c.w.keys.find(name)
		if !found {
			return bucket.ErrNotFound
		}
		k = c.w.keys[i]
		return nil
	})
	return k.data, k.revision, err
}

func (c keyClient) Put(ctx context.Context, name string, data []byte) error {
	err := c.change(ctx, func() error {
		c.w.setKey(name, data)
		c.w.packLanded(name, data)
		if c.w.chance(c.w.weather.ambush / 2) {
			c.w.strike(oneOf(c.w, c.w.nodes...).process, oneOf(c.w, c.w.databases...), oneOf(c.w, export, export, evictCopies))
		}
		return nil
	})
	c.reachIf(err != nil, packFailed)
	return err
}

func (c keyClient) Swap(ctx context.Context, name string, data []byte, expected bucket.Revision) (revision bucket.Revision, err error) {
	err = c.change(ctx, func() error {
		if i, found := c.w.keys.find(name); found != (expected != "") || found && c.w.keys[i].revision != expected {
			return bucket.ErrConflict
		}
		revision = c.w.setKey(name, data)
		return nil
	})
	return revision, err
}

func (c keyClient) Delete(ctx context.Context, names ...string) error {
	names = slices.Clone(names)
	return c.change(ctx, func() error {
		for _, name := range names {
			if i, found := c.w.keys.find(name); found {
				c.w.logf("bucket  %s is deleted", name)
				c.w.keys = slices.Delete(c.w.keys, i, i+1)
				c.w.packDeleted(name)
			}
		}
		return nil
	})
}

func (c keyClient) List(ctx context.Context, q bucket.Query) ([]bucket.Item, bool, error) {
	var items []bucket.Item
	err := c.read(ctx, func() error {
		for _, k := range c.w.keys {
			if strings.HasPrefix(k.Key, q.Prefix) {
				items = append(items, k.Item)
			}
		}
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	return items, false, nil
}
