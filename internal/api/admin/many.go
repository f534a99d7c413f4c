package admin

import (
	"context"
	"net/http"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/many/migrate"
	many "github.com/coveydb/covey/internal/many/query"
)

// maxMigrateBodyBytes leaves room for JSON's escapes.
const maxMigrateBodyBytes = 3 * client.MaxMigrationBytes

// Many is what the routes for migrations and for SQL on many objects need.
type Many struct {
	Migrate *migrate.Service
	Cards   migrate.Cards
	Query   *many.Service
}

func (h *handler) manyRoutes() map[string]methods {
	return map[string]methods{
		"prefixes/{name}/sql":        {http.MethodPost: checked(call.NamePrefix, h.queryAll)},
		"prefixes/{name}/migrate":    {http.MethodPost: checked(call.NamePrefix, h.migrate)},
		"prefixes/{name}/runs/{run}": {http.MethodGet: checked(call.NamePrefix, h.followRun)},
		"prefixes/{name}/stop":       {http.MethodPost: checked(call.NamePrefix, h.stopRun)},
		"prefixes/{name}/schema":     {http.MethodDelete: checked(call.NamePrefix, h.forgetSchema)},
		"schemas":                    {http.MethodGet: h.schemas},
	}
}

func (h *handler) queryAll(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	var body struct {
		sqlBody
		Then    string `json:"then"`
		Partial bool   `json:"partial"`
		Write   bool   `json:"write"`
		Key     string `json:"key"`
	}
	if err := readBodyUpTo(r, maxSQLBodyBytes, &body); err != nil {
		return nil, err
	}
	statement, err := body.statement()
	if err != nil {
		return nil, err
	}
	lines := newRowLines(w)
	question := many.Question{Prefix: prefix, Statement: statement, Then: body.Then, Partial: body.Partial, Write: body.Write, Key: body.Key}
	tally, err := h.Many.Query.Run(r.Context(), question, lines, objectLines{lines})
	return lines.end(tableEnd{End: true, Objects: tally.Objects, Failed: tally.Failed}, err)
}

// objectLines puts the lines about objects between those of a table.
type objectLines struct{ *rowLines }

func (l objectLines) Failed(f client.ObjectFailure) { l.write(map[string]any{"failure": f}) }
func (l objectLines) Progress(done, total int)      { l.progress(done, total, "") }

func (h *handler) migrate(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	var order migrate.Order
	if err := readBodyUpTo(r, maxMigrateBodyBytes, &order); err != nil {
		return nil, err
	}
	lines := &progressLines{w: w}
	return lines.end(h.Many.Migrate.Migrate(r.Context(), prefix, order, lines.run))
}

// run writes a run that is under way, without its lists.
func (p *progressLines) run(run client.MigrationRun) {
	if run.Canaries, run.Failures = nil, []client.ObjectFailure{}; p.due() {
		p.write(run)
	}
}

func (h *handler) followRun(w http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	lines := &progressLines{w: w}
	return lines.end(h.Many.Migrate.Follow(r.Context(), prefix, r.PathValue("run"), lines.run))
}

func (h *handler) stopRun(_ http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	if err := readBody(r, &struct{}{}); err != nil {
		return nil, err
	}
	return h.Many.Migrate.Stop(r.Context(), prefix)
}

func (h *handler) forgetSchema(_ http.ResponseWriter, r *http.Request, prefix string) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	return map[string]any{"prefix": prefix, "forgotten": true}, h.Many.Migrate.Forget(r.Context(), prefix)
}

func (h *handler) schemas(_ http.ResponseWriter, r *http.Request) (any, error) {
	q := readQuery(r)
	prefix := q.partialName("prefix")
	if err := q.done(); err != nil {
		return nil, err
	}
	all, err := h.Many.Migrate.Schemas(r.Context(), prefix, h.Many.Cards)
	return map[string]any{"schemas": all}, err
}

// createIfUnderSchema makes an object that is to be born migrated, and reports whether the name is such a one's.
func (h *handler) createIfUnderSchema(ctx context.Context, name string) (bool, error) {
	if h.Many.Migrate == nil || !h.Many.Migrate.Covers(name) {
		return false, nil
	}
	if _, err := h.History.Create(ctx, name, history.Origin{}); !call.HasCode(err, call.CodeExists) {
		return true, err
	}
	return true, nil
}
