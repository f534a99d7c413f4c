// Package auth mints and checks access tokens: EdDSA JWTs, as libSQL has them.
package auth

import (
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
	keys     atomic.Pointer[loadedKeys]
	reload   sync.Mutex
	// checkSignature lets tests count what a token costs.
	checkSignature signatureCheck
	// revocations may be nil.
	revocations Revocations
}

type loadedKeys struct {
	ring *keyring
	read time.Time
	// stale is set while the file cannot be read, so that it is logged once.
	stale bool
}

// Load returns a Verifier for a file of one or more public keys.
func Load(path string) (*Verifier, error) {
	ring, err := readKeyring(path, nil)
	if err != nil {
		return nil, err
	}
	if len(ring.byID) == 0 {
		return nil, fmt.Errorf("token keys in %s: the file has no key", path)
	}
	v := &Verifier{path: path, verified: newCache[string, Grant](), checkSignature: ed25519.Verify}
	v.keys.Store(&loadedKeys{ring: ring, read: time.Now()})
	return v, nil
}

func newCache[K comparable, V any]() *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](maxCachedTokens) // Only a size below one fails.
	return cache
}

// currentKeys keeps the last good keys when the file is unreadable or garbled:
// a slip while editing it must not lock every client out.
func (v *Verifier) currentKeys(now time.Time) *keyring {
	if last := v.keys.Load(); now.Sub(last.read) < reloadInterval {
		return last.ring
	}
	v.reload.Lock()
	defer v.reload.Unlock()
	last := v.keys.Load()
	if now.Sub(last.read) < reloadInterval {
		return last.ring
	}
	ring, err := readKeyring(v.path, last.ring)
	if err != nil {
		ring = last.ring
		if !last.stale {
			slog.Error("keeping the previous token keys", "error", err)
		}
	}
	v.keys.Store(&loadedKeys{ring: ring, read: now, stale: err != nil})
	return ring
}

// Verify returns what a token allows, or an UNAUTHORIZED failure.
func (v *Verifier) Verify(text string) (Grant, error) {
	switch {
	case v == nil:
		return everything, nil
	case text == "":
		return Grant{}, errNoToken()
	}
	grant, err := v.grantOf(text)
	if err == nil {
		err = grant.check()
	}
	if err != nil {
		return Grant{}, err
	}
	return grant, nil
}

// grantOf checks a token's form and its signature.
func (v *Verifier) grantOf(text string) (Grant, error) {
	if len(text) > maxTokenBytes {
		return Grant{}, refuse("the token is longer than %d bytes: check that only the token was sent, or make one with fewer claims", maxTokenBytes)
	}
	if grant, known := v.verified.Get(text); known {
		return grant, nil
	}
	t, err := parseToken(text)
	if err != nil {
		return Grant{}, err
	}
	keys := v.currentKeys(time.Now())
	signer := keys.signerOf(t, v.checkSignature)
	if signer == nil {
		return Grant{}, errUnsigned(t, keys)
	}
	grant := Grant{verifier: v, keyID: signer.id, readings: t.readings, fingerprint: t.fingerprint(), issuedAt: t.issuedAt}
	// The text may be a slice of a large message.
	v.verified.Add(strings.Clone(text), grant)
	return grant, nil
}

// Grant is what a verified token allows. Each use checks the token's expiry, its
// key and the revocations again, so it can be kept for the life of a socket. The
// zero Grant allows nothing.
type Grant struct {
	verifier    *Verifier
	keyID       string
	readings    *readings
	fingerprint string
	issuedAt    float64
}

var everything = Grant{readings: &readings{{Admin: true}, {Admin: true}}}

// Object says whether the grant covers an object, and if only for reading.
func (g Grant) Object(name string) (readOnly bool, err error) {
	if err := g.check(); err != nil {
		return true, err
	}
	for _, c := range g.readings {
		onlyReads, ok := c.allow(name)
		if !ok {
			return true, call.Fail(call.CodeForbidden, "the token does not cover object %q", name)
		}
		readOnly = readOnly || onlyReads
	}
	if err := g.checkNotRevokedFor(name); err != nil {
		return true, err
	}
	return readOnly, nil
}

// Admin returns nil if the grant is an administrator's.
func (g Grant) Admin() error {
	if err := g.check(); err != nil {
		return err
	}
	for _, c := range g.readings {
		switch {
		case c.isAdmin():
		case c.Admin:
			return call.Fail(call.CodeForbidden, `this needs an admin token, and "admin" counts only with no "id", "p" or "a": "ro": make one with `+"`covey token --admin`")
		default:
			return call.Fail(call.CodeForbidden, "this needs an admin token, and the one given is not: make one with `covey token --admin`")
		}
	}
	return nil
}

// IsManager reports whether the token has the right to manage some prefix.
func (g Grant) IsManager() bool {
	return g.readings != nil && len(g.readings[0].managedPrefixes()) > 0 && len(g.readings[1].managedPrefixes()) > 0
}

// Manage returns nil if the token manages a prefix of name, which may itself be a prefix. It is not for an admin's.
func (g Grant) Manage(name string) error {
	if err := g.check(); err != nil {
		return err
	}
	for _, c := range g.readings {
		if !slices.ContainsFunc(c.managedPrefixes(), func(prefix string) bool { return begins(name, prefix) }) {
			return call.Fail(call.CodeForbidden, "%q is outside the prefix that the token manages", name)
		}
	}
	return g.checkNotRevokedFor(name)
}

func (g Grant) check() error {
	if g.readings == nil {
		return errNoToken()
	}
	if g.verifier == nil {
		return nil
	}
	now := time.Now()
	for _, c := range g.readings {
		if err := c.checkTime(now); err != nil {
			return err
		}
	}
	if g.verifier.currentKeys(now).byID[g.keyID] == nil {
		return refuse("the key that signed the token has been withdrawn: get a new token, signed by a key that is in the node's --auth-keys")
	}
	return g.checkNotRevoked()
}

// Bearer returns the token in a request's Authorization header, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
