package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/tenant/policy"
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
	err = h.turns.run(ctx, func() error {
		if err := h.checkUnprotected(ctx, name, restoring); err != nil {
			return err
		}
		return h.History.Restore(ctx, name, at)
	})
	if err != nil {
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
		if err == nil && body.Prefix == "" {
			_ = h.Policy.Mend(r.Context()) // what it cannot mend is reported next
			err = policy.Verify(r.Context(), h.Bucket, &report)
		}
		return err
	})
	return lines.end(report, err)
}
