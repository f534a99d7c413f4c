package admin

import "net/http"

func (h *handler) catalog(w http.ResponseWriter, r *http.Request) (any, error) {
	var body sqlBody
	if err := readBodyUpTo(r, maxSQLBodyBytes, &body); err != nil {
		return nil, err
	}
	statement, err := body.statement()
	if err != nil {
		return nil, err
	}
	rows, err := h.Catalog.Query(r.Context(), statement)
	if err != nil {
		return nil, err
	}
	return newRowLines(w).whole(rows)
}
