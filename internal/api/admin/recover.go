package admin

import (
	"net/http"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/rescue"
	"github.com/coveydb/covey/internal/router"
)

func lossNotAccepted() error {
	return badRequest(`recovery may lose acknowledged writes: to go ahead, send {"accept_loss": true}`)
}

func (h *handler) recover(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		AcceptLoss   bool `json:"accept_loss"`
		AcceptDamage bool `json:"accept_damage"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if !body.AcceptLoss {
		return nil, lossNotAccepted()
	}
	before, err := h.existing(r.Context(), name)
	if err == nil {
		err = h.Cluster.Recover(r.Context(), name, router.Recovery{AcceptDamage: body.AcceptDamage})
	}
	if err != nil {
		return nil, err
	}
	after, err := h.Cluster.Inspect(r.Context(), name)
	if err != nil {
		return nil, call.Fail(call.CodeOutcomeUnknown, "%s is open, but whether a loss was accepted could not be read; inspect it: %v", name, err)
	}
	info := h.describe(after)
	return map[string]any{"name": name, "epoch": info.Epoch, "owner": info.Owner, "loss": rescue.LossSince(before, after.Manifest)}, nil
}

func (h *handler) recoverAll(w http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		Prefix       string `json:"prefix"`
		AcceptLoss   bool   `json:"accept_loss"`
		AcceptDamage bool   `json:"accept_damage"`
		Progress     bool   `json:"progress"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if !body.AcceptLoss {
		return nil, lossNotAccepted()
	}
	lines := progressLines{w: w}
	options := rescue.Options{Prefix: body.Prefix, AcceptDamage: body.AcceptDamage, MaxCalls: h.MaxCalls}
	if body.Progress {
		options.Progress = func(p rescue.Progress) {
			// A second run would not name a loss again, so none waits for an end that may not come.
			if p.Loss != nil || p.Failure != nil || lines.due() {
				lines.write(p)
			}
		}
	}
	var report client.Recovery
	err := h.turns.run(r.Context(), func() (err error) {
		report, err = rescue.All(r.Context(), h.Cluster, options)
		return err
	})
	return lines.end(report, err)
}
