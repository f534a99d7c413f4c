package policy

import (
	"context"
	"maps"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

const (
	// expiryGrace keeps a revoked token past its expiry, for a node whose clock is behind.
	expiryGrace = 5 * time.Minute
	// issuerSkew is how far the clock that mints may be from this one, either way.
	issuerSkew = 250 * time.Millisecond
)

// RevokeObject ends the tokens that name an object and were issued until now. A token's
// time of issue has whole seconds, so that takes in all of this second, and it returns
// in the next.
func (s *Store) RevokeObject(ctx context.Context, object string) (issuedBefore time.Time, pending []string, err error) {
	before := time.Now().Add(issuerSkew).Unix() + 1
	pending, err = s.write(ctx, shardOf(object), func(draft *shard) error {
		draft.IssuedBefore[object] = max(draft.IssuedBefore[object], before)
		return nil
	})
	if issuedBefore = time.Unix(before, 0); err == nil {
		clock.Sleep(ctx, clock.Real, time.Until(issuedBefore)+issuerSkew)
	}
	return issuedBefore.UTC(), pending, err
}

// RevokeToken ends the token that has a fingerprint. expires is zero if it never does.
func (s *Store) RevokeToken(ctx context.Context, fingerprint string, expires time.Time) (pending []string, err error) {
	var expiry int64
	if !expires.IsZero() {
		expiry = max(expires.Unix(), 1)
	}
	return s.write(ctx, shardOf(fingerprint), func(draft *shard) error {
		draft.Tokens[fingerprint] = expiry
		return nil
	})
}

func (s *shard) forgetExpired(now time.Time) {
	maps.DeleteFunc(s.Tokens, func(_ string, expiry int64) bool { return expiry != 0 && expiry < now.Add(-expiryGrace).Unix() })
}

// TokenRevoked implements auth.Revocations.
func (s *Store) TokenRevoked(fingerprint string) bool {
	if !s.anyRevocations.Load() {
		return false
	}
	_, revoked := s.shards[shardOf(fingerprint)].Load().Tokens[fingerprint]
	return revoked
}

// IssuedBefore implements auth.Revocations.
func (s *Store) IssuedBefore(object string) (unixSeconds int64) {
	if !s.anyRevocations.Load() {
		return 0
	}
	return s.shards[shardOf(object)].Load().IssuedBefore[object]
}
