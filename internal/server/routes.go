package server

import (
	"context"
	"maps"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/console"
	"github.com/coveydb/covey/internal/api/dump"
	"github.com/coveydb/covey/internal/api/events"
	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/api/localsync"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/tenant/follow"
)

// routes is the one list of what a node serves, but for /healthz.
func (s *Server) routes() faces {
	batons := baton.New(s.cluster.Secret)
	operators, past := s.startAdmin()
	follower := follow.New(s.node)
	streams := events.New(events.Options{
		Caller: s.node, Follower: follower, Memory: s.node.Memory(), Admit: s.policy.Admit, Captures: func(name string) bool { return s.policy.Rules(name).Capture },
	})
	copies := localsync.New(localsync.Options{Cluster: s.node, Follower: follower, Archive: s.node.Archive(), Level: s.level})
	others := copies.Routes()
	maps.Copy(others, streams.Routes())
	others["dump"] = dump.Route(dump.Options{History: past, Admit: s.policy.Admit, Temp: s.node.Temp(), Log: s.log})
	libsql := hrana.New(hrana.Options{
		Caller: s.node, Auth: s.access.tokens, Batons: batons, Domain: s.settings.Domain,
		Memory: s.node.Memory(), Temp: s.node.Temp(), TempDir: s.store.TempDir(),
		MaxRequestBytes: s.settings.MaxRequestBytes, MaxStreams: s.settings.Limits.Streams, Routes: others, Log: s.log,
	})
	driver := mux.New(mux.Options{
		Caller: s.node, Name: s.settings.Name, Auth: s.access.tokens, Batons: batons,
		Memory: s.node.Memory(), MaxRequestBytes: s.settings.MaxRequestBytes, Log: s.log,
	})

	routes := http.NewServeMux()
	routes.Handle("/", libsql)
	routes.Handle(mux.Path, driver)
	mount(routes, admin.Path, operators)
	mount(routes, admin.NamespacesPath, operators)
	mount(routes, console.Path, http.HandlerFunc(console.Serve))
	routes.HandleFunc("/readyz", s.serveReady)
	routes.Handle("/metrics", s.adminOnly(promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{})))
	mount(routes, "/debug/pprof/", s.adminOnly(profiles()))

	handler := s.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// ServeMux would redirect a client that joins its URL with a double slash.
		if strings.HasPrefix(r.URL.Path, "/db/") || strings.HasPrefix(r.URL.Path, "//") {
			libsql.ServeHTTP(w, r)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	return faces{handler, []func(context.Context) error{libsql.Shutdown, driver.Shutdown, copies.Shutdown, streams.Shutdown}}
}

// mount serves all below a path that ends in a slash.
func mount(routes *http.ServeMux, path string, handler http.Handler) {
	routes.Handle(path, handler)
	routes.HandleFunc(strings.TrimSuffix(path, "/"), httpx.AddSlash)
}

// guard keeps other sites' pages away from a node that asks for no token.
func (s *Server) guard(next http.Handler) http.Handler {
	switch {
	case s.access.tokens != nil:
		return next
	case config.IsLoopback(s.settings.Listen):
		return httpx.Guard(next, s.settings.Domain)
	}
	// Under --insecure the node goes by names that it does not know, so only the origin is checked.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		httpx.Guard(next, httpx.Hostname(r)).ServeHTTP(w, r)
	})
}

func (s *Server) adminOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant, err := s.access.tokens.Verify(auth.Bearer(r))
		if err == nil {
			err = grant.Admin()
		}
		if err != nil {
			httpx.WriteError(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	if s.front.leaving.Load() {
		httpx.WriteError(w, call.Fail(call.CodeUnavailable, "this node is stopping"))
	} else if err := s.node.Ready(); err != nil {
		httpx.WriteError(w, call.Fail(call.CodeUnavailable, "%v", err))
	} else {
		// Still 200: what ails one node here ails all, and a balancer that dropped them all would stop the resident objects too.
		answer := map[string]any{"status": "ready", "nodes": len(s.placement.Nodes())}
		if warnings := s.health.Warnings(); warnings != nil {
			answer["warnings"] = warnings
		}
		httpx.WriteJSON(w, http.StatusOK, answer)
	}
}

// profiles leaves out pprof's cmdline, which may hold a password.
func profiles() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return routes
}
