package admin

import (
	"net/http"

	"github.com/coveydb/covey/client"
)

const usualSlots, maxSlots = 100, 500

// pastRoutes look at an object's history, and change nothing.
func (h *handler) pastRoutes() map[string]methods {
	return map[string]methods{
		"objects/{name}/operations": {http.MethodGet: named(h.operations)},
		"objects/{name}/commits":    {http.MethodGet: named(h.commits)},
	}
}

func (h *handler) operations(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	limit := q.limit(usualPage, maxPage)
	if err := q.done(); err != nil {
		return nil, err
	}
	return h.History.Operations(r.Context(), name, limit)
}

func (h *handler) commits(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	from, to, slots := q.moment("from"), q.moment("to"), q.count("slots", usualSlots, maxSlots)
	if err := q.done(); err != nil {
		return nil, err
	}
	var found client.Commits
	err := h.looks.run(r.Context(), func() (err error) {
		found, err = h.History.Commits(r.Context(), name, from, to, slots)
		return err
	})
	return found, err
}
