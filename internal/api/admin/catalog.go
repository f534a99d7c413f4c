package admin

import (
	"net/http"
)

const catalogRoute = "catalog"

func (h *handler) catalog(w http.ResponseWriter, r *http.Request) (any, error) {
	var body sqlBody
	if err := readBodyUpTo(r, maxSQLBodyBytes, &body); err != nil {
		return nil, err
	}
	statement, err := body.statement()
	if err != nil {
		return nil, err
	}
	memory := h.Catalog.Begin(r.Context())
	defer memory.End()
	rows, err := h.Catalog.Query(memory, statement)
	if err != nil {
		return nil, err
	}
	return newRowLines(w).whole(memory, rows)
}
