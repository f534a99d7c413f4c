package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// GenerateKey returns a new key pair, each half as PEM.
func GenerateKey() (privatePEM, publicPEM []byte, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	privateDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	publicDER, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}), nil
}

// LoadPrivateKey reads the PEM file of a key that signs tokens.
func LoadPrivateKey(path string) (ed25519.PrivateKey, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := jwt.ParseEdPrivateKeyFromPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not an Ed25519 private key in PEM: %w", path, err)
	}
	return key.(ed25519.PrivateKey), nil
}

// keyID is a key's JWK thumbprint (RFC 7638), so that other JWT libraries can compute it too.
func keyID(key ed25519.PublicKey) string {
	encode := base64.RawURLEncoding.EncodeToString
	sum := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + encode(key) + `"}`))
	return encode(sum[:])
}

// parsePublicKeys reads any mix of the two forms that libSQL takes: PEM blocks,
// and lines of 32 bytes in URL-safe base64. A line that starts with # is a comment.
func parsePublicKeys(text []byte) (keys []ed25519.PublicKey, err error) {
	for {
		if text = bytes.TrimSpace(text); len(text) == 0 {
			return keys, nil
		}
		var key ed25519.PublicKey
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		switch {
		case line[0] == '#':
			text = rest
			continue
		case bytes.HasPrefix(line, []byte("-----BEGIN")):
			key, rest, err = parsePEMKey(text)
		default:
			key, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(string(line), "= \t\r"))
			if err != nil || len(key) != ed25519.PublicKeySize {
				err = errors.New("it is neither PEM nor 32 bytes in URL-safe base64")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", len(keys)+1, err)
		}
		keys, text = append(keys, key), rest
	}
}

func parsePEMKey(text []byte) (key ed25519.PublicKey, rest []byte, err error) {
	block, rest := pem.Decode(text)
	if block == nil {
		return nil, nil, errors.New("its PEM block is incomplete")
	}
	if block.Type != "PUBLIC KEY" {
		return nil, nil, fmt.Errorf("it is a %q block, and a node takes only public keys", block.Type)
	}
	parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, nil, err
	}
	key, ok := parsed.(ed25519.PublicKey)
	if !ok {
		return nil, nil, errors.New("it is not an Ed25519 key")
	}
	return key, rest, nil
}
