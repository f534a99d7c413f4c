package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// NamespacesPath is where the handler is also mounted, for scripts that were written for libSQL's admin API.
const NamespacesPath = "/v1/namespaces/"

func (h *handler) namespaceRoutes() map[string]methods {
	return map[string]methods{
		"{name}":           {http.MethodDelete: named(h.deleteNamespace)},
		"{name}/create":    {http.MethodPost: named(h.createNamespace)},
		"{name}/fork/{to}": {http.MethodPost: named(h.forkNamespace)},
		"{name}/stats":     {http.MethodGet: named(h.namespaceStats)},
	}
}

// basicAsBearer takes a token from where libSQL has its admin key: after "basic", and not encoded.
func basicAsBearer(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "basic") {
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer "+token)
		}
		next.ServeHTTP(w, r)
	}
}

func (h *handler) createNamespace(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var options namespaceOptions
	if err := readBody(r, &options); err != nil {
		return nil, err
	}
	sizeMB, err := options.check()
	if err != nil {
		return nil, err
	}
	if sizeMB == 0 {
		return h.makeObject(r, name, history.Origin{}, nil)
	}
	limit := policy.Change{"max_size_mb": json.RawMessage(strconv.FormatUint(sizeMB, 10))}
	if err := limit.Check(); err != nil {
		return nil, badRequest("max_db_size is too large: %s", httpx.Failure(err).GetMessage())
	}
	// An object's own limit would override the one that the operator has set on its prefix.
	if err := h.permitOption(r, true, "max_db_size needs an admin token, so nothing was created"); err != nil {
		return nil, err
	}
	created, err := h.makeObject(r, name, history.Origin{}, nil)
	if err != nil {
		return nil, err
	}
	if _, err := h.changeSettings(r.Context(), name, limit); err != nil {
		return nil, call.Fail(call.CodeOutcomeUnknown, "%s was created, but may lack its limit; run `covey set %[1]s max_size_mb=%d`: %s", name, sizeMB, httpx.Failure(err).GetMessage())
	}
	return created, nil
}

func (h *handler) forkNamespace(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		Timestamp *string `json:"timestamp"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	origin := history.Origin{From: name}
	to, err := call.ObjectName(r.PathValue("to"))
	if err == nil && body.Timestamp != nil {
		origin.At, err = parseTimestamp(*body.Timestamp)
	}
	if err != nil {
		return nil, err
	}
	return h.makeObject(r, to, origin, nil)
}

// parseTimestamp also reads libSQL's form, which is in UTC and has no zone.
func parseTimestamp(text string) (time.Time, error) {
	if at, err := call.ParseTime(text+"Z", time.Now()); err == nil {
		return at, nil
	}
	return call.ParseTime(text, time.Now())
}

// deleteNamespace never purges, though libSQL does unless it is told to keep the backup.
func (h *handler) deleteNamespace(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	body := struct {
		KeepBackup bool `json:"keep_backup"`
	}{KeepBackup: true}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if !body.KeepBackup {
		return nil, badRequest("keep_backup cannot be false, since this route keeps the history: to destroy that too, run `covey delete %s --purge`", name)
	}
	return map[string]any{"name": name, "deleted": true, "purged": false}, h.deleteObject(r, name, false, false)
}

// namespaceStats leaves out the figures of libSQL's that Covey does not keep.
func (h *handler) namespaceStats(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	status, err := h.Cluster.Inspect(r.Context(), name)
	if err != nil {
		return nil, unread(err)
	}
	ctx, cancel := context.WithTimeout(r.Context(), detailTimeout)
	defer cancel()
	var info client.ObjectInfo
	h.measure(ctx, status, &info)
	return map[string]any{
		"rows_written_count": status.Usage.RowsWritten, "storage_bytes_used": info.SizeBytes, "elapsed_ms": float64(status.Usage.Run.Microseconds()) / 1000,
	}, nil
}
