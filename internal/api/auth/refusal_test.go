package auth

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/internal/call"
)

func TestARefusalSaysWhatIsWrongAndWhatToDo(t *testing.T) {
	key, public := newKey(t)
	stranger, _ := newKey(t)
	v := newVerifier(t, public)
	good, ended := must(Mint(key, Scope{All: true})), must(Mint(key, Scope{All: true}))
	heeding(v).tokens[must(v.Identify(ended)).Fingerprint] = true
	parts, others := strings.Split(good, "."), strings.Split(must(Mint(key, Scope{Admin: true})), ".")
	const noToken, altered = "that is not a token: a token is one long line", "cut short or altered: copy it again"
	for name, c := range map[string]struct{ token, want string }{
		"none":              {"", "has none: `covey token` makes one"},
		"a password":        {"correct-horse", noToken},
		"a host":            {"db.example.test", noToken},
		"a key":             {string(public), noToken},
		"too long":          {strings.Repeat("a", maxTokenBytes+1), "longer than 16384 bytes: check"},
		"its start cut":     {good[5:], altered},
		"in quotes":         {`"` + good + `"`, altered},
		"with its scheme":   {"Bearer " + good, altered},
		"another's claims":  {parts[0] + "." + others[1] + "." + parts[2], altered},
		"a stranger's":      {must(Mint(stranger, Scope{All: true})), "a key that this node does not trust: make one"},
		"naming no key":     {sign(stranger, plainHeader, `{}`), "does not trust, or has been altered: make one"},
		"HS256":             {must(jwt.New(jwt.SigningMethodHS256).SignedString(public)), "algorithm is HS256, and this node takes only EdDSA: sign it"},
		"unsigned":          {must(jwt.New(jwt.SigningMethodNone).SignedString(jwt.UnsafeAllowNoneSignatureType)), "algorithm is none"},
		"a novel algorithm": {sign(key, `{"alg":"novel"}`, `{}`), "algorithm is unknown"},
		"no algorithm":      {sign(key, `{}`, `{}`), "algorithm is unknown"},
		"a bad claim":       {sign(key, plainHeader, `{"a":"x"}`), `its issuer must make another: claim "a" is "x", not "ro" or "rw"`},
		"expired":           {must(Mint(key, Scope{All: true, Expires: time.Unix(1, 0)})), "expired at 1970-01-01T00:00:01Z: get a new one"},
		"not valid yet":     {sign(key, plainHeader, `{"nbf":9999999999}`), "not valid before 2286-11-20T17:46:39Z: wait"},
		"revoked":           {ended, "has been revoked: get a new one"},
	} {
		g, err := v.Verify(c.token)
		if !call.HasCode(err, call.CodeUnauthorized) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
			continue
		}
		for part := range strings.SplitSeq(c.token, ".") {
			if len(part) > 4 && strings.Contains(err.Error(), part) {
				t.Errorf("%s: %q quotes the token", name, err)
			}
		}
		if access(g, "a") != call.CodeUnauthorized || g.Admin() == nil {
			t.Errorf("%s: the grant that came with the refusal allows something", name)
		}
	}
	for length := len(jsonObjectInBase64); length < len(good); length++ {
		if _, err := v.Verify(good[:length]); err == nil || !strings.Contains(err.Error(), altered) {
			t.Errorf("the first %d of %d bytes: %v", length, len(good), err)
		}
	}
	err := must(v.Verify(good)).Admin()
	if !call.HasCode(err, call.CodeForbidden) || !strings.Contains(err.Error(), "the one given is not: make one with `covey token --admin`") {
		t.Errorf("not an admin's: %v", err)
	}
}
