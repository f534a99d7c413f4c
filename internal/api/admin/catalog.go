package admin

import (
	"net/http"
	"time"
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
	// A reader that stalls must not keep memory that tenants need.
	memory.CutOffWith(func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
	return newRowLines(w).whole(rows)
}
