package admin

import (
	"context"
	"net/http"
	"strconv"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/sql/method"
)

// inspectedCalls is how many of them inspect shows.
const inspectedCalls = 10

func (h *handler) reactRoutes() map[string]methods {
	return map[string]methods{
		"objects/{name}/calls":            {http.MethodGet: named(h.listCalls)},
		"objects/{name}/calls/{id}/retry": {http.MethodPost: named(h.orderCalls(false))},
		"objects/{name}/calls/{id}":       {http.MethodDelete: named(h.orderCalls(true))},
		"prefixes/{name}/positions":       {http.MethodGet: checked(call.NamePrefix, h.positions)},
	}
}

// glancer reads an object without waking it.
type glancer struct{ Cluster }

func (g glancer) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	return g.Glance(ctx, request, emit)
}

func (h *handler) listCalls(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	limit := q.limit(usualPage, maxPage)
	if err := q.done(); err != nil {
		return nil, err
	}
	return method.List(r.Context(), glancer{h.Cluster}, name, limit)
}

// scheduledCalls is nil if there are none, or if only waking the object could tell.
func (h *handler) scheduledCalls(ctx context.Context, status node.ObjectStatus) *client.ScheduledCalls {
	if p, m := status.Progress, status.Manifest; p == nil && (!m.Sealed || !m.Card.Schedules) || p != nil && !p.Schedules {
		return nil
	}
	found, err := method.List(ctx, glancer{h.Cluster}, status.Manifest.Name, inspectedCalls)
	if err != nil || len(found.Calls) == 0 {
		return nil
	}
	return &found
}

func (h *handler) orderCalls(drop bool) namedAction {
	return func(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
		if err := readQuery(r).done(); err != nil {
			return nil, err
		}
		text, order := r.PathValue("id"), method.Order{Drop: drop}
		if text != client.AllSetAside {
			if order.ID, _ = strconv.ParseInt(text, 10, 64); order.ID <= 0 {
				return nil, badRequest("%.40q is neither the id of a call nor %q", text, client.AllSetAside)
			}
		}
		count, err := method.Obey(r.Context(), h.Cluster, name, order)
		if err == nil && count == 0 && order.ID != 0 {
			return nil, call.Fail(call.CodeNotFound, "%s has no scheduled call %d: it may have been made", name, order.ID)
		}
		return map[string]int{"calls": count}, err
	}
}
