package admin

import (
	"net/http"
	"strings"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/call"
)

// managedRoutes are all that a token which manages a prefix may use. Each has a name, or a prefix,
// that admit checks. Their actions call permit for every object that they touch.
var managedRoutes = map[string]bool{
	"POST objects/{name}/create":   true,
	"POST objects/{name}/fork":     true,
	"POST objects/{name}/restore":  true,
	"GET objects/{name}/export":    true,
	"DELETE objects/{name}":        true,
	"POST prefixes/{name}/delete":  true,
	"POST prefixes/{name}/restore": true,
	"POST prefixes/{name}/export":  true,

	"POST " + NamespacesPath + "{name}/create":    true,
	"POST " + NamespacesPath + "{name}/fork/{to}": true,
	"DELETE " + NamespacesPath + "{name}":         true,
}

// admit says whether the request's token may use its route.
func (h *handler) admit(r *http.Request) error {
	grant, err := h.Auth.Verify(auth.Bearer(r))
	if err != nil {
		return err
	}
	if err := grant.Admin(); !call.HasCode(err, call.CodeForbidden) {
		return err
	}
	switch managed := managedRoutes[r.Method+" "+strings.TrimPrefix(r.Pattern, Path)]; {
	case managed && grant.IsManager():
		return grant.Manage(r.PathValue("name"))
	case managed:
		return call.Fail(call.CodeForbidden, "%v, or one from `covey token --prefix PREFIX --manage`", call.AsFailure(grant.Admin()).GetMessage())
	case grant.IsManager():
		return call.Fail(call.CodeForbidden, "this needs an admin token: one that manages a prefix can only create, fork, restore, export and delete")
	}
	return grant.Admin()
}

// use is what an order does with an object.
type use int

const (
	exporting use = iota
	changing
)

// permit holds a token that is not an admin's to its prefix, and to the operator's blocks.
// It checks the token anew, so a revocation also stops an order for many objects.
func (h *handler) permit(r *http.Request, name string, what use) error {
	grant, err := h.Auth.Verify(auth.Bearer(r))
	if err != nil {
		return err
	}
	if err := grant.Admin(); !call.HasCode(err, call.CodeForbidden) {
		return err
	}
	if err := grant.Manage(name); err != nil {
		return err
	}
	if block := h.Policy.Settings(name).Block; block == client.BlockAll || block == client.BlockWrites && what == changing {
		return call.Fail(call.CodeBlocked, "%s is blocked by its operator (block=%s), so this needs an admin token", name, block)
	}
	return nil
}

// permitDeed is permit for what protection refuses. It reads the settings from the bucket first.
func (h *handler) permitDeed(r *http.Request, name string, what deed) error {
	if err := h.checkUnprotected(r.Context(), name, what); err != nil {
		return err
	}
	return h.permit(r, name, changing)
}

// permitRevoke is for an order that also revokes tokens, which only an admin may.
func (h *handler) permitRevoke(r *http.Request, revoke bool) error {
	return h.permitOption(r, revoke, "revoking needs an admin token, so nothing was deleted")
}

// permitOption refuses an option that is an admin's alone, if it is given.
func (h *handler) permitOption(r *http.Request, given bool, refusal string) error {
	grant, err := h.Auth.Verify(auth.Bearer(r))
	if err == nil && given && grant.Admin() != nil {
		return call.Fail(call.CodeForbidden, "%s", refusal)
	}
	return err
}
