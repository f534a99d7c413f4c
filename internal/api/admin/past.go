package admin

import (
	"net/http"
)

// pastRoutes look at an object's history, and change nothing.
func (h *handler) pastRoutes() map[string]methods {
	return map[string]methods{
		"objects/{name}/operations": {http.MethodGet: named(h.operations)},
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
