package admin

import (
	"net/http"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/maintain/balance"
)

func (h *handler) nodes(_ http.ResponseWriter, r *http.Request) (any, error) {
	q := readQuery(r)
	load := q.flag("load")
	if err := q.done(); err != nil {
		return nil, err
	}
	return h.Health.Status(r.Context(), load), nil
}

func (h *handler) health(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	return h.Health.Check(r.Context()), nil
}

func (h *handler) canStop(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	return h.Health.CanStop(r.Context(), r.PathValue("node"))
}

func (h *handler) drain(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readBody(r, &struct{}{}); err != nil {
		return nil, err
	}
	return h.Retire.Drain(r.Context(), r.PathValue("node"))
}

func (h *handler) remove(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	name := r.PathValue("node")
	return map[string]any{"node": name, "removed": true}, h.Retire.Remove(r.Context(), name)
}

func (h *handler) move(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		Node string `json:"node"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if body.Node == "" {
		return nil, badRequest(`say where it should go: {"node": NAME}`)
	}
	return h.Balance.Move(r.Context(), name, body.Node)
}

func (h *handler) rebalance(w http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		DryRun   bool    `json:"dry_run"`
		Rate     float64 `json:"rate"`
		Progress bool    `json:"progress"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if body.Rate != 0 && (body.Rate < balance.MinRate || body.Rate > balance.MaxRate) {
		return nil, badRequest("rate is from %v to %v objects a second, not %v", balance.MinRate, balance.MaxRate, body.Rate)
	}
	lines, options := progressLines{w: w}, client.RebalanceOptions{DryRun: body.DryRun, Rate: body.Rate}
	if body.Progress {
		options.Progress = func(done, total int) { lines.progress(done, total, "") }
	}
	return lines.end(h.Balance.Rebalance(r.Context(), options))
}
