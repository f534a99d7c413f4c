package auth

import (
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/internal/call"
)

// jsonObjectInBase64 begins a JWT's header and its claims.
const jsonObjectInBase64 = "eyJ"

// refuse words a refusal: what is wrong, and then what to do. It is shown and logged, so it never quotes the token.
func refuse(format string, args ...any) error {
	return call.Fail(call.CodeUnauthorized, format, args...)
}

func errNoToken() error {
	return refuse("this node needs a token, and the request has none: `covey token` makes one")
}

func errUnreadable(text string) error {
	if strings.Contains(text, jsonObjectInBase64) {
		return errAltered()
	}
	return refuse("that is not a token: a token is one long line of three parts with dots between, as `covey token` prints it")
}

func errAltered() error {
	return refuse("the token has been cut short or altered: copy it again, whole and with nothing around it")
}

// errAlgorithm takes nil for one that has no known name.
func errAlgorithm(method jwt.SigningMethod) error {
	name := "unknown"
	if method != nil {
		name = method.Alg()
	}
	return refuse("the token's algorithm is %s, and this node takes only EdDSA: sign it with an Ed25519 key, as `covey token` does", name)
}

func errBadClaims(cause error) error {
	return refuse("the token's claims are wrong, so its issuer must make another: %v", cause)
}

// errUnsigned is for a signature that fits no key. Only a token that names its key shows whether it was altered.
func errUnsigned(t *token, keys *keyring) error {
	const advice = "make one with this cluster's private key, or add the signer's public key to the file of --auth-keys"
	switch {
	case keys.byID[t.keyID] != nil:
		return errAltered()
	case t.keyID == "":
		return refuse("the token was signed by a key that this node does not trust, or has been altered: %s", advice)
	}
	return refuse("the token was signed by a key that this node does not trust: %s", advice)
}
