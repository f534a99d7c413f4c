package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

// ErrUnconditional says that a store wrote where a condition should have stopped it.
var ErrUnconditional = errors.New("the bucket ignores conditional writes, so two nodes could own one object")

// Probe tests a bucket's conditional writes on a key of its own (B4).
func Probe(ctx context.Context, b Bucket) error {
	key := "probes/" + rand.Text()
	defer func() { _ = b.Delete(ctx, key) }()

	first, err := b.Swap(ctx, key, []byte("first"), "")
	if err != nil {
		return fmt.Errorf("create a key in the bucket: %w", err)
	}
	if err := wantConflict(ctx, b, key, "", "If-None-Match"); err != nil {
		return err
	}
	second, err := b.Swap(ctx, key, []byte("second"), first)
	if err != nil {
		return fmt.Errorf("replace a key in the bucket: %w", err)
	}
	if err := wantConflict(ctx, b, key, first, "If-Match"); err != nil {
		return err
	}
	data, revision, err := b.Get(ctx, key)
	if err != nil {
		return fmt.Errorf("read a key of the bucket: %w", err)
	}
	if !bytes.Equal(data, []byte("second")) || revision != second {
		return fmt.Errorf("the bucket does not read back its last write: got %.20q at revision %s, not \"second\" at %s", data, revision, second)
	}
	return nil
}

func wantConflict(ctx context.Context, b Bucket, key string, stale Revision, condition string) error {
	switch _, err := b.Swap(ctx, key, []byte("stale"), stale); {
	case err == nil:
		return fmt.Errorf("%w (%s had no effect)", ErrUnconditional, condition)
	case !errors.Is(err, ErrConflict):
		return fmt.Errorf("test the bucket's %s: %w", condition, err)
	}
	return nil
}
