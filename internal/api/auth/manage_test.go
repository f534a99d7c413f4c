package auth

import (
	"strings"
	"testing"
)

func manages(g Grant) string {
	var managed []string
	for _, name := range []string{"app-", "APP-1", "app", "other"} {
		if g.IsManager() && g.Manage(name) == nil {
			managed = append(managed, name)
		}
	}
	return strings.Join(managed, " ")
}

func TestWhatClaimsManage(t *testing.T) {
	key, public := newKey(t)
	v := newVerifier(t, public)
	for payload, want := range map[string]string{
		`{"p":{"manage":{"prefix":["app-"]}}}`:                           "app- APP-1",
		`{"p":{"manage":{"prefix":["app-","oth"]}}}`:                     "app- APP-1 other",
		`{"a":"ro","p":{"manage":{"prefix":["app-"]}}}`:                  "",
		`{"A":"ro","p":{"manage":{"prefix":["app-"]}}}`:                  "",
		`{"p":{"Manage":{"prefix":["app-"]}}}`:                           "",
		`{"p":{"manage":{"prefix":["a"]},"MANAGE":{"prefix":["app-"]}}}`: "app- APP-1",
		`{"p":{"manage":{"prefix":[""]}}}`:                               "",
		`{"p":{"manage":{"ns":["app"]}}}`:                                "",
		`{"p":{"rw":{"prefix":["app-"]}}}`:                               "",
		`{"a":"rw"}`:                                                     "",
	} {
		if got := manages(must(v.Verify(sign(key, plainHeader, payload)))); got != want {
			t.Errorf("%s manages %q, want %q", payload, got, want)
		}
	}
	own := must(v.Verify(sign(key, plainHeader, `{"p":{"manage":true,"rw":{"ns":["acme"]}}}`)))
	if rights(own) != "rw -" || own.IsManager() {
		t.Errorf("beside an application's own claim, a token allows %q", rights(own))
	}

	minted := must(v.Verify(must(Mint(key, Scope{Prefix: "App-", Manage: true}))))
	if manages(minted) != "app- APP-1" || access(minted, "app-1") != "rw" || minted.Admin() == nil {
		t.Errorf("the minted token manages %q", manages(minted))
	}
	for cause, scope := range map[string]Scope{"read-only": {Prefix: "a", Manage: true, ReadOnly: true}, "--prefix": {All: true, Manage: true}} {
		if _, err := Mint(key, scope); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: %v", scope, err)
		}
	}
}
