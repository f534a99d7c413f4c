package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

func (h *handler) fork(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		To string  `json:"to"`
		At *string `json:"at"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if body.To == "" {
		return nil, badRequest(`a fork needs a name: send {"to": "NAME"}`)
	}
	var at time.Time
	to, err := call.ObjectName(body.To)
	if err == nil && body.At != nil {
		at, err = ParseTime(*body.At, time.Now())
	}
	if err == nil {
		err = h.turns.run(r.Context(), func() error { return h.History.Fork(r.Context(), name, to, at) })
	}
	return map[string]any{"name": to, "from": name}, err
}

func (h *handler) restore(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		At string `json:"at"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if body.At == "" {
		return nil, badRequest(`a restore needs a time: send {"at": "TIME"}`)
	}
	ctx := r.Context()
	at, err := ParseTime(body.At, time.Now())
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := h.turns.run(ctx, func() error { return h.History.Restore(ctx, name, at) }); err != nil {
		return nil, err
	}
	// Writes went on until the restore took effect. Its manifest says when that was,
	// unless an owner has already moved on from it.
	undoAt := began
	if m, err := h.Cluster.Archive().Manifest(ctx, name); err == nil && !m.Lineage.Empty() && m.Lineage.Starts[0].From.IsZero() {
		undoAt = m.Image.Since.Add(-time.Microsecond)
	}
	return map[string]any{"name": name, "at": at, "undo_at": undoAt.UTC()}, nil
}

func (h *handler) delete(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	purge := q.flag("purge")
	if err := q.done(); err != nil {
		return nil, err
	}
	if r.ContentLength != 0 {
		return nil, badRequest("this route takes no body: to purge, add ?purge=true")
	}
	answer := map[string]any{"name": name, "deleted": true, "purged": purge}
	if err := h.History.Delete(r.Context(), name, purge); err != nil || !purge {
		return answer, err
	}
	if warning := bucket.CheckVersioning(r.Context(), h.Bucket).Warning; warning != "" {
		h.Log.Warn(warning, "purged", name)
		answer["warning"] = warning
	}
	return answer, nil
}

func (h *handler) collect(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readBody(r, &struct{}{}); err != nil {
		return nil, err
	}
	return h.History.Collect(r.Context())
}

func (h *handler) verify(w http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		Prefix   string `json:"prefix"`
		Progress bool   `json:"progress"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if _, err := call.ObjectName(body.Prefix); err != nil && body.Prefix != "" {
		return nil, err
	}
	lines := progressLines{w: w}
	options := history.VerifyOptions{Prefix: body.Prefix, TempDir: h.History.TempDir}
	if body.Progress {
		options.Progress = lines.progress
	}
	var report client.Verification
	err := h.turns.run(r.Context(), func() (err error) {
		report, err = history.Verify(r.Context(), h.Cluster.Archive(), options)
		return err
	})
	return lines.end(report, err)
}
