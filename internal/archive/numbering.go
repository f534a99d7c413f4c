package archive

import (
	"context"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// An object that libSQL's clients sync has a record of how its frames are numbered. Package localsync has its content.
func numberingKey(name string) string { return "sync/" + name }

// Numbering reads an object's record, or fails with bucket.ErrNotFound.
func (a *Archive) Numbering(ctx context.Context, name string, record any) (bucket.Revision, error) {
	data, revision, err := a.bucket.Get(bucket.For(ctx, bucket.Syncing), numberingKey(name))
	if err == nil {
		err = a.decodeRecord(data, record)
	}
	if err != nil {
		return revision, &KeyError{Key: numberingKey(name), Err: err}
	}
	return revision, nil
}

// SwapNumbering writes it, if it is at a revision.
func (a *Archive) SwapNumbering(ctx context.Context, name string, record any, expected bucket.Revision) (bucket.Revision, error) {
	data, err := a.encodeRecord(record)
	if err != nil {
		return expected, err
	}
	return a.bucket.Swap(bucket.For(ctx, bucket.Syncing), numberingKey(name), data, expected)
}

// PurgeNumbering deletes it, since it has hashes of the object's pages.
func (a *Archive) PurgeNumbering(ctx context.Context, name string) error {
	return a.bucket.Delete(ctx, numberingKey(name))
}
