// Package auth mints and checks access tokens: EdDSA JWTs, as libSQL has them.
package auth

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/coveydb/covey/internal/call"
)

const (
	reloadInterval  = time.Second
	maxCachedTokens = 16384
	maxTokenBytes   = 16 << 10
)

// Verifier checks tokens against the public keys in a file, and follows changes
// to that file. A nil Verifier asks for no token and grants everything.
type Verifier struct {
	path string
	// verified saves a signature check, which costs more than a small query.
	verified *lru.Cache[string, Grant]
	keys     atomic.Pointer[keySet]
	reload   sync.Mutex
}

type keySet struct {
	keys []ed25519.PublicKey
	read time.Time
	// stale is set while the file cannot be read, so that it is logged once.
	stale bool
}

// Load returns a Verifier for a file of one or more public keys.
func Load(path string) (*Verifier, error) {
	keys, err := readPublicKeys(path)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("token keys in %s: the file has no key", path)
	}
	verified, err := lru.New[string, Grant](maxCachedTokens)
	if err != nil {
		return nil, err
	}
	v := &Verifier{path: path, verified: verified}
	v.keys.Store(&keySet{keys: keys, read: time.Now()})
	return v, nil
}

// currentKeys keeps the last good keys when the file is unreadable or garbled:
// a slip while editing it must not lock every client out.
func (v *Verifier) currentKeys(now time.Time) []ed25519.PublicKey {
	if set := v.keys.Load(); now.Sub(set.read) < reloadInterval {
		return set.keys
	}
	v.reload.Lock()
	defer v.reload.Unlock()
	set := v.keys.Load()
	if now.Sub(set.read) < reloadInterval {
		return set.keys
	}
	keys, err := readPublicKeys(v.path)
	if err != nil {
		keys = set.keys
		if !set.stale {
			slog.Error("keeping the previous token keys", "error", err)
		}
	}
	v.keys.Store(&keySet{keys: keys, read: now, stale: err != nil})
	return keys
}

// Verify returns what a token allows, or an UNAUTHORIZED failure.
func (v *Verifier) Verify(token string) (Grant, error) {
	switch {
	case v == nil:
		return everything, nil
	case token == "":
		return Grant{}, errNoToken()
	case len(token) > maxTokenBytes:
		return Grant{}, call.Fail(call.CodeUnauthorized, "the token is longer than %d bytes", maxTokenBytes)
	}
	if grant, ok := v.verified.Get(token); ok {
		if err := grant.check(); err != nil {
			return Grant{}, err
		}
		return grant, nil
	}
	grant, err := v.verifySignature(token)
	if err == nil {
		// The token may be a slice of a large message.
		v.verified.Add(strings.Clone(token), grant)
	}
	return grant, err
}

func (v *Verifier) verifySignature(token string) (Grant, error) {
	for _, key := range v.currentKeys(time.Now()) {
		c := new(claims)
		_, err := jwt.ParseWithClaims(token, c, func(*jwt.Token) (any, error) { return key, nil },
			jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}))
		switch {
		case err == nil:
			return Grant{verifier: v, key: key, claims: c}, nil
		case errors.Is(err, jwt.ErrTokenExpired):
			return Grant{}, errExpired(c)
		case !errors.Is(err, jwt.ErrTokenSignatureInvalid):
			return Grant{}, call.Fail(call.CodeUnauthorized, "the token is not valid: %v", err)
		}
	}
	return Grant{}, call.Fail(call.CodeUnauthorized, "the token was not signed with EdDSA by a key that this node trusts")
}

// Grant is what a verified token allows. Each use checks the token's expiry and
// its key again, so it can be kept for the life of a socket. The zero Grant
// allows nothing.
type Grant struct {
	verifier *Verifier
	key      ed25519.PublicKey
	claims   *claims
}

var everything = Grant{claims: &claims{Admin: true}}

// Object says whether the grant covers an object, and if only for reading.
func (g Grant) Object(name string) (readOnly bool, err error) {
	if err := g.check(); err != nil {
		return true, err
	}
	readOnly, ok := g.claims.allow(name)
	if !ok {
		return true, call.Fail(call.CodeForbidden, "the token does not cover object %q", name)
	}
	return readOnly, nil
}

// Admin returns nil if the grant is an administrator's.
func (g Grant) Admin() error {
	if err := g.check(); err != nil {
		return err
	}
	if !g.claims.Admin {
		return call.Fail(call.CodeForbidden, "this needs an admin token")
	}
	return nil
}

func (g Grant) check() error {
	if g.claims == nil {
		return errNoToken()
	}
	if g.verifier == nil {
		return nil
	}
	now := time.Now()
	if expiry := g.claims.ExpiresAt; expiry != nil && !now.Before(expiry.Time) {
		return errExpired(g.claims)
	}
	if !slices.ContainsFunc(g.verifier.currentKeys(now), func(key ed25519.PublicKey) bool { return slices.Equal(key, g.key) }) {
		return call.Fail(call.CodeUnauthorized, "the key that signed the token has been withdrawn")
	}
	return nil
}

func errNoToken() error {
	return call.Fail(call.CodeUnauthorized, "this node needs a token, and the request has none")
}

func errExpired(c *claims) error {
	return call.Fail(call.CodeUnauthorized, "the token expired at %s", c.ExpiresAt.UTC().Format(time.RFC3339))
}

// Bearer returns the token in a request's Authorization header, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
