package history

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// Standing compares a name as it is with what it was at a time.
type Standing struct {
	Exists, Existed bool
	// Restored is set if the last operation on it was a restore to that very time.
	Restored bool
}

// CheckReach refuses a time that no object's history can hold.
func (s *Service) CheckReach(at time.Time) error {
	switch cutoff := s.cutoff(); {
	case at.Before(cutoff):
		return call.Fail(call.CodeBadRequest, "%s is past the retention (OBJECT_RETENTION_HOURS), which reaches back to %s", stamp(at), stamp(cutoff))
	case time.Until(at) > clockSlack:
		return call.Fail(call.CodeBadRequest, "%s is in the future", stamp(at))
	}
	return nil
}

// StandingAt reads only the bucket, and does not wake the object. The zero time is the present.
func (s *Service) StandingAt(ctx context.Context, name string, at time.Time) (standing Standing, err error) {
	err = s.lookAt(ctx, name, s.Archive.Manifest, func(ctx context.Context, t timeline) error {
		m := t.manifest
		standing = Standing{Exists: m.Exists(), Existed: m.Exists()}
		if at.IsZero() {
			return nil
		}
		standing.Restored = m.Card.RestoredTo.Equal(at)
		_, err := t.moment(ctx, at)
		if standing.Existed = err == nil; call.HasCode(err, call.CodeNotFound) || call.HasCode(err, call.CodeBadRequest) {
			// History that has just expired must not pass for an object that was not there.
			return s.CheckReach(at)
		}
		return err
	})
	return standing, err
}
