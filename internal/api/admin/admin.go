// Package admin serves /admin/: the routes that look at a cluster and manage its
// objects. Its answers are the types of package client. docs/admin.md lists them.
package admin

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/balance"
	"github.com/coveydb/covey/internal/maintain/health"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/maintain/retire"
	"github.com/coveydb/covey/internal/many/catalog"
	"github.com/coveydb/covey/internal/many/expiry"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/scratch"
	"github.com/coveydb/covey/internal/tenant/activity"
	"github.com/coveydb/covey/internal/tenant/policy"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Path is where the handler is mounted.
const Path = "/admin/"

// Cluster is what the routes ask of a [node.Node].
type Cluster interface {
	call.Caller
	Glance(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error)
	Ready() error
	Archive() *archive.Archive
	Failures() *background.Failures
	Memory() *share.Pool
	Scratch() scratch.Space
	Nodes() []node.NodeStatus
	NodeName(id protocol.NodeID) string
	Inspect(ctx context.Context, object string) (node.ObjectStatus, error)
	Recover(ctx context.Context, object string, how router.Recovery) error
}

// Options configure the handler.
type Options struct {
	Cluster  Cluster
	History  *history.Service
	Expiry   *expiry.Service
	Activity *activity.Service
	Catalog  *catalog.Catalog
	Health   *health.Service
	Balance  *balance.Service
	Retire   *retire.Service
	Many     Many
	Policy   *policy.Store
	Level    *format.Current
	// Bucket is asked whether it keeps what a purge deletes, and its policy is verified.
	Bucket bucket.Bucket
	// Limits bound an import.
	Limits engine.Limits
	// MaxCalls is NODE_MAX_CALLS, of which a recovery takes only a share.
	MaxCalls int
	// Auth is nil if the node asks for no token.
	Auth *auth.Verifier
	Log  *slog.Logger
}

type handler struct {
	Options
	turns turns
	// looks are apart from turns, so that a page does not wait for an import.
	looks turns
}

// action answers a request with a value for JSON, or nil if it has answered itself.
type action func(w http.ResponseWriter, r *http.Request) (any, error)

// methods are the actions of one path.
type methods map[string]action

// New returns the handler of every route below [Path] and [NamespacesPath].
func New(options Options) http.Handler {
	h := &handler{Options: options, turns: newTurns("imports, exports, forks, restores, verifications and recoveries"), looks: newTurns("looks at the past")}
	routes := http.NewServeMux()
	all := h.routes()
	maps.Copy(all, h.activityRoutes())
	maps.Copy(all, h.manyRoutes())
	maps.Copy(all, h.bulkRoutes())
	maps.Copy(all, h.reactRoutes())
	maps.Copy(all, h.pastRoutes())
	for path, actions := range all {
		routes.Handle(Path+path, h.serve(actions))
	}
	for path, actions := range h.namespaceRoutes() {
		routes.Handle(NamespacesPath+path, basicAsBearer(h.serve(actions)))
	}
	routes.Handle(NamespacesPath, basicAsBearer(h.serve(nil)))
	routes.Handle("/", h.serve(nil))
	return routes
}

func (h *handler) routes() map[string]methods {
	return map[string]methods{
		"nodes":                  {http.MethodGet: h.nodes},
		"nodes/{node}":           {http.MethodDelete: h.remove},
		"nodes/{node}/drain":     {http.MethodPost: h.drain},
		"nodes/{node}/can-stop":  {http.MethodGet: h.canStop},
		"health":                 {http.MethodGet: h.health},
		"rebalance":              {http.MethodPost: h.rebalance},
		"objects/{name}/move":    {http.MethodPost: named(h.move)},
		"objects":                {http.MethodGet: h.list},
		"objects/{name}":         {http.MethodGet: named(h.inspect), http.MethodPatch: named(h.set), http.MethodDelete: named(h.delete)},
		"objects/{name}/history": {http.MethodGet: named(h.transitions)},
		"objects/{name}/recover": {http.MethodPost: named(h.recover)},
		"objects/{name}/import":  {http.MethodPost: named(h.importObject), http.MethodPut: named(h.importObject)},
		"objects/{name}/export":  {http.MethodGet: named(h.export)},
		"objects/{name}/create":  {http.MethodPost: named(h.create)},
		"objects/{name}/fork":    {http.MethodPost: named(h.fork)},
		"objects/{name}/restore": {http.MethodPost: named(h.restore)},
		"prefixes":               {http.MethodGet: h.prefixes},
		"prefixes/{name}":        {http.MethodGet: checked(call.NamePrefix, h.prefix), http.MethodPatch: checked(call.NamePrefix, h.setPrefix)},
		revokeRoute:              {http.MethodPost: h.revoke},
		catalogRoute:             {http.MethodPost: h.catalog},
		"collect":                {http.MethodPost: h.collect},
		"recover":                {http.MethodPost: h.recoverAll},
		"verify":                 {http.MethodPost: h.verify},
	}
}

func (h *handler) serve(actions methods) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		switch answer, err := h.dispatch(w, r, actions); {
		case err != nil && (r.ContentLength < 0 || r.ContentLength > maxBodyBytes):
			refuseUpload(w, r, err)
		case err != nil:
			httpx.WriteError(w, err)
		case answer != nil:
			httpx.WriteJSON(w, http.StatusOK, answer)
		}
	}
}

func (h *handler) dispatch(w http.ResponseWriter, r *http.Request, actions methods) (any, error) {
	switch err := h.admit(r); {
	case err != nil:
		return nil, err
	case actions == nil:
		return nil, call.Fail(call.CodeNotFound, "there is no admin route %q", r.URL.Path)
	case actions[r.Method] == nil:
		allowed := strings.Join(slices.Sorted(maps.Keys(actions)), ", ")
		w.Header().Set("Allow", allowed)
		return nil, call.Fail(httpx.CodeMethodNotAllowed, "this route takes %s", allowed)
	}
	answer, err := actions[r.Method](w, r)
	if audited(r, err) {
		h.audit(r, err)
	}
	return answer, err
}

func audited(r *http.Request, err error) bool {
	if r.Pattern == Path+catalogRoute {
		return err != nil // It only reads, and the console polls it.
	}
	return r.Method != http.MethodGet || strings.HasSuffix(r.Pattern, "/export")
}

// audit leaves a trace of every order and export, whether or not it was carried out.
func (h *handler) audit(r *http.Request, err error) {
	path := r.URL.RequestURI()
	if r.Pattern == Path+revokeRoute {
		path = r.Pattern // Someone may have put the token in the query.
	}
	log := h.Log.With("method", r.Method, "path", path, "from", r.RemoteAddr)
	if err != nil {
		log.Warn("an admin request failed", "error", err)
	} else {
		log.Info("carried out an admin request")
	}
}

// named gives an action the object that its path names.
func named(act namedAction) action { return checked(call.ObjectName, act) }

type namedAction func(w http.ResponseWriter, r *http.Request, name string) (any, error)

func checked(fold func(string) (string, error), act namedAction) action {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		name, err := fold(r.PathValue("name"))
		if err != nil {
			return nil, err
		}
		return act(w, r, name)
	}
}
