package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
)

func TestEachKeyComesFromTheObjectElseTheLongestPrefix(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		n := m[0]
		w.want("defaults", n.Settings("free-eu-a"), "{none 0 0 false deferred false map[] map[]}")
		n.set("free-*", `{"block": "writes", "max_size_mb": 10, "max_calls_per_sec": 5, "protected": true, "labels": {"plan": "free", "region": "us"}}`)
		n.set("free-eu-*", `{"max_size_mb": 20, "labels": {"region": "eu"}}`)
		n.set("free-eu-a", `{"begin": "immediate", "labels": {"id": "7"}}`)
		got := n.Settings("free-eu-a")
		w.want("sources", got.Sources, "map[begin:object block:prefix free- label.id:object label.plan:prefix free- label.region:prefix free-eu- "+
			"max_calls_per_sec:prefix free- max_size_mb:prefix free-eu- protected:prefix free-]")
		got.Sources = nil
		w.want("merged", got, "{writes 20 5 true immediate false map[id:7 plan:free region:eu] map[]}")
		w.want("rules", n.Rules("free-eu-a"), engine.Rules{BlockWrites: true, MaxBytes: 20 << 20, BeginImmediate: true})
		w.want("a name shorter than the prefixes", n.Rules("free"), engine.Rules{})
		w.want("may create", fmt.Sprint(n.MayCreate("free-b"), n.MayCreate("paid-b")), "false true")

		n.set("free-eu-a", `{"block": "none", "max_size_mb": 0, "max_calls_per_sec": 0, "protected": false, "begin": null}`)
		w.want("overridden", fmt.Sprint(n.Rules("free-eu-a"), n.Metered("free-eu-a"), n.Settings("free-eu-a").Protected), "{false 0 false false} false false")
		n.set("free-eu-a", `{"max_size_mb": null, "labels": {"id": null, "plan": "trial"}}`)
		w.want("unset", fmt.Sprint(n.Settings("free-eu-a").MaxSizeMB, n.Settings("free-eu-a").Labels), "20 map[plan:trial region:eu]")

		n.set("free-eu-*", `{"max_size_mb": null, "labels": null}`)
		w.want("prefixes that set something", len(n.Prefixes()), 1)
		w.want("drop", n.Drop(t.Context(), "free-eu-a"), nil)
		w.want("dropped", n.Settings("free-eu-a"), n.PrefixSettings("free-"))
	})
}

func TestBadChangesChangeNothing(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		for body, part := range map[string]string{
			`{"blok": "all"}`:                                       `no setting "blok"`,
			`{"block": "ALL"}`:                                      `none, writes or all, not "ALL"`,
			`{"block": true}`:                                       "none, writes or all",
			`{"block": "all", "begin": "later"}`:                    "deferred or immediate",
			`{"max_size_mb": -1}`:                                   "whole number",
			`{"max_size_mb": 1.5}`:                                  "whole number",
			`{"max_size_mb": 9007199254740993}`:                     "whole number",
			`{"max_calls_per_sec": "5"}`:                            "whole number",
			`{"protected": "yes"}`:                                  "true or false",
			`{"labels": ["a"]}`:                                     "an object",
			`{"labels": {"a": 1}}`:                                  "are text",
			`{"labels": {"a b": "c"}}`:                              "a label's name",
			`{"labels": {"a\n": "c"}}`:                              "a label's name",
			`{"labels": {"a": ""}}`:                                 "or unset it",
			`{"labels": {"a": "\u001b[2J"}}`:                        "control character",
			`{"labels": {"a": "` + strings.Repeat("x", 256) + `"}}`: "1 to 255",
		} {
			_, err := m[0].try("a", body)
			w.wantFailure(err, call.CodeBadRequest, part)
		}
		w.want("requests", w.count(), "")

		for i := range maxLabels {
			m[0].set("a", fmt.Sprintf(`{"labels": {"l%d": "x"}}`, i))
		}
		_, err := m[0].try("a", `{"block": "all", "labels": {"more": "x"}}`)
		w.wantFailure(err, call.CodeLimitExceeded, "at most 16")
		w.wantBlock("a", "none", m...)
		m[0].set("a", `{"labels": {"more": "x", "l0": null}}`)
	})
}

func TestLevelOneTakesNoWrite(t *testing.T) {
	inWorld(t, 0, func(t *testing.T, w *world, _ []*member) {
		level := format.At(format.First)
		n := w.join(must(Load(t.Context(), Options{Bucket: w.bucket, Level: level})))
		_, err := n.try("a", `{"block": "all"}`)
		w.wantFailure(err, call.CodeBadRequest, "need format level 2")
		_, _, err = n.RevokeObject(t.Context(), "a")
		w.wantFailure(err, call.CodeBadRequest, "need format level 2")
		w.want("a delete", n.Drop(t.Context(), "a"), nil)
		w.want("keys", w.bucket.Keys(""), "[]")
		level.Raise(format.Packed)
		n.set("a", `{"block": "all"}`)
	})
}

// A change to the hash or the layout would silently lift what is stored.
func TestTheFormatStays(t *testing.T) {
	inWorld(t, 0, func(t *testing.T, w *world, _ []*member) {
		const stored = `{"version":2,"crc32c":1805061929,"record":{"key":"policy/12","serial":3,"nonce":7,"settings":{"acme":{"block":"writes","max_size_mb":5,"max_calls_per_sec":0,"protected":true,"begin":"immediate","labels":{"plan":"free"}}},"issued_before":{"acme":1700000000},"tokens":{"ab12":0}}}`
		must(w.bucket.Swap(t.Context(), "policy/12", []byte(stored), ""))
		s := must(w.load())
		w.want("rules", s.Rules("acme"), engine.Rules{BlockWrites: true, MaxBytes: 5 << 20, BeginImmediate: true})
		w.want("revocation", s.IssuedBefore("acme"), 1700000000)
		w.want("written again", string(s.shards[shardOf("acme")].Load().encode(format.Packed)), stored)
	})
}

func TestRevocations(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world, m []*member) {
		for range 10 {
			pass(100 * time.Millisecond)
			began := time.Now()
			_, _, err := m[0].RevokeObject(t.Context(), "a")
			w.want("revoke", err, nil)
			before := m[1].IssuedBefore("a")
			w.want("a token from just before ends", began.Add(issuerSkew).Unix() < before, true)
			w.want("one from just after works", time.Now().Add(-issuerSkew).Unix() >= before, true)
		}
		m[0].set("a", `{"block": "all"}`)
		w.want("drop", m[0].Drop(t.Context(), "a"), nil)
		w.want("revoked after a delete, and another object", fmt.Sprint(m[1].IssuedBefore("a") > 0, m[1].IssuedBefore("b")), "true 0")

		must(m[0].RevokeToken(t.Context(), "lasting", time.Time{}))
		must(m[0].RevokeToken(t.Context(), "brief", time.Now().Add(time.Hour)))
		rewrite := func() string {
			for _, fingerprint := range []string{"lasting", "brief"} {
				must(m[1].write(t.Context(), shardOf(fingerprint), func(*shard) error { return nil }))
			}
			return fmt.Sprint(m[0].TokenRevoked("lasting"), m[0].TokenRevoked("brief"), m[0].TokenRevoked("other"))
		}
		pass(time.Hour + time.Minute)
		w.want("just past the expiry", rewrite(), "true true false")
		pass(expiryGrace)
		w.want("long past it", rewrite(), "true false false")
	})
}
