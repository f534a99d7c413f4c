package auth

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/internal/call"
)

// claims are libSQL's, with "prefix" and "admin" added:
//
//	{"a": "ro" | "rw"}                                    every object
//	{"a": "ro" | "rw", "id": NAME}                        one object
//	{"p": {"ro" | "rw": {"ns": [NAME], "prefix": [..]}}}  the objects listed
//	{"admin": true}                                       everything
//
// As in libSQL, a token with none of them may write to every object.
type claims struct {
	jwt.RegisteredClaims
	Access      string       `json:"a,omitempty"`
	Object      *string      `json:"id,omitempty"`
	Permissions *permissions `json:"p,omitempty"`
	Admin       bool         `json:"admin,omitempty"`
}

type permissions struct {
	Read  names `json:"ro,omitzero"`
	Write names `json:"rw,omitzero"`
}

type names struct {
	Exact    []string `json:"ns,omitempty"`
	Prefixes []string `json:"prefix,omitempty"`
}

func (n names) has(object string) bool {
	return slices.ContainsFunc(n.Exact, func(name string) bool { return strings.EqualFold(name, object) }) ||
		slices.ContainsFunc(n.Prefixes, func(prefix string) bool {
			return len(prefix) <= len(object) && strings.EqualFold(prefix, object[:len(prefix)])
		})
}

// Validate refuses an access level that we could only guess at.
func (c *claims) Validate() error {
	if c.Access != "" && c.Access != "ro" && c.Access != "rw" {
		return fmt.Errorf(`claim "a" is %q, not "ro" or "rw"`, c.Access)
	}
	return nil
}

func (c *claims) allow(object string) (readOnly, ok bool) {
	readOnly = c.Access == "ro"
	switch {
	case c.Admin:
		return false, true
	case c.Object == nil && c.Permissions == nil, c.Object != nil && strings.EqualFold(*c.Object, object):
		return readOnly, true
	case c.Permissions == nil:
		return false, false
	case c.Permissions.Write.has(object):
		return readOnly, true
	}
	return true, c.Permissions.Read.has(object)
}

// Scope is what a new token allows. Exactly one of Object, Prefix, All and
// Admin is set, so that a forgotten field cannot widen a token.
type Scope struct {
	Object   string
	Prefix   string
	All      bool
	Admin    bool
	ReadOnly bool
	// Expires is zero for a token that lasts as long as its key.
	Expires time.Time
}

// Mint signs a token for the scope.
func Mint(key ed25519.PrivateKey, scope Scope) (string, error) {
	c, err := scope.claims()
	if err != nil {
		return "", err
	}
	c.IssuedAt = jwt.NewNumericDate(time.Now())
	if !scope.Expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(scope.Expires)
	}
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, c).SignedString(key)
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
	case s.Object != "":
		name, err := call.ObjectName(s.Object)
		c.Object = &name
		return c, err
	case s.Prefix != "":
		prefix, err := call.ObjectName(s.Prefix)
		c.Permissions = &permissions{Write: names{Prefixes: []string{prefix}}}
		if s.ReadOnly {
			c.Permissions = &permissions{Read: c.Permissions.Write}
		}
		return c, err
	}
	return c, nil
}
