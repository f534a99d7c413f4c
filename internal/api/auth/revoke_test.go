package auth

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
)

type revoked struct {
	tokens  map[string]bool
	objects map[string]int64
}

func (r revoked) TokenRevoked(fingerprint string) bool { return r.tokens[fingerprint] }
func (r revoked) IssuedBefore(object string) int64     { return r.objects[object] }

func heeding(v *Verifier) revoked {
	r := revoked{map[string]bool{}, map[string]int64{}}
	v.Heed(r)
	return r
}

func TestRevokingAnObjectEndsTheTokensThatNameIt(t *testing.T) {
	key, public := newKey(t)
	v, now := newVerifier(t, public), time.Now().Unix()
	r := heeding(v)
	times := strings.NewReplacer("OLD", fmt.Sprint(now-1), "NEW", fmt.Sprint(now), "AHEAD", fmt.Sprint(now+60))
	for payload, want := range map[string]string{
		`{"id":"acme","iat":OLD}`:                              "ended -",
		`{"id":"acme","iat":OLD.9}`:                            "ended -",
		`{"id":"ACME"}`:                                        "ended -",
		`{"ID":"acme"}`:                                        "ended -",
		`{"id":"acme","admin":true}`:                           "ended -",
		`{"id":"acme","iat":"NEW"}`:                            "ended -",
		`{"id":"acme","IAT":NEW}`:                              "ended -",
		`{"id":"acme","iat":OLD000}`:                           "ended -",
		`{"p":{"ro":{"ns":["acme"]},"rw":{"ns":["other"]}}}`:   "ended rw",
		`{"p":{"rw":{"ns":["other","acme"]}},"iat":OLD}`:       "ended rw",
		`{"p":{"ro":{"ns":["acme"]},"rw":{"prefix":["acm"]}}}`: "ended -",

		`{"id":"acme","iat":NEW}`:          "rw -",
		`{"id":"acme","iat":AHEAD}`:        "rw -",
		`{"id":"other"}`:                   "- rw",
		`{"p":{"rw":{"prefix":["acme"]}}}`: "rw -",
		`{"a":"ro"}`:                       "ro ro",
		`{"admin":true}`:                   "rw rw admin",
	} {
		// The grant is from before, as on a connection that is open.
		clear(r.objects)
		grant := must(v.Verify(sign(key, plainHeader, times.Replace(payload))))
		r.objects["acme"] = now
		if got := strings.ReplaceAll(rights(grant), call.CodeUnauthorized, "ended"); got != want || access(grant, "AcMe") != access(grant, "acme") {
			t.Errorf("%s: %s, want %s", payload, got, want)
		}
	}
}

func TestARevokedTokenEndsHoweverItIsSpelt(t *testing.T) {
	key, public := newKey(t)
	otherKey, otherPublic := newKey(t)
	v := newVerifier(t, public, otherPublic)
	r, token := heeding(v), sign(key, plainHeader, `{"admin":true}`)
	// The signature's last character has four bits that mean nothing, and a line break is skipped.
	end := len(token) - 1
	spellings := []string{token, token[:end] + string(token[end]+1), token[:end] + "\n" + token[end:]}
	var grants []Grant
	for _, spelling := range spellings {
		grants = append(grants, must(v.Verify(spelling)))
	}
	r.tokens[must(v.Identify(spellings[1])).Fingerprint] = true
	for i, spelling := range spellings {
		if _, err := v.Verify(spelling); err == nil || !strings.Contains(err.Error(), "revoked") || rights(grants[i]) != "UNAUTHORIZED UNAUTHORIZED" {
			t.Errorf("spelling %d: %v, and on an open connection %s", i, err, rights(grants[i]))
		}
	}
	if got := rights(must(v.Verify(sign(otherKey, plainHeader, `{"admin":true}`)))); got != "rw rw admin" {
		t.Errorf("the same claims from another key: %s", got)
	}
}

func TestWhatCanBeRevoked(t *testing.T) {
	key, public := newKey(t)
	foreign, _ := newKey(t)
	v := newVerifier(t, public)
	for payload, want := range map[string]int64{`{}`: time.Time{}.Unix(), `{"exp":1000}`: 1000, `{"nbf":4000000000,"exp":4000000001}`: 4000000001} {
		if got := must(v.Identify(sign(key, plainHeader, payload))).Expires.Unix(); got != want {
			t.Errorf("%s expires at %d", payload, got)
		}
	}
	whole := sign(key, plainHeader, `{}`)
	for _, token := range []string{"acme", whole[:len(whole)-2], sign(foreign, plainHeader, `{}`)} {
		if _, err := v.Identify(token); !call.HasCode(err, call.CodeBadRequest) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: %v", token, err)
		}
	}
	if _, err := (*Verifier)(nil).Identify(whole); !call.HasCode(err, call.CodeBadRequest) {
		t.Errorf("with no keys: %v", err)
	}
}
