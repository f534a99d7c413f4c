package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/internal/call"
)

const plainHeader = `{"alg":"EdDSA","typ":"JWT"}`

// sign keeps the order and the repeats of the members, which a map would not.
func sign(key ed25519.PrivateKey, header, payload string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(header)) + "." + encode([]byte(payload))
	return signed + "." + encode(ed25519.Sign(key, []byte(signed)))
}

// rights gives the access to acme and to other, and then "admin" if it applies.
func rights(g Grant) string {
	text := strings.ReplaceAll(access(g, "acme")+" "+access(g, "other"), call.CodeForbidden, "-")
	if g.Admin() == nil {
		text += " admin"
	}
	return text
}

func TestWhatClaimsAllow(t *testing.T) {
	key, public := newKey(t)
	v := newVerifier(t, public)
	for payload, want := range map[string]string{
		// With "p", "id" and "a": "rw" add nothing.
		`{"id":"acme","a":"rw","p":{"ro":{"ns":["acme"]}}}`: "ro -",
		`{"id":"acme","p":{"rw":{"ns":["other"]}}}`:         "- rw",
		`{"id":"acme","a":"rw","p":{}}`:                     "- -",
		`{"a":"ro","p":{"rw":{"ns":["acme"]}}}`:             "ro -",
		`{"id":"acme","p":null}`:                            "rw -",

		// "admin" counts only alone.
		`{"admin":true}`: "rw rw admin",
		`{"iat":1790000000,"a":"rw","admin":true}`:  "rw rw admin",
		`{"admin":true,"id":"acme"}`:                "rw -",
		`{"admin":true,"a":"ro"}`:                   "ro ro",
		`{"admin":true,"p":{"ro":{"ns":["acme"]}}}`: "ro -",
		`{"admin":true,"p":{}}`:                     "- -",
		`{"admin":"true"}`:                          "rw rw",
		`{"admin":{"of":"acme"},"id":"acme"}`:       "rw -",

		// A name in another case grants nothing.
		`{"Admin":true}`:                   "rw rw",
		`{"admin":false,"ADMIN":true}`:     "rw rw",
		`{"id":"acme","Admin":true}`:       "rw -",
		`{"id":"acme","ID":null}`:          "rw -",
		`{"id":"acme","ID":"other"}`:       "- -",
		`{"a":"ro","A":"rw"}`:              "ro ro",
		`{"p":{"RW":{"ns":["acme"]}}}`:     "- -",
		`{"p":{"rw":{"NS":["acme"]}}}`:     "- -",
		`{"p":{"rw":{"Prefix":["acme"]}}}`: "- -",

		// It still narrows, unless it is of another type.
		`{"ID":"acme"}`:                     "rw -",
		`{"A":"ro"}`:                        "ro ro",
		`{"P":{"ro":{"ns":["acme"]}}}`:      "ro -",
		`{"id":"acme","ID":7,"P":"silver"}`: "rw -",

		// Claims that Covey does not use may be anything.
		`{"id":"acme","sub":42}`:                                    "rw -",
		`{"id":"acme","iss":1,"jti":2,"aud":[3],"iat":"yesterday"}`: "rw -",
	} {
		if g, err := v.Verify(sign(key, plainHeader, payload)); err != nil || rights(g) != want {
			t.Errorf("%s allows %q, %v; want %q", payload, rights(g), err, want)
		}
	}
	err := must(v.Verify(sign(key, plainHeader, `{"admin":true,"id":"acme"}`))).Admin()
	if !call.HasCode(err, call.CodeForbidden) || !strings.Contains(err.Error(), `counts only with no "id"`) {
		t.Errorf("a narrowed admin is told %v", err)
	}
}

