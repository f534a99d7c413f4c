package auth

import (
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// claims are libSQL's, with "prefix", "manage" and "admin" added:
//
//	{"a": "ro" | "rw"}                                    every object
//	{"a": "ro" | "rw", "id": NAME}                        one object
//	{"p": {"ro" | "rw": {"ns": [NAME], "prefix": [..]}}}  the objects listed
//	{"p": {"manage": {"prefix": [..]}}}                   their life cycle
//	{"admin": true}                                       everything
//
// As in libSQL, a token with none of them may write to every object, and "p"
// overrides "id". Unlike there, "a": "ro" forbids writes, and managing, even beside "p".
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
	// Manage is empty if it has another shape: then it is the application's own claim, and spoils no other.
	Manage ifFits[managed] `json:"manage,omitzero"`
}

type managed struct {
	Prefixes []string `json:"prefix"`
}

type names struct {
	Exact    []string `json:"ns,omitempty"`
	Prefixes []string `json:"prefix,omitempty"`
}

func (n names) lists(object string) bool {
	return slices.ContainsFunc(n.Exact, func(name string) bool { return strings.EqualFold(name, object) })
}

func (n names) has(object string) bool {
	return n.lists(object) || slices.ContainsFunc(n.Prefixes, func(prefix string) bool { return begins(object, prefix) })
}

func begins(name, prefix string) bool {
	return len(prefix) <= len(name) && strings.EqualFold(prefix, name[:len(prefix)])
}

// managedPrefixes leaves out an empty one, which a slip in the issuer would give, and which would cover every object.
func (c *claims) managedPrefixes() []string {
	if c.Permissions == nil || c.Access == "ro" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Permissions.Manage.value.Prefixes), func(prefix string) bool { return prefix == "" })
}

// isAdmin ignores "admin" in a narrowed token, where it is the application's own claim.
func (c *claims) isAdmin() bool {
	return c.Admin && c.Object == nil && c.Permissions == nil && c.Access != "ro"
}

func (c *claims) allow(object string) (readOnly, ok bool) {
	readOnly = c.Access == "ro"
	switch {
	case c.Permissions == nil:
		return readOnly, c.Object == nil || strings.EqualFold(*c.Object, object)
	case c.Permissions.Write.has(object):
		return readOnly, true
	}
	return true, c.Permissions.Read.has(object)
}

func (c *claims) checkTime(now time.Time) error {
	if c.ExpiresAt != nil && !now.Before(c.ExpiresAt.Time) {
		return refuse("the token expired at %s: get a new one", c.ExpiresAt.UTC().Format(time.RFC3339))
	}
	if c.NotBefore != nil && now.Before(c.NotBefore.Time) {
		return refuse("the token is not valid before %s: wait until then, or check the clocks of its issuer and of this node", c.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}
