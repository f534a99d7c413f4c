package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/many/catalog"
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

// reach is how far an object's feed goes. If that is unsure, as of an orphan, it is no position that a reader can have.
type reach struct {
	mark   follow.Mark
	unsure bool
}

func (r reach) String() string {
	if r.unsure {
		return r.mark.String() + "+"
	}
	return r.mark.String()
}

// positions is made from the catalog, and so costs no request for an object that has not changed.
func (h *handler) positions(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	ctx, lines, poll := r.Context(), progressLines{w: w}, h.Catalog.Poller(prefix)
	for told := (map[string]reach{}); ; {
		entries, err := poll(ctx)
		if err == nil {
			err = h.admit(r)
		}
		if err != nil {
			return lines.end(nil, err)
		}
		now, moved := make(map[string]reach, len(told)), map[string]string{}
		for _, e := range entries {
			if !h.Policy.Rules(e.Name).Capture {
				continue
			}
			now[e.Name] = reach{e.Released, e.State != catalog.Resident && e.State != catalog.Sealed}
			if last, known := told[e.Name]; !known || last != now[e.Name] {
				moved[e.Name] = now[e.Name].String()
			}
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
