package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/internal/call"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, path string, parts ...[]byte) string {
	t.Helper()
	if err := os.WriteFile(path, slices.Concat(parts...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newKey(t testing.TB) (ed25519.PrivateKey, []byte) {
	private, public, err := GenerateKey()
	if err != nil {
		t.Fatal(err)
	}
	return must(LoadPrivateKey(write(t, filepath.Join(t.TempDir(), "key"), private))), public
}

func newVerifier(t testing.TB, keys ...[]byte) *Verifier {
	return must(Load(write(t, filepath.Join(t.TempDir(), "pub"), keys...)))
}

func access(g Grant, object string) string {
	switch readOnly, err := g.Object(object); {
	case err != nil:
		return call.AsFailure(err).Code
	case readOnly:
		return "ro"
	}
	return "rw"
}

func TestScopes(t *testing.T) {
	key, public := newKey(t)
	v := newVerifier(t, public)
	mint := func(s Scope) string { return must(Mint(key, s)) }
	type m = map[string]any
	libsql := func(c m) string {
		return must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims(c)).SignedString(key))
	}
	const no = call.CodeForbidden
	for name, c := range map[string]struct {
		token string
		want  [3]string // for acme, acme-eu, other
		admin bool
	}{
		"object":           {token: mint(Scope{Object: "ACME"}), want: [3]string{"rw", no, no}},
		"object, ro":       {token: mint(Scope{Object: "acme", ReadOnly: true}), want: [3]string{"ro", no, no}},
		"prefix":           {token: mint(Scope{Prefix: "acme-"}), want: [3]string{no, "rw", no}},
		"prefix, ro":       {token: mint(Scope{Prefix: "acme", ReadOnly: true}), want: [3]string{"ro", "ro", no}},
		"all":              {token: mint(Scope{All: true}), want: [3]string{"rw", "rw", "rw"}},
		"all, ro":          {token: mint(Scope{All: true, ReadOnly: true}), want: [3]string{"ro", "ro", "ro"}},
		"admin":            {token: mint(Scope{Admin: true}), want: [3]string{"rw", "rw", "rw"}, admin: true},
		"libSQL, bare":     {token: libsql(m{}), want: [3]string{"rw", "rw", "rw"}},
		"libSQL, id":       {token: libsql(m{"id": "Other"}), want: [3]string{no, no, "rw"}},
		"libSQL, empty id": {token: libsql(m{"id": ""}), want: [3]string{no, no, no}},
		"libSQL, lists": {
			token: libsql(m{"p": m{"ro": m{"ns": []string{"acme", "other"}}, "rw": m{"ns": []string{"other"}}}}),
			want:  [3]string{"ro", no, "rw"},
		},
		"libSQL, unknown scope": {token: libsql(m{"p": m{"ddl": m{"ns": []string{"acme"}}}}), want: [3]string{no, no, no}},
	} {
		g := must(v.Verify(c.token))
		if got := [3]string{access(g, "acme"), access(g, "acme-eu"), access(g, "other")}; got != c.want {
			t.Errorf("%s: access is %v, want %v", name, got, c.want)
		}
		if err := g.Admin(); (err == nil) != c.admin {
			t.Errorf("%s: Admin() = %v", name, err)
		}
	}
}

func TestUnclearScopesAreNotMinted(t *testing.T) {
	key, _ := newKey(t)
	for _, s := range []Scope{{}, {Object: "a", All: true}, {Admin: true, ReadOnly: true}, {Object: "a/b"}, {Prefix: "*"}} {
		if _, err := Mint(key, s); err == nil {
			t.Errorf("minted %+v", s)
		}
	}
}

func TestNilVerifierGrantsEverything(t *testing.T) {
	g := must((*Verifier)(nil).Verify("ignored"))
	if access(g, "a") != "rw" || g.Admin() != nil {
		t.Fatal("something was refused")
	}
}

func TestExpiryReachesKeptGrantsAndTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, public := newKey(t)
		v := newVerifier(t, public)
		token := must(Mint(key, Scope{Admin: true, Expires: time.Now().Add(time.Minute)}))
		g := must(v.Verify(token))
		time.Sleep(time.Minute)
		if _, err := v.Verify(token); err == nil || g.Admin() == nil || access(g, "a") != call.CodeUnauthorized {
			t.Fatal("an expired token still works")
		}
	})
}

func TestRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldKey, oldPublic := newKey(t)
		nextKey, _ := newKey(t)
		nextPublic := []byte("# next\r\n" + base64.URLEncoding.EncodeToString(nextKey.Public().(ed25519.PublicKey)) + "\r\n")
		v := newVerifier(t, oldPublic)
		oldToken, nextToken := must(Mint(oldKey, Scope{All: true})), must(Mint(nextKey, Scope{All: true}))
		kept := must(v.Verify(oldToken))
		for _, step := range []struct {
			name      string
			file      []byte
			old, next bool
		}{
			{"before", oldPublic, true, false},
			{"both", slices.Concat(oldPublic, nextPublic), true, true},
			{"garbled", []byte("oops"), true, true},
			{"withdrawn", nextPublic, false, true},
			{"emptied", nil, false, false},
		} {
			write(t, v.path, step.file)
			time.Sleep(reloadInterval)
			_, oldErr := v.Verify(oldToken)
			_, nextErr := v.Verify(nextToken)
			if (oldErr == nil) != step.old || (nextErr == nil) != step.next || (access(kept, "a") == "rw") != step.old {
				t.Errorf("%s: old %v, next %v, kept %s", step.name, oldErr, nextErr, access(kept, "a"))
			}
		}
	})
}

func TestBadKeyFiles(t *testing.T) {
	private, public, _ := GenerateKey()
	for text, want := range map[string]string{
		"# none\n": "no key", string(private): "only public keys", string(public[:40]): "incomplete", string(public) + "abc": "key 2",
	} {
		_, err := Load(write(t, filepath.Join(t.TempDir(), "pub"), []byte(text)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBearer(t *testing.T) {
	for header, want := range map[string]string{"": "", "Bearer": "", "Bearer ": "", "bearer  x": "x", "Basic x": ""} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", header)
		if got := Bearer(r); got != want {
			t.Errorf("Bearer(%q) = %q", header, got)
		}
	}
}

func FuzzPublicKeys(f *testing.F) {
	_, public := newKey(f)
	f.Add(public)
	f.Add([]byte("# a\n" + strings.Repeat("A", 43) + "\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		keys, _ := parsePublicKeys(text)
		for _, key := range keys {
			if len(key) != ed25519.PublicKeySize {
				t.Fatalf("a key of %d bytes", len(key))
			}
		}
	})
}
