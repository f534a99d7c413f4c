package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

const (
	revokeRoute = "revoke"
	// maxRevokeBytes has room for the longest token.
	maxRevokeBytes = 2 * maxBodyBytes
)

func (h *handler) revoke(_ http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		Token  *string `json:"token"`
		Object *string `json:"object"`
	}
	// The error is logged, so it quotes nothing of a request that may hold a token anywhere.
	if readBodyUpTo(r, maxRevokeBytes, &body) != nil || (body.Token == nil) == (body.Object == nil) {
		return nil, badRequest(`send either {"token": "TOKEN"} or {"object": "NAME"} as the body, and no parameters`)
	}
	if body.Token != nil {
		return h.revokeToken(r.Context(), strings.TrimSpace(*body.Token))
	}
	name, err := call.ObjectName(*body.Object)
	if err != nil {
		return nil, err
	}
	return h.revokeObject(r.Context(), name)
}

func (h *handler) revokeToken(ctx context.Context, token string) (revoked client.Revoked, err error) {
	if token == "" {
		return revoked, badRequest("the token to revoke is empty")
	}
	if !strings.Contains(token, ".") {
		return revoked, badRequest("that is not a token: to revoke those of an object, give --object NAME, or {\"object\": NAME}")
	}
	identity, err := h.Auth.Identify(token)
	if err != nil {
		return revoked, err
	}
	revoked.Fingerprint = identity.Fingerprint
	// JSON has no time outside these years.
	if year := identity.Expires.Year(); year >= 1 && year <= 9999 {
		revoked.Expires = identity.Expires
	}
	if revoked.Pending, err = h.Policy.RevokeToken(ctx, identity.Fingerprint, identity.Expires); err == nil {
		h.Log.Info("revoked a token", "fingerprint", identity.Fingerprint)
	}
	return revoked, err
}

func (h *handler) revokeObject(ctx context.Context, name string) (revoked client.Revoked, err error) {
	revoked.Object = name
	if revoked.IssuedBefore, revoked.Pending, err = h.Policy.RevokeObject(ctx, name); err == nil {
		h.Log.Info("revoked an object's tokens", "object", name, "issued_before", revoked.IssuedBefore.Format(time.RFC3339))
	}
	return revoked, err
}
