package auth

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"os"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// keyring is one content of the key file. It finds a token's signer with few
// signature checks, however many keys there are.
type keyring struct {
	text []byte
	byID map[string]*publicKey
	// byHint has the key that last signed for each token.hint.
	byHint *lru.Cache[digest, *publicKey]
	// unsigned has the tokens that no key signed, since clients repeat them.
	unsigned *lru.Cache[digest, struct{}]

	mu sync.Mutex
	// recent has every key, with the last one that a search found in front.
	recent []*publicKey
}

type publicKey struct {
	id  string
	key ed25519.PublicKey
}

type signatureCheck func(key ed25519.PublicKey, message, signature []byte) bool

// readKeyring returns last, which may be nil, if the file has not changed.
func readKeyring(path string, last *keyring) (*keyring, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("token keys: %w", err)
	}
	if last != nil && bytes.Equal(text, last.text) {
		return last, nil
	}
	keys, err := parsePublicKeys(text)
	if err != nil {
		return nil, fmt.Errorf("token keys in %s: %w", path, err)
	}
	r := &keyring{
		text: text, byID: make(map[string]*publicKey, len(keys)),
		byHint: newCache[digest, *publicKey](), unsigned: newCache[digest, struct{}](),
	}
	// keygen appends, so the last key is the likeliest.
	for _, key := range slices.Backward(keys) {
		if id := keyID(key); r.byID[id] == nil {
			r.byID[id] = &publicKey{id, key}
			r.recent = append(r.recent, r.byID[id])
		}
	}
	return r, nil
}

// signerOf returns the key that signed a token, or nil.
func (r *keyring) signerOf(t *token, check signatureCheck) *publicKey {
	if r.unsigned.Contains(t.digest) {
		return nil
	}
	signed := func(k *publicKey) bool { return k != nil && check(k.key, t.signed, t.signature) }
	signer := r.byID[t.keyID]
	if signer == nil {
		signer = r.search(t.hint, signed)
	} else if !signed(signer) {
		signer = nil
	}
	if signer == nil {
		r.unsigned.Add(t.digest, struct{}{})
	}
	return signer
}

// search tries the likeliest keys first: an Ed25519 signature does not reveal its key.
func (r *keyring) search(hint digest, signed func(*publicKey) bool) *publicKey {
	usual, _ := r.byHint.Get(hint)
	if signed(usual) {
		return usual
	}
	r.mu.Lock()
	keys := slices.Clone(r.recent)
	r.mu.Unlock()
	for _, key := range keys {
		if key != usual && signed(key) {
			r.byHint.Add(hint, key)
			r.moveToFront(key)
			return key
		}
	}
	return nil
}

func (r *keyring) moveToFront(key *publicKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	copy(r.recent[1:], r.recent[:slices.Index(r.recent, key)])
	r.recent[0] = key
}
