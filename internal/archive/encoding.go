package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

// ErrNewerFormat marks data that a later release wrote.
var ErrNewerFormat = blob.ErrNewerFormat

// Unreadable reports whether the fault is in the data, and not in reaching it, so that no retry helps.
func Unreadable(err error) bool {
	return errors.Is(err, wal.ErrDamaged) || errors.Is(err, ErrNewerFormat)
}

// writeLevel is never below that of a record that was read, which must not be written back as an older one (U4).
func (a *Archive) writeLevel() format.Level { return max(a.level.Level(), a.newestRead.Level()) }

func (a *Archive) encodeRecord(record any) ([]byte, error) {
	return blob.EncodeRecord(a.writeLevel(), record)
}

func (a *Archive) decodeRecord(data []byte, record any) error {
	level, err := blob.DecodeRecord(data, record)
	a.newestRead.Raise(level)
	return err
}

// decodeBlob returns the bytes of a chunk or a segment.
func decodeBlob(data []byte, want wal.Hash) ([]byte, error) {
	raw, err := blob.Decode(data)
	if err != nil {
		return nil, err
	}
	if sha256.Sum256(raw) != want {
		return nil, fmt.Errorf("%w: the hash does not match", wal.ErrDamaged)
	}
	return raw, nil
}

// get reads a key that a record names, so that its absence is damage.
func (a *Archive) get(ctx context.Context, key string) ([]byte, error) {
	data, _, err := a.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, &KeyError{Key: key, Err: fmt.Errorf("%w: %w", wal.ErrDamaged, bucket.ErrNotFound)}
	}
	if err != nil {
		return nil, &KeyError{Key: key, Err: err}
	}
	return data, nil
}

func (a *Archive) getBlob(ctx context.Context, key string, want wal.Hash) ([]byte, error) {
	data, err := a.get(ctx, key)
	if err != nil {
		return nil, err
	}
	raw, err := decodeBlob(data, want)
	if err != nil {
		return nil, &KeyError{Key: key, Err: err}
	}
	return raw, nil
}

// Link names a record, and pins its content.
type Link struct {
	Key  string `json:"key"`
	Hash []byte `json:"sha256"`
}

func (a *Archive) putRecord(ctx context.Context, key string, record any) (Link, error) {
	data, err := a.encodeRecord(record)
	if err != nil {
		return Link{}, err
	}
	return linkTo(key, data), a.bucket.Put(ctx, key, data)
}

func linkTo(key string, data []byte) Link {
	hash := sha256.Sum256(data)
	return Link{key, hash[:]}
}

func (a *Archive) getRecord(ctx context.Context, link Link, record any) error {
	data, err := a.get(ctx, link.Key)
	if err != nil {
		return err
	}
	return a.decodeLinked(data, link, record)
}

func (a *Archive) decodeLinked(data []byte, link Link, record any) error {
	if hash := sha256.Sum256(data); string(hash[:]) != string(link.Hash) {
		return &KeyError{Key: link.Key, Err: fmt.Errorf("%w: it is not the record that was written", wal.ErrDamaged)}
	}
	if err := a.decodeRecord(data, record); err != nil {
		return &KeyError{Key: link.Key, Err: err}
	}
	return nil
}
