package auth

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

var errClaimsNoObject = errors.New("they are not a JSON object")

type digest = [sha256.Size]byte

// token is a JWT that has been parsed, and whose signature is yet to be checked.
type token struct {
	digest            digest
	keyID             string
	signed, signature []byte
	// hint is the same for tokens of one issuer for the same objects, which tend to share a key.
	hint     digest
	readings *readings
	// issuedAt is "iat", or zero if that is absent or no number.
	issuedAt float64
}

// readings are a token's claims by their exact names, and by names in any case.
// A token allows only what both allow. So "Admin" grants nothing, and yet a
// token that its issuer narrowed with "ID" or "A" does not open every object.
type readings [2]*claims

// parseToken takes only a token that says it is EdDSA. Its error is a refusal.
func parseToken(text string) (*token, error) {
	parser := jwt.NewParser()
	var p payload
	parsed, parts, err := parser.ParseUnverified(text, &p)
	switch {
	case errors.Is(err, errClaimsNoObject):
		return nil, errBadClaims(errClaimsNoObject)
	case errors.Is(err, jwt.ErrTokenUnverifiable), err == nil && parsed.Method != jwt.SigningMethodEdDSA:
		return nil, errAlgorithm(parsed.Method)
	case err != nil:
		return nil, errUnreadable(text)
	}
	signature, err := parser.DecodeSegment(parts[2])
	if err != nil || len(signature) != ed25519.SignatureSize {
		return nil, errAltered()
	}
	if p.members == nil {
		return nil, errBadClaims(errClaimsNoObject)
	}
	exact, err := p.members.claims()
	if err == nil {
		err = p.anyCase.checkBeside(exact)
	}
	if err != nil {
		return nil, errBadClaims(err)
	}
	keyID, _ := parsed.Header["kid"].(string)
	var issuedAt float64
	_ = json.Unmarshal(p.members["iat"], &issuedAt)
	return &token{
		digest: sha256.Sum256([]byte(text)), keyID: keyID,
		signed: []byte(text[:strings.LastIndexByte(text, '.')]), signature: signature,
		hint:     sha256.Sum256(fmt.Appendf(nil, "%q %s %s %s", keyID, p.members["iss"], p.members["id"], p.members["p"])),
		readings: &readings{exact, p.anyCase.claims()}, issuedAt: issuedAt,
	}, nil
}

// payload decodes only the claims that Covey uses, so "sub" and the rest may have any type.
type payload struct {
	// RegisteredClaims stays empty, and only makes this a jwt.Claims.
	jwt.RegisteredClaims
	members members
	anyCase anyCaseClaims
}

func (p *payload) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, &p.members); err != nil {
		return errClaimsNoObject
	}
	return json.Unmarshal(text, &p.anyCase)
}

// members is a JSON object. Unlike a struct, it tells "id" from "ID".
type members map[string]json.RawMessage

// decode leaves into alone if the member is absent.
func (m members) decode(name string, into any, want string) error {
	if raw, ok := m[name]; ok && json.Unmarshal(raw, into) != nil {
		return fmt.Errorf("claim %q is %.40s, not %s", name, raw, want)
	}
	return nil
}

func (m members) claims() (*claims, error) {
	const levels, seconds = `"ro" or "rw"`, "a time in seconds"
	c := &claims{Admin: string(m["admin"]) == "true"}
	var scopes members
	err := errors.Join(
		m.decode("a", &c.Access, levels), m.decode("id", &c.Object, "an object's name"), m.decode("p", &scopes, "an object"),
		m.decode("exp", &c.ExpiresAt, seconds), m.decode("nbf", &c.NotBefore, seconds))
	switch {
	case err != nil:
		return nil, err
	case c.Access != "" && c.Access != "ro" && c.Access != "rw":
		return nil, fmt.Errorf(`claim "a" is %.40q, not %s`, c.Access, levels)
	case scopes == nil:
		return c, nil
	}
	c.Permissions = new(permissions)
	if manage := new(names); scopes.names("manage", manage) == nil {
		c.Permissions.Manage.value.Prefixes = manage.Prefixes
	}
	return c, errors.Join(scopes.names("ro", &c.Permissions.Read), scopes.names("rw", &c.Permissions.Write))
}

func (m members) names(scope string, into *names) error {
	var lists members
	if err := m.decode(scope, &lists, "an object"); err != nil {
		return err
	}
	return errors.Join(lists.decode("ns", &into.Exact, "a list of names"), lists.decode("prefix", &into.Prefixes, "a list of names"))
}

// anyCaseClaims relies on encoding/json, which ignores the case of a name.
type anyCaseClaims struct {
	Access      ifFits[string]           `json:"a"`
	Object      ifFits[*string]          `json:"id"`
	Permissions ifFits[*permissions]     `json:"p"`
	Admin       ifFits[bool]             `json:"admin"`
	ExpiresAt   ifFits[*jwt.NumericDate] `json:"exp"`
	NotBefore   ifFits[*jwt.NumericDate] `json:"nbf"`
}

func (a anyCaseClaims) claims() *claims {
	return &claims{
		Access: a.Access.value, Object: a.Object.value, Permissions: a.Permissions.value, Admin: a.Admin.value,
		RegisteredClaims: jwt.RegisteredClaims{ExpiresAt: a.ExpiresAt.value, NotBefore: a.NotBefore.value},
	}
}

// checkBeside refuses a claim such as "ID": 42, whose issuer may have meant it to
// narrow the token. Beside the real claim, it can only be the application's own.
func (a anyCaseClaims) checkBeside(exact *claims) error {
	unscoped := exact.Object == nil && exact.Permissions == nil
	badAccess := a.Access.misfit || !slices.Contains([]string{"", "ro", "rw"}, a.Access.value)
	var name string
	switch {
	case a.Object.misfit && unscoped:
		name = "id"
	case a.Permissions.misfit && unscoped:
		name = "p"
	case badAccess && exact.Access == "":
		name = "a"
	case a.ExpiresAt.misfit && exact.ExpiresAt == nil:
		name = "exp"
	case a.NotBefore.misfit && exact.NotBefore == nil:
		name = "nbf"
	default:
		return nil
	}
	return fmt.Errorf("a claim is %q in another case, with a value that does not fit: rename it, or give %[1]q too", name)
}

// ifFits notes a value of another type, and skips it.
type ifFits[T any] struct {
	value  T
	misfit bool
}

func (f ifFits[T]) MarshalJSON() ([]byte, error) { return json.Marshal(f.value) }

func (f *ifFits[T]) UnmarshalJSON(text []byte) error {
	if fits := json.Unmarshal(text, new(T)) == nil; fits {
		return json.Unmarshal(text, &f.value)
	}
	f.misfit = true
	return nil
}
