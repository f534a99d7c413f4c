package expiry

import (
	"context"
	"errors"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
)

// verdict is what became of a marker whose time has come.
type verdict int

const (
	// unsettled: it is to be looked at again, after a pause.
	unsettled verdict = iota
	// protected: it is to be looked at again once its object is not.
	protected
	gone
)

// settle deletes a marker's object, and then the marker. It may run on several nodes at once, and stop at any step.
func (s *Service) settle(ctx context.Context, m marker) (verdict, error) {
	written, err := m.written(ctx, s.Bucket)
	if errors.Is(err, bucket.ErrNotFound) {
		return gone, nil
	} else if err != nil {
		return unsettled, err
	}
	// Judged before the manifest is read, or a publish could land in between.
	young := time.Since(written) < youth
	manifest, err := s.Cluster.Archive().Manifest(ctx, m.name)
	switch {
	case err != nil:
		return unsettled, err
	case manifest.Exists() && manifest.Card.Expires.Equal(m.expires()):
		return s.expire(ctx, m)
	case manifest.Deleted:
		// The node that deleted it may have got no further.
		if err := s.Policy.Drop(ctx, m.name); err != nil {
			return unsettled, err
		}
	}
	if young {
		return unsettled, nil
	}
	return s.remove(ctx, m)
}

func (s *Service) expire(ctx context.Context, m marker) (verdict, error) {
	settings, err := s.Policy.FreshSettings(ctx, m.name)
	if err != nil {
		return unsettled, err
	}
	if settings.Protected {
		s.Log.Info("keeping an expired object while it is protected", "object", m.name, "expired", m.expires())
		return protected, nil
	}
	if err := s.History.DeleteExpired(ctx, m.name); call.HasCode(err, call.CodeNotFound) {
		return unsettled, nil // Something else came first, and the next look finds out what.
	} else if err != nil {
		return unsettled, err
	}
	s.Log.Info("deleted an expired object", "object", m.name, "expired", m.expires())
	if err := s.Policy.Drop(ctx, m.name); err != nil {
		return unsettled, err
	}
	return s.remove(ctx, m)
}

func (s *Service) remove(ctx context.Context, m marker) (verdict, error) {
	if err := s.Bucket.Delete(ctx, m.key()); err != nil {
		return unsettled, err
	}
	return gone, nil
}
