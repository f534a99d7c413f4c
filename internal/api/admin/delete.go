package admin

import (
	"context"
	"net/http"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
)

func (h *handler) delete(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	purge, revoke := q.flag("purge"), q.flag("revoke")
	if err := q.done(); err != nil {
		return nil, err
	}
	if r.ContentLength != 0 {
		return nil, badRequest("this route takes no body: to purge, add ?purge=true")
	}
	if err := h.permitRevoke(r, revoke); err != nil {
		return nil, err
	}
	if err := h.deleteObject(r, name, purge, revoke); err != nil {
		return nil, err
	}
	answer := map[string]any{"name": name, "deleted": true, "purged": purge}
	if revoke {
		answer["revoked"] = true
	}
	if purge {
		if warning := h.purgeWarning(r.Context(), name); warning != "" {
			answer["warning"] = warning
		}
	}
	return answer, nil
}

func deletion(purge bool) deed {
	if purge {
		return purging
	}
	return deleting
}

func (h *handler) deleteObject(r *http.Request, name string, purge, revoke bool) error {
	ctx := r.Context()
	if err := h.permitDeed(r, name, deletion(purge)); err != nil {
		return err
	}
	// The tokens go first, or one of them could create the object again in between.
	if revoke {
		if err := h.revokeBeforeDelete(ctx, name, purge); err != nil {
			return err
		}
	}
	err := h.deleteWithSettings(ctx, name, purge)
	if err != nil && revoke {
		failure := httpx.Failure(err)
		return call.Fail(failure.GetCode(), "the tokens of %s are revoked, but: %s", name, failure.GetMessage())
	}
	return err
}

// purgeWarning is empty unless the bucket keeps what a purge deletes.
func (h *handler) purgeWarning(ctx context.Context, purged string) string {
	warning := bucket.CheckVersioning(ctx, h.Bucket).Warning
	if warning != "" {
		h.Log.Warn(warning, "purged", purged)
	}
	return warning
}

// revokeBeforeDelete revokes nothing for a name that the delete will not find.
func (h *handler) revokeBeforeDelete(ctx context.Context, name string, purge bool) error {
	m, err := h.Cluster.Archive().Manifest(ctx, name)
	switch {
	case err != nil:
		return unread(err)
	case m.Exists() || purge && m.Deleted:
		_, err = h.revokeObject(ctx, name)
		return err
	}
	return call.Fail(call.CodeNotFound, "there is no object named %q, and nothing was revoked: `covey token revoke --object` needs none", name)
}

// deleteWithSettings also drops the settings that an earlier delete left behind.
func (h *handler) deleteWithSettings(ctx context.Context, name string, purge bool) error {
	err := h.History.Delete(ctx, name, purge)
	if err == nil || call.HasCode(err, call.CodeNotFound) {
		if err := h.dropSettings(ctx, name); err != nil {
			return err
		}
	}
	return err
}
