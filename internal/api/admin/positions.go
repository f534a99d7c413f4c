package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	positionsInterval = 250 * time.Millisecond
	// positionsHeartbeat is the longest time between two lines.
	positionsHeartbeat = 10 * time.Second
)

// positionsLine has, at first, every object of the prefix whose changes are recorded. From then on it has
// those that have moved. One that is gone, or no longer recorded, has an empty position.
type positionsLine struct {
	Positions map[string]string `json:"positions"`
}

// positions is made from the catalog, and so costs no request for an object that has not changed.
func (h *handler) positions(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	ctx, lines := r.Context(), progressLines{w: w}
	for told := (map[string]follow.Mark{}); ; {
		entries, err := h.Catalog.Entries(ctx, prefix)
		if err == nil {
			err = h.admit(r)
		}
		if err != nil {
			return lines.end(nil, err)
		}
		now, moved := make(map[string]follow.Mark, len(told)), map[string]string{}
		for _, e := range entries {
			if !h.Policy.Rules(e.Name).Capture {
				continue
			}
			if mark, known := told[e.Name]; !known || mark != e.Released {
				moved[e.Name] = e.Released.String()
			}
			now[e.Name] = e.Released
			delete(told, e.Name)
		}
		for name := range told {
			moved[name] = ""
		}
		if told = now; len(moved) > 0 || time.Since(lines.last) > positionsHeartbeat {
			lines.write(positionsLine{moved})
		}
		if !clock.Sleep(ctx, clock.Real, positionsInterval) {
			return nil, nil
		}
		if err := h.Cluster.Ready(); err != nil {
			return lines.end(nil, call.Fail(call.CodeUnavailable, "%v", err))
		}
	}
}
