package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

const probeDir = "probes/"

// ErrUnconditional says that a store wrote where a condition should have stopped it.
var ErrUnconditional = errors.New("the bucket ignores conditional writes, so two nodes could own one object")

// Probe tests, on a key of its own, everything that a node needs of a bucket
// (B4). It also teaches an S3 the form of If-Match that its store takes, so it
// comes before any other Swap.
func Probe(ctx context.Context, b Bucket) error {
	p := probe{b, probeDir + rand.Text()}
	for _, step := range []func(context.Context) error{p.write, p.list, p.delete} {
		if err := step(ctx); err != nil {
			_ = b.Delete(ctx, p.key)
			return err
		}
	}
	return nil
}

// TryWrite makes one conditional write, and takes it back.
func TryWrite(ctx context.Context, b Bucket) error {
	key := probeDir + rand.Text()
	_, err := b.Swap(ctx, key, []byte("first"), "")
	if err == nil || errors.Is(err, ErrOutcomeUnknown) {
		_ = b.Delete(ctx, key)
	}
	return err
}

type probe struct {
	bucket Bucket
	key    string
}

func (p probe) write(ctx context.Context) error {
	first, err := p.swap(ctx, "first", "")
	if err != nil {
		return fmt.Errorf("create a key in the bucket: %w", err)
	}
	if err := p.wantConflict(ctx, "", "If-None-Match"); err != nil {
		return err
	}
	second, err := p.replace(ctx, "second", first)
	if err != nil {
		return fmt.Errorf("replace a key in the bucket: %w", err)
	}
	if err := p.wantConflict(ctx, first, "If-Match"); err != nil {
		return err
	}
	data, revision, err := p.get(ctx)
	if err != nil {
		return fmt.Errorf("read a key of the bucket: %w", err)
	}
	if !bytes.Equal(data, []byte("second")) || revision != second {
		return fmt.Errorf("the bucket does not read back its last write: got %.20q at revision %s, not \"second\" at %s", data, revision, second)
	}
	return nil
}

// swap needs no care for B3: the key has no other writer, and nothing depends on it.
func (p probe) swap(ctx context.Context, content string, expected Revision) (Revision, error) {
	revision, _, err := swapAndReadBack(ctx, p.bucket, p.key, []byte(content), expected)
	return revision, err
}

// replace falls back on an ETag with no quotes, which is all that some versions of Ceph match.
func (p probe) replace(ctx context.Context, content string, current Revision) (Revision, error) {
	revision, err := p.swap(ctx, content, current)
	store, isS3 := p.bucket.(*S3)
	if !isS3 || !errors.Is(err, ErrConflict) {
		return revision, err
	}
	store.bareETags.Store(true)
	if revision, err = p.swap(ctx, content, current); errors.Is(err, ErrConflict) {
		return "", errors.New("the store refuses If-Match with the key's own ETag, with quotes and without")
	}
	return revision, err
}

func (p probe) wantConflict(ctx context.Context, stale Revision, condition string) error {
	switch _, err := p.swap(ctx, "stale", stale); {
	case err == nil:
		return fmt.Errorf("%w (%s had no effect)", ErrUnconditional, condition)
	case !errors.Is(err, ErrConflict):
		return fmt.Errorf("test the bucket's %s: %w", condition, err)
	}
	return nil
}

func (p probe) get(ctx context.Context) (data []byte, revision Revision, err error) {
	err = persist(ctx, func() (err error) {
		data, revision, err = p.bucket.Get(ctx, p.key)
		return err
	})
	return data, revision, err
}

// list asks as a page of objects does: from a given key on, under a prefix that is no directory.
func (p probe) list(ctx context.Context) error {
	var items []Item
	stem := p.key[:len(p.key)-1]
	err := persist(ctx, func() (err error) {
		items, _, err = p.bucket.List(ctx, Query{Prefix: stem, After: stem})
		return err
	})
	if err != nil {
		return fmt.Errorf("list the bucket%s: %w", permissionHint(err, "s3:ListBucket"), err)
	}
	if len(items) != 1 || items[0].Key != p.key {
		return fmt.Errorf("the bucket does not list its last write: %s is not the one key under its prefix, so objects would go unseen", p.key)
	}
	return nil
}

func (p probe) delete(ctx context.Context) error {
	if err := persist(ctx, func() error { return p.bucket.Delete(ctx, p.key) }); err != nil {
		return fmt.Errorf("delete a key from the bucket%s: %w", permissionHint(err, "s3:DeleteObject"), err)
	}
	switch _, _, err := p.get(ctx); {
	case err == nil:
		return fmt.Errorf("the bucket still has %s after deleting it, so nothing could be purged or collected", p.key)
	case !errors.Is(err, ErrNotFound):
		// Without that permission on the whole bucket, AWS hides whether a key is absent.
		return fmt.Errorf("read an absent key of the bucket%s: %w", permissionHint(err, "s3:ListBucket"), err)
	}
	return nil
}

func permissionHint(err error, permission string) string {
	if errorCode(err) == "AccessDenied" {
		return " (it needs " + permission + ")"
	}
	return ""
}
