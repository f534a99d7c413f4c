package client

import (
	"context"
	"net/http"
	"time"
)

// Revoked is the result of a revocation.
type Revoked struct {
	// Object is set if its tokens were revoked: those that were issued before IssuedBefore.
	Object       string    `json:"object,omitempty"`
	IssuedBefore time.Time `json:"issued_before,omitzero"`
	// Fingerprint is set if one token was revoked. It is a hash, and opens nothing.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Expires is that token's expiry, if it has one. It may have passed.
	Expires time.Time `json:"expires,omitzero"`
	// Pending names the live nodes that had not confirmed it in time. They follow by themselves.
	Pending []string `json:"pending,omitempty"`
}

// RevokeToken ends one token for good, also on connections that are open.
func (a Admin) RevokeToken(ctx context.Context, token string) (Revoked, error) {
	return a.revoke(ctx, map[string]string{"token": token})
}

// RevokeObjectTokens ends, for one object only, every token that names it and was issued
// until now, or does not say when. A token for a prefix, for all objects or for an admin
// does not name it. It takes about a second, and a token that is minted after that works.
// The object need not exist.
func (a Admin) RevokeObjectTokens(ctx context.Context, name string) (Revoked, error) {
	request := about(http.MethodPost, name, "")
	if request.nameErr != nil {
		return Revoked{}, request.nameErr
	}
	return a.revoke(ctx, map[string]string{"object": request.object})
}

func (a Admin) revoke(ctx context.Context, body map[string]string) (revoked Revoked, err error) {
	err = a.call(ctx, adminRequest{method: http.MethodPost, path: "/revoke", json: body}, &revoked)
	return revoked, err
}
