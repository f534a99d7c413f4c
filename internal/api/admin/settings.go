package admin

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/policy"
)

func readChange(r *http.Request) (change policy.Change, err error) {
	if err := readBody(r, &change); err != nil {
		return nil, err
	}
	if change == nil {
		return nil, badRequest(`the body must be a JSON object of settings, such as {"block": "writes"}`)
	}
	return change, change.Check()
}

func (h *handler) set(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	change, err := readChange(r)
	if err != nil {
		return nil, err
	}
	return h.changeSettings(r.Context(), name, change)
}

func (h *handler) changeSettings(ctx context.Context, name string, change policy.Change) (any, error) {
	if _, err := h.existing(ctx, name); err != nil {
		return nil, err
	}
	pending, err := h.Policy.Set(ctx, name, change)
	if err != nil {
		return nil, err
	}
	// A delete that came in between found nothing to drop, and the name's next object would inherit this.
	if _, err := h.existing(ctx, name); call.HasCode(err, call.CodeNotFound) {
		if err := h.dropSettings(ctx, name); err != nil {
			return nil, err
		}
		return nil, err
	}
	h.auditChange("object", name, change)
	return client.Applied{Settings: h.Policy.Settings(name), Pending: pending}, nil
}

func (h *handler) setPrefix(_ http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	change, err := readChange(r)
	if err != nil {
		return nil, err
	}
	pending, err := h.Policy.SetPrefix(r.Context(), prefix, change)
	if err != nil {
		return nil, err
	}
	h.auditChange("prefix", prefix, change)
	return client.Applied{Settings: h.Policy.PrefixSettings(prefix), Pending: pending}, nil
}

func (h *handler) auditChange(kind, name string, change policy.Change) {
	if text, err := json.Marshal(change); err == nil && len(change) > 0 {
		h.Log.Info("changed settings", kind, name, "change", string(text))
	}
}

func (h *handler) prefix(_ http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	return h.Policy.PrefixSettings(prefix), readQuery(r).done()
}

func (h *handler) prefixes(_ http.ResponseWriter, r *http.Request) (any, error) {
	return map[string]any{"prefixes": h.Policy.Prefixes()}, readQuery(r).done()
}

func (h *handler) dropSettings(ctx context.Context, name string) error {
	if err := h.Policy.Drop(ctx, name); err != nil {
		return call.Fail(call.CodeOutcomeUnknown, "%s is gone, but its settings may remain; mend the cause, and delete it again: %v", name, err)
	}
	return nil
}

// deed is something that protected refuses.
type deed string

const (
	deleting  deed = "deleted"
	purging   deed = "purged"
	restoring deed = "restored"
	replacing deed = "replaced"
)

// checkUnprotected asks the bucket, since a node that missed a notice must not destroy anything.
func (h *handler) checkUnprotected(ctx context.Context, name string, what deed) error {
	settings, err := h.Policy.FreshSettings(ctx, name)
	if err != nil || !settings.Protected {
		return err
	}
	source := settings.Sources["protected"]
	switch _, err := h.existing(ctx, name); {
	case err == nil:
		return call.Fail(call.CodeBlocked, "%s is protected (set on the %s), so it cannot be %s: first run `covey set %[1]s protected=false`", name, source, what)
	case !call.HasCode(err, call.CodeNotFound):
		return err
	case what == purging && source != client.SourceObject:
		// With no object there is nothing to lose but its history.
		return call.Fail(call.CodeBlocked, "the history of %s is protected (set on the %s): to purge it, restore it and run `covey set %[1]s protected=false`", name, source)
	}
	return nil
}
