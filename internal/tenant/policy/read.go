package policy

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	bucketTimeout = 20 * time.Second
	parallelReads = 16
	// A listing's times may have whole seconds, so two writes can look alike. One that
	// has stood for stampSettles is very likely the last of them, and after stampAge, which
	// is more than a request lasts and clocks differ, surely.
	stampSettles = 2 * time.Second
	stampAge     = time.Hour
)

// listing is how a key last looked in a listing, and since when.
type listing struct {
	item  bucket.Item
	since time.Time
}

// listShards returns each shard's entry in the bucket, or a zero one.
func listShards(ctx context.Context, b bucket.Bucket) (items [shardCount]bucket.Item, err error) {
	found := map[string]bucket.Item{}
	for item, err := range bucket.All(ctx, b, bucket.Query{Prefix: keyPrefix}) {
		if err != nil {
			return items, err
		}
		found[item.Key] = item
	}
	for i := range items {
		items[i] = found[shardKey(i)]
	}
	return items, nil
}

// readAll lists the shards, and reads those that may have changed: if not thorough, those that are likely to.
func (s *Store) readAll(ctx context.Context, thorough bool) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	items, err := listShards(ctx, s.options.Bucket)
	if err != nil {
		return err
	}
	listed := time.Now()
	return s.readEach(ctx, everyShard(), func(i int) bool {
		slot, item := &s.slots[i], items[i]
		switch last := slot.listing; {
		case item.Key == "":
			return s.shards[i].Load().Serial > 0 || slot.unread.Load()
		case item.Size != last.item.Size || !item.Modified.Equal(last.item.Modified):
			slot.listing = listing{item, listed}
			return true
		default:
			settled := slot.readAt.Sub(item.Modified) > stampAge || !thorough && slot.readAt.Sub(last.since) > stampSettles
			return !settled || slot.unread.Load()
		}
	})
}

func everyShard() []int {
	all := make([]int, shardCount)
	for i := range all {
		all[i] = i
	}
	return all
}

// readEach reads those of some shards that are still wanted when their turn comes. One failure stops no other.
func (s *Store) readEach(ctx context.Context, shards []int, wanted func(index int) bool) error {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, i := range shards {
		group.Go(func() error {
			if err := s.slots[i].turn.Acquire(ctx, 1); err != nil {
				return err
			}
			defer s.slots[i].turn.Release(1)
			if !wanted(i) {
				return nil
			}
			return s.read(ctx, i)
		})
	}
	return group.Wait()
}

// read brings a shard up to date. If the key is damaged, missing or has gone back, the
// shard stays as it is. The caller has its turn.
func (s *Store) read(ctx context.Context, index int) (err error) {
	slot, held, began := &s.slots[index], s.shards[index].Load(), time.Now()
	defer func() {
		if slot.unread.Store(err != nil); err != nil {
			err = &bucket.KeyError{Key: held.Key, Err: err}
		} else {
			slot.readAt = began
		}
	}()
	data, revision, err := s.options.Bucket.Get(ctx, held.Key)
	found := &shard{Key: held.Key}
	switch {
	case errors.Is(err, bucket.ErrNotFound):
		revision = ""
	case err != nil:
		return err
	case revision == slot.revision:
		return nil
	default:
		if found, err = decodeShard(held.Key, data); err != nil {
			return err
		}
	}
	if slot.lost.Store(found.Serial < held.Serial); slot.lost.Load() {
		slot.revision = revision
	} else if revision != slot.revision {
		s.install(index, found, revision)
		// What was in doubt has landed, or never will. The others may not know which.
		if slot.inDoubt.Swap(false) {
			s.news.add()
		}
	}
	return nil
}

// unreadable words a failure to read.
func unreadable(err error) *call.Failure {
	switch {
	case errors.Is(err, blob.ErrNewerFormat):
		return call.Fail(call.CodeDamaged, "the settings and revocations cannot be read: %v: upgrade this node", err)
	case errors.Is(err, wal.ErrDamaged):
		return call.Fail(call.CodeDamaged, "the settings and revocations cannot be read: %v. Put a good copy of that key back, or delete it: "+
			"`covey verify` then has a running node write it again, and if none is running, what it held is lost", err)
	}
	return call.Fail(call.CodeUnavailable, "the settings and revocations cannot be read from the bucket: %v", err)
}

// Verify adds the shards that are damaged to a verification. Its error says that it could not finish.
func Verify(ctx context.Context, b bucket.Bucket, report *client.Verification) error {
	items, err := listShards(ctx, b)
	if err != nil {
		return unreadable(err)
	}
	for _, item := range items {
		if item.Key == "" {
			continue
		}
		data, _, err := b.Get(ctx, item.Key)
		if err != nil {
			return unreadable(err)
		}
		if _, err := decodeShard(item.Key, data); err != nil {
			report.Problems = append(report.Problems, client.Problem{Key: item.Key, Message: err.Error()})
		}
	}
	return nil
}
