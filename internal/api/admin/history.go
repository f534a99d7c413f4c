package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/tenant/policy"
)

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
	at, err := call.ParseTime(body.At, time.Now())
	if err != nil {
		return nil, err
	}
	var done history.Restored
	err = h.turns.run(ctx, func() (err error) {
		if err = h.permitDeed(r, name, restoring); err == nil {
			done, err = h.History.RestoreWithWarning(ctx, name, at)
		}
		return err
	})
	return client.Restored{Name: name, At: at, UndoAt: done.UndoAt, WasDeleted: done.WasDeleted, Warning: done.Warning}, err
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
