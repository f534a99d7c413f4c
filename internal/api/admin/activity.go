package admin

import (
	"cmp"
	"net/http"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/activity"
)

const (
	usualTopObjects, maxTopObjects = 20, 500
	usualQueries, maxQueries       = 100, 1000
)

func (h *handler) activityRoutes() map[string]methods {
	return map[string]methods{
		"top":                 {http.MethodGet: h.top},
		"queries":             {http.MethodGet: h.queries},
		"queries/{id}/cancel": {http.MethodPost: h.cancel},
	}
}

func (h *handler) top(_ http.ResponseWriter, r *http.Request) (any, error) {
	q := readQuery(r)
	sort, limit, text := cmp.Or(q.text("sort"), "run"), q.limit(usualTopObjects, maxTopObjects), q.text("interval")
	interval, err := time.ParseDuration(cmp.Or(text, "1s"))
	if err != nil {
		q.fail("interval is a duration such as 500ms or 2s, not %q", text)
	}
	if err := q.done(); err != nil {
		return nil, err
	}
	return h.Activity.Top(r.Context(), activity.TopQuestion{Sort: sort, Limit: limit, Interval: interval})
}

func (h *handler) queries(_ http.ResponseWriter, r *http.Request) (any, error) {
	q := readQuery(r)
	object, limit := q.text("object"), q.limit(usualQueries, maxQueries)
	err := q.done()
	if err == nil && object != "" {
		object, err = call.ObjectName(object)
	}
	if err != nil {
		return nil, err
	}
	return h.Activity.Queries(r.Context(), activity.QueriesQuestion{Object: object, Limit: limit}), nil
}

func (h *handler) cancel(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := readBody(r, &struct{}{}); err != nil {
		return nil, err
	}
	id := r.PathValue("id")
	return map[string]any{"id": id, "cancelled": true}, h.Activity.Cancel(r.Context(), id)
}
