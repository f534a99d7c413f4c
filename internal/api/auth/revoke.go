package auth

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// maxIssuedAhead is how far an issuer's clock may be ahead. A later "iat", such as one in
// milliseconds, says nothing of when the token was made, and must not outrun a revocation.
const maxIssuedAhead = 5 * time.Minute

// Revocations are asked at each use of a token, so they never wait.
type Revocations interface {
	TokenRevoked(fingerprint string) bool
	// IssuedBefore is the time before which the tokens that name an object are revoked, or 0.
	IssuedBefore(object string) (unixSeconds int64)
}

// Heed has revocations checked. It comes before the first Verify.
func (v *Verifier) Heed(revocations Revocations) {
	if v != nil {
		v.revocations = revocations
	}
}

// Identity is what a revocation keeps of a token. It opens nothing.
type Identity struct {
	Fingerprint string
	// Expires is zero for a token that never does.
	Expires time.Time
}

// Identify takes a token that is to be revoked, which need not be valid now. It refuses one
// that no trusted key signed, since revoking a mistyped token would leave the real one working.
func (v *Verifier) Identify(text string) (Identity, error) {
	if v == nil {
		return Identity{}, call.Fail(call.CodeBadRequest, "this node asks for no token, so it has none to revoke: see --auth-keys")
	}
	grant, err := v.grantOf(text)
	if err != nil {
		return Identity{}, call.Fail(call.CodeBadRequest, "nothing was revoked: %v", err)
	}
	identity := Identity{Fingerprint: grant.fingerprint}
	for _, c := range grant.readings {
		if c.ExpiresAt != nil && (identity.Expires.IsZero() || c.ExpiresAt.Before(identity.Expires)) {
			identity.Expires = c.ExpiresAt.UTC()
		}
	}
	return identity, nil
}

// fingerprint hashes the signature's bytes, since base64 can spell them in several ways.
func (t *token) fingerprint() string {
	sum := sha256.Sum256(slices.Concat(t.signed, t.signature))
	return hex.EncodeToString(sum[:])
}

func (g Grant) checkNotRevoked() error {
	if r := g.verifier.revocations; r != nil && r.TokenRevoked(g.fingerprint) {
		return refuse("the token has been revoked: get a new one")
	}
	return nil
}

func (g Grant) checkNotRevokedFor(object string) error {
	if g.verifier == nil || g.verifier.revocations == nil {
		return nil
	}
	before := g.verifier.revocations.IssuedBefore(strings.ToLower(object))
	if before == 0 || !g.readings[0].names(object) && !g.readings[1].names(object) {
		return nil
	}
	if g.issuedAt >= float64(before) && g.issuedAt <= float64(time.Now().Add(maxIssuedAhead).Unix()) {
		return nil
	}
	return refuse(`the token has been revoked for object %q: get a new one, whose "iat" is from %s to now`,
		object, time.Unix(before, 0).UTC().Format(time.RFC3339))
}

// names reports whether the claims give an object's very name, whatever they allow.
func (c *claims) names(object string) bool {
	return c.Object != nil && strings.EqualFold(*c.Object, object) ||
		c.Permissions != nil && (c.Permissions.Read.lists(object) || c.Permissions.Write.lists(object))
}
