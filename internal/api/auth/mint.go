package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/internal/call"
)

// Scope is what a new token allows. Exactly one of Object, Prefix, All and
// Admin is set, so that a forgotten field cannot widen a token.
type Scope struct {
	Object   string
	Prefix   string
	All      bool
	Admin    bool
	ReadOnly bool
	// Manage adds to Prefix the right to create, fork, restore, export and delete its objects.
	Manage bool
	// Expires is zero for a token that lasts as long as its key.
	Expires time.Time
}

// Mint signs a token for the scope.
func Mint(key ed25519.PrivateKey, scope Scope) (string, error) {
	c, err := scope.claims()
	if err != nil {
		return "", err
	}
	// Without an id, tokens of one second would be the same, and one could not be revoked alone.
	c.IssuedAt, c.ID = jwt.NewNumericDate(time.Now()), rand.Text()
	if !scope.Expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(scope.Expires)
	}
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	token.Header["kid"] = keyID(key.Public().(ed25519.PublicKey))
	return token.SignedString(key)
}

func (s Scope) claims() (*claims, error) {
	chosen := slices.DeleteFunc([]bool{s.Object != "", s.Prefix != "", s.All, s.Admin}, func(set bool) bool { return !set })
	if len(chosen) != 1 {
		return nil, errors.New("a token is for exactly one of: an object, a prefix, all objects, admin")
	}
	c := &claims{Access: "rw", Admin: s.Admin}
	if s.ReadOnly {
		c.Access = "ro"
	}
	switch {
	case s.Admin && s.ReadOnly:
		return nil, errors.New("an admin token cannot be read-only")
	case s.Manage && s.Prefix == "":
		return nil, errors.New("only a token for a prefix can be given the right to manage: add --prefix")
	case s.Manage && s.ReadOnly:
		return nil, errors.New("a token that manages a prefix cannot be read-only")
	case s.Object != "":
		name, err := call.ObjectName(s.Object)
		c.Object = &name
		return c, err
	case s.Prefix != "":
		prefix, err := call.ObjectName(s.Prefix)
		c.Permissions = &permissions{Write: names{Prefixes: []string{prefix}}}
		if s.Manage {
			c.Permissions.Manage.value.Prefixes = []string{prefix}
		}
		if s.ReadOnly {
			c.Permissions = &permissions{Read: c.Permissions.Write}
		}
		return c, err
	}
	return c, nil
}
