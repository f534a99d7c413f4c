package history

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/call"
)

const (
	// latePackTime is longer than the upload of a pack takes.
	latePackTime = 30 * time.Second
	// purgeTimeout ends a purge whose bucket hangs. Collection finishes it.
	purgeTimeout = 10 * time.Minute
)

// Delete removes an object. A restore can bring it back until the retention
// has passed, unless purge is set; that also works on one that is already deleted.
func (s *Service) Delete(ctx context.Context, name string, purge bool) error {
	return attend(ctx, "deletion", name, func(ctx context.Context, name string) error {
		buried := s.bury(ctx, name, purge, func(m *archive.Manifest) bool { return Deletable(m, purge) })
		// A purge that is repeated finds no object, but may have data left to delete.
		if !purge || buried != nil && !call.HasCode(buried, call.CodeNotFound) {
			return buried
		}
		// The purge has landed, and a caller that leaves now must not keep it half done.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), purgeTimeout)
		defer cancel()
		shared := errors.Join(s.purgeShared(ctx, name), s.Archive.PurgeNumbering(ctx, name))
		collected, err := s.Archive.CollectObject(ctx, name, s.cutoff())
		switch err = errors.Join(err, shared); {
		case err != nil:
			return call.Fail(call.CodeOutcomeUnknown, "%s is gone, but some of its data may still be in the bucket; mend the cause, and purge it again: %v", name, err)
		case collected.Keys > 0:
			return nil
		}
		return buried
	})
}

// purgeShared takes a deleted object's bytes off the nodes' disks (P8), and out of the
// packs (P7): now, and once more for a pack that its last owner was still writing.
func (s *Service) purgeShared(ctx context.Context, name string) error {
	m, err := s.Archive.Manifest(ctx, name)
	if err != nil || m.Purged == 0 {
		return err
	}
	s.Cluster.Purge(ctx, name, m.LastDeletion)
	purged := pack.Purged{Object: name, Epoch: m.LastDeletion}
	time.AfterFunc(latePackTime, func() {
		if err := s.Archive.Packs.Purge(context.WithoutCancel(ctx), purged); err != nil {
			s.Log.Warn("could not look for a purged object in the newest packs; collection will delete them", "object", name, "error", err)
		}
	})
	return s.Archive.Packs.Purge(ctx, purged)
}

// Deletable reports whether a deletion would find something to remove.
func Deletable(m *archive.Manifest, purge bool) bool {
	return m.Exists() || purge && len(m.Earlier) > 0
}

// DeleteExpired is Delete for an object whose card says that its time is up. It
// looks under the seal, so any other object of the name is NOT_FOUND.
func (s *Service) DeleteExpired(ctx context.Context, name string) error {
	return attend(ctx, "expiry", name, func(ctx context.Context, name string) error {
		return s.bury(ctx, name, false, func(m *archive.Manifest) bool {
			return m.Exists() && !m.Card.Expires.IsZero() && !m.Card.Expires.After(time.Now())
		})
	})
}

func (s *Service) bury(ctx context.Context, name string, purge bool, meant func(*archive.Manifest) bool) error {
	check := func(m *archive.Manifest) error {
		if meant(m) {
			return nil
		}
		return notFound(name)
	}
	m, err := s.Archive.Manifest(ctx, name)
	if err == nil {
		err = check(m)
	}
	if err != nil {
		return err
	}
	op, err := s.Archive.Begin(ctx, name, 0, s.PinLifetime)
	if err != nil {
		return err
	}
	defer op.End(ctx)
	return s.publish(ctx, op, name, func(sealed *archive.Manifest) (archive.Replacement, error) {
		return archive.Replacement{Delete: true, Purge: purge}, check(sealed)
	})
}