func TestBadClaimsAreNamed(t *testing.T) {
	key, public := newKey(t)
	v := newVerifier(t, public)
	for payload, want := range map[string]string{
		`null`:                             "not a JSON object",
		`[]`:                               "not a JSON object",
		`{"id":7}`:                         `claim "id" is 7, not an object's name`,
		`{"a":"roa"}`:                      `claim "a" is "roa", not "ro" or "rw"`,
		`{"p":"all"}`:                      `claim "p" is "all", not an object`,
		`{"p":{"rw":["acme"]}}`:            `claim "rw" is ["acme"], not an object`,
		`{"p":{"rw":{"ns":"acme"}}}`:       `claim "ns" is "acme", not a list of names`,
		`{"exp":"soon"}`:                   `claim "exp" is "soon", not a time in seconds`,
		`{"exp":1,"EXP":9999999999}`:       "expired at 1970",
		`{"Exp":1}`:                        "expired at 1970",
		`{"ID":42}`:                        `"id" in another case`,
		`{"Id":42,"admin":true}`:           `"id" in another case`,
		`{"P":{"ro":{"ns":"acme"}}}`:       `"p" in another case`,
		`{"id":"acme","A":"RO"}`:           `"a" in another case`,
		`{"id":"acme","Exp":"2020-01-01"}`: `"exp" in another case`,
		`{"id":"acme","NBF":"2099-01-01"}`: `"nbf" in another case`,
		`{"nbf":9999999999}`:               "not valid before 2286",
	} {
		if _, err := v.Verify(sign(key, plainHeader, payload)); !call.HasCode(err, call.CodeUnauthorized) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", payload, err, want)
		}
	}
}

// firstReleaseAccess is what the first release's verifier allowed on an object.
func firstReleaseAccess(c *claims, object string) string {
	level := map[bool]string{true: "ro", false: "rw"}[c.Access == "ro"]
	switch {
	case c.ExpiresAt != nil && c.ExpiresAt.Before(time.Now()), c.NotBefore != nil && c.NotBefore.After(time.Now()):
		return call.CodeUnauthorized
	case c.Admin:
		return "rw"
	case c.Object == nil && c.Permissions == nil, c.Object != nil && strings.EqualFold(*c.Object, object):
		return level
	case c.Permissions != nil && c.Permissions.Write.has(object):
		return level
	case c.Permissions != nil && c.Permissions.Read.has(object):
		return "ro"
	}
	return call.CodeForbidden
}

func TestNoTokenGainsARight(t *testing.T) {
	key, public := newKey(t)
	v := newVerifier(t, public)
	v.checkSignature = func(ed25519.PublicKey, []byte, []byte) bool { return true }
	kinds := []struct{ names, values []string }{
		{[]string{"a", "A"}, []string{`"ro"`, `"rw"`, `""`, `null`}},
		{[]string{"id", "ID", `\u0069d`}, []string{`"acme"`, `"other"`, `null`}},
		{[]string{"admin", "Admin"}, []string{`true`, `false`, `null`}},
		{[]string{"exp", "EXP", "nbf", "Nbf"}, []string{`1`, `9999999999`, `null`}},
		{[]string{"p", "P"}, []string{
			`null`, `{}`, `{"ro":{"ns":["acme"]}}`, `{"RW":{"ns":["other"]}}`, `{"rw":{"prefix":["ac"]}}`,
			`{"rw":{"ns":["acme"],"nſ":[]}}`, `{"rw":{"ns":["acme"]},"Rw":{"ns":["other"]}}`,
		}},
	}
	rank := map[string]int{"ro": 1, "rw": 2}
	random, writers := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		var members []string
		for range random.IntN(5) {
			kind := kinds[random.IntN(len(kinds))]
			members = append(members, `"`+kind.names[random.IntN(len(kind.names))]+`":`+kind.values[random.IntN(len(kind.values))])
		}
		payload, before := "{"+strings.Join(members, ",")+"}", new(claims)
		if err := json.Unmarshal([]byte(payload), before); err != nil {
			t.Fatal(err)
		}
		g, _ := v.Verify(sign(key, plainHeader, payload))
		for _, object := range []string{"acme", "other"} {
			now, then := access(g, object), firstReleaseAccess(before, object)
			if rank[now] > rank[then] || g.Admin() == nil && !before.Admin {
				t.Fatalf("%s allows %q, and on %s it allowed %s", payload, rights(g), object, then)
			}
			writers += rank[now] / rank["rw"]
		}
	}
	if writers < 1000 {
		t.Fatalf("only %d tokens could write", writers)
	}
}

// Nodes of the first release check new tokens during an upgrade.
func TestMintedTokensAreOrdinaryJWTs(t *testing.T) {
	key, _ := newKey(t)
	c := new(claims)
	_, err := jwt.ParseWithClaims(must(Mint(key, Scope{Admin: true})), c, func(*jwt.Token) (any, error) { return key.Public(), nil })
	if err != nil || !c.Admin || c.Access != "rw" {
		t.Fatalf("%+v, %v", c, err)
	}
}
