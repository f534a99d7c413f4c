package bucket

import "context"

// The operations that Counted reports.
const (
	OpGet    = "get"
	OpPut    = "put"
	OpSwap   = "swap"
	OpDelete = "delete"
	OpList   = "list"
)

// Counted returns b with each finished operation reported to observe: once for
// each key of a Delete, and with the prefix as the key of a List.
func Counted(b Bucket, observe func(ctx context.Context, op, key string, bytes int, err error)) Bucket {
	return counted{b, observe}
}

type counted struct {
	inner   Bucket
	observe func(ctx context.Context, op, key string, bytes int, err error)
}

func (c counted) Get(ctx context.Context, key string) ([]byte, Revision, error) {
	data, revision, err := c.inner.Get(ctx, key)
	c.observe(ctx, OpGet, key, len(data), err)
	return data, revision, err
}

func (c counted) Put(ctx context.Context, key string, data []byte) error {
	err := c.inner.Put(ctx, key, data)
	c.observe(ctx, OpPut, key, len(data), err)
	return err
}

func (c counted) Swap(ctx context.Context, key string, data []byte, expected Revision) (Revision, error) {
	revision, err := c.inner.Swap(ctx, key, data, expected)
	c.observe(ctx, OpSwap, key, len(data), err)
	return revision, err
}

func (c counted) Delete(ctx context.Context, keys ...string) error {
	err := c.inner.Delete(ctx, keys...)
	for _, key := range keys {
		c.observe(ctx, OpDelete, key, 0, err)
	}
	return err
}

func (c counted) List(ctx context.Context, q Query) ([]Item, bool, error) {
	items, more, err := c.inner.List(ctx, q)
	c.observe(ctx, OpList, q.Prefix, 0, err)
	return items, more, err
}
