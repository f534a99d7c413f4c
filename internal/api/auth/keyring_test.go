package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

const manyKeys = 100

// countingVerifier trusts many keys, and counts its signature checks.
type countingVerifier struct {
	*Verifier
	t       *testing.T
	private []ed25519.PrivateKey
	file    []byte
	checks  int
}

func publicLine(key ed25519.PrivateKey) []byte {
	return []byte(base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey)) + "\n")
}

func newCountingVerifier(t *testing.T) *countingVerifier {
	v := &countingVerifier{t: t}
	for range manyKeys {
		_, key, _ := ed25519.GenerateKey(nil)
		v.private, v.file = append(v.private, key), append(v.file, publicLine(key)...)
	}
	v.Verifier = newVerifier(t, v.file)
	v.checkSignature = func(key ed25519.PublicKey, message, signature []byte) bool {
		v.checks++
		return ed25519.Verify(key, message, signature)
	}
	return v
}

func (v *countingVerifier) want(token string, valid bool, checks int) {
	v.t.Helper()
	v.checks = 0
	if _, err := v.Verify(token); (err == nil) != valid || v.checks != checks {
		v.t.Fatalf("got %v after %d signature checks; want valid=%v after %d", err, v.checks, valid, checks)
	}
}

func TestTokenWithAKeyIDCostsOneCheck(t *testing.T) {
	v := newCountingVerifier(t)
	for _, i := range []int{0, manyKeys / 2, manyKeys - 1} {
		token := must(Mint(v.private[i], Scope{All: true}))
		v.want(token, true, 1)
		v.want(token, true, 0)
	}
	stranger, _ := newKey(t)
	borrowedID := fmt.Sprintf(`{"alg":"EdDSA","kid":%q}`, keyID(v.private[0].Public().(ed25519.PublicKey)))
	v.want(sign(stranger, borrowedID, `{}`), false, 1)
}

func TestKeyOfATokenWithNoKeyIDIsSoughtOnce(t *testing.T) {
	for _, header := range []string{plainHeader, `{"alg":"EdDSA","kid":"the application's own"}`, `{"alg":"EdDSA","kid":7}`} {
		v := newCountingVerifier(t)
		v.want(sign(v.private[0], header, `{"id":"acme"}`), true, manyKeys)
		v.want(sign(v.private[0], header, `{"id":"new"}`), true, 1)
		v.want(sign(v.private[1], header, `{"id":"other"}`), true, manyKeys)
		// Each tenant's key is remembered, though they take turns.
		v.want(sign(v.private[0], header, `{"id":"acme","iat":2}`), true, 1)
		v.want(sign(v.private[1], header, `{"id":"other","iat":2}`), true, 1)
		// A tenant may change keys.
		v.want(sign(v.private[1], header, `{"id":"acme","iat":3}`), true, 2)
	}
}

func TestRefusedTokenIsCheckedOnceForEachKeyFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newCountingVerifier(t)
		expired := sign(v.private[0], plainHeader, `{"exp":1,"id":"acme"}`)
		v.want(expired, false, manyKeys)
		v.want(expired, false, 0)

		next, _ := newKey(t)
		early := sign(next, plainHeader, `{}`)
		v.want(early, false, manyKeys)
		time.Sleep(reloadInterval)
		v.want(early, false, 0)

		write(t, v.path, v.file, publicLine(next))
		time.Sleep(reloadInterval)
		v.want(early, true, 1)
	})
}

func TestKeyIDIsTheJWKThumbprint(t *testing.T) {
	// The example of RFC 8037, appendix A.3.
	key := must(base64.RawURLEncoding.DecodeString("11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"))
	if got := keyID(key); got != "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k" {
		t.Fatal(got)
	}
}
