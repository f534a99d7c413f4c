package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

const usualSlots, maxSlots = 100, 500

// pastRoutes look at an object's history, and change nothing.
func (h *handler) pastRoutes() map[string]methods {
	return map[string]methods{
		"objects/{name}/operations": {http.MethodGet: named(h.operations)},
		"objects/{name}/commits":    {http.MethodGet: named(h.commits)},
		"objects/{name}/sql":        {http.MethodPost: named(h.queryAt)},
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

func (h *handler) queryAt(w http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		sqlBody
		At string `json:"at"`
	}
	if err := readBodyUpTo(r, maxSQLBodyBytes, &body); err != nil {
		return nil, err
	}
	if body.At == "" {
		return nil, badRequest(`this route reads the past, so it needs a time: send {"at": "TIME", "sql": "SQL"}, or use /db/%s/sql for the present`, name)
	}
	at, err := call.ParseTime(body.At, time.Now())
	if err != nil {
		return nil, err
	}
	statement, err := body.statement()
	if err != nil {
		return nil, err
	}
	memory := h.Cluster.Memory().Begin(r.Context(), name)
	defer memory.End()
	var rows *call.Rows
	err = h.looks.run(memory, func() (err error) {
		rows, err = h.History.Query(memory, h.Cluster.Scratch(), name, at, statement)
		return err
	})
	if err != nil {
		return nil, err
	}
	return newRowLines(w).whole(memory, rows)
}
