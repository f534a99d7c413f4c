package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/many/bulk"
)

func (h *handler) bulkRoutes() map[string]methods {
	return map[string]methods{
		"prefixes/{name}/delete":  {http.MethodPost: checked(call.NamePrefix, h.deletePrefix)},
		"prefixes/{name}/restore": {http.MethodPost: checked(call.NamePrefix, h.restorePrefix)},
		"prefixes/{name}/export":  {http.MethodPost: checked(call.NamePrefix, h.exportPrefix)},
	}
}

// selection is the part of a body that every order for a prefix has.
type selection struct {
	DryRun bool            `json:"dry_run"`
	Names  json.RawMessage `json:"names"`
}

func (s selection) order(prefix string) (bulk.Order, error) {
	var names []string
	// An empty list turns into null in many languages, and that must not mean every object.
	if s.Names != nil && (json.Unmarshal(s.Names, &names) != nil || names == nil) {
		return bulk.Order{}, badRequest("names is a list of names, not %.40s: leave it out for every object of the prefix", s.Names)
	}
	return bulk.NewOrder(prefix, names, s.DryRun)
}

// bulkEnd is the last line of an order that has run to its end.
type bulkEnd struct {
	bulk.Totals
	At      time.Time `json:"at,omitzero"`
	Warning string    `json:"warning,omitempty"`
}

func (h *handler) deletePrefix(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	var body struct {
		selection
		Purge  bool `json:"purge"`
		Revoke bool `json:"revoke"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	order, err := body.order(prefix)
	if err == nil {
		err = h.permitRevoke(r, body.Revoke)
	}
	if err != nil {
		return nil, err
	}
	task := bulk.Deletion(h.Cluster.Archive(), body.Purge, func(_ context.Context, name string) error {
		return h.deleteObject(r, name, body.Purge, body.Revoke)
	})
	task.Check = h.foresee(r, deletion(body.Purge))
	lines := progressLines{w: w}
	var end bulkEnd
	end.Totals, err = h.runBulk(r, order, task, func(o client.Outcome) { lines.write(o) })
	if body.Purge && end.Done > 0 {
		end.Warning = h.purgeWarning(r.Context(), prefix+"*")
	}
	return lines.end(end, err)
}

func (h *handler) restorePrefix(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	var body struct {
		selection
		At           string `json:"at"`
		DeletedSince string `json:"deleted_since"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if (body.At == "") == (body.DeletedSince == "") {
		return nil, badRequest(`a restore needs a time: send {"at": "TIME"}, or else {"deleted_since": "TIME"}`)
	}
	if level := h.Level.Level(); level < format.Packed {
		return nil, badRequest("restoring a prefix needs format level %d, which records what is done already, and the cluster is at %d: restore each object by name", format.Packed, level)
	}
	order, err := body.order(prefix)
	if err != nil {
		return nil, err
	}
	at, err := h.reachable(body.At + body.DeletedSince)
	if err != nil {
		return nil, err
	}
	task := bulk.Restore(h.History, at, func(ctx context.Context, name string) (history.Restored, error) {
		return h.restoreInTurn(r, name, func() (history.Restored, error) { return h.History.RestoreOnce(ctx, name, at) })
	})
	if body.DeletedSince != "" {
		task = bulk.Undeletion(h.History, at, func(ctx context.Context, deleted *archive.Manifest) (history.Restored, error) {
			return h.restoreInTurn(r, deleted.Name, func() (history.Restored, error) { return h.History.Undelete(ctx, deleted) })
		})
	}
	task.Check = h.foresee(r, restoring)
	lines := progressLines{w: w}
	totals, err := h.runBulk(r, order, task, func(o client.Outcome) { lines.write(o) })
	return lines.end(bulkEnd{Totals: totals, At: at}, err)
}

func (h *handler) restoreInTurn(r *http.Request, name string, restore func() (history.Restored, error)) (done history.Restored, err error) {
	err = h.turns.run(r.Context(), func() (err error) {
		if err = h.permitDeed(r, name, restoring); err == nil {
			done, err = restore()
		}
		return err
	})
	return done, err
}

func (h *handler) exportPrefix(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	var body struct {
		selection
		At *string `json:"at"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	var at time.Time
	order, err := body.order(prefix)
	if err == nil && body.At != nil {
		at, err = h.reachable(*body.At)
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	files := bulk.NewTar(tarStream{w}, stop)
	task := bulk.Export(h.History, at, files, func(ctx context.Context, name, path string) error {
		return h.turns.run(ctx, func() error { return h.History.Export(ctx, name, at, path) })
	})
	task.Check = func(_ context.Context, name string) error { return h.permit(r, name, exporting) }
	if order.DryRun {
		lines := progressLines{w: w}
		totals, err := h.runBulk(r, order, task, func(o client.Outcome) { lines.write(o) })
		return lines.end(bulkEnd{Totals: totals, At: at}, err)
	}
	_, err = h.runBulk(r.WithContext(ctx), order, task, func(o client.Outcome) { files.Note(o, order.Named()) })
	if err != nil && !files.Begun() {
		return nil, err
	}
	if err := files.End(err); err != nil {
		h.Log.Warn("an export was cut short", "prefix", prefix, "error", err)
	}
	return nil, nil
}

func (h *handler) reachable(text string) (time.Time, error) {
	at, err := call.ParseTime(text, time.Now())
	if err != nil {
		return at, err
	}
	return at, h.History.CheckReach(at)
}

// foresee finds what permitDeed would refuse, and asks the bucket only about an object that seems protected.
func (h *handler) foresee(r *http.Request, what deed) func(context.Context, string) error {
	return func(_ context.Context, name string) error {
		if h.Policy.Settings(name).Protected {
			return h.permitDeed(r, name, what)
		}
		return h.permit(r, name, changing)
	}
}

// runBulk also logs each object, since the request's own line names none.
func (h *handler) runBulk(r *http.Request, order bulk.Order, task bulk.Task, report func(client.Outcome)) (bulk.Totals, error) {
	return order.Run(r.Context(), h.Cluster.Archive(), h.Cluster.Failures(), task, func(o client.Outcome) {
		if !order.DryRun && o.State != client.StateSkipped {
			log := h.Log.With("path", r.URL.Path, "object", o.Name, "from", r.RemoteAddr)
			if o.State == client.StateFailed {
				log.Warn("an order for a prefix failed for one object", "error", o.Message)
			} else {
				log.Info("carried out an order for a prefix on one object")
			}
		}
		report(o)
	})
}

// tarStream becomes a tar at its first byte, so that until then the answer can still be an error.
type tarStream struct{ w http.ResponseWriter }

func (t tarStream) Write(p []byte) (int, error) {
	t.w.Header().Set("Content-Type", "application/x-tar")
	t.w.Header().Set("X-Content-Type-Options", "nosniff")
	httpx.Unbuffered(t.w)
	n, err := stream(t).Write(p)
	if err == nil {
		// Or the end of one file would wait for the next to be built.
		err = http.NewResponseController(t.w).Flush()
	}
	return n, err
}
