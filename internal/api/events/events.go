// Package events serves the routes below an object's URL that answer with Server-Sent Events: changes, and watch.
package events

import (
	"bytes"
	"context"
	"net/http"

	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/react/live"
	"github.com/coveydb/covey/internal/tenant/follow"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Options configure a Service.
type Options struct {
	Caller   call.Caller
	Follower *follow.Follower
	// Memory may be nil.
	Memory *share.Pool
	// Admit refuses the calls of an object that its operator has blocked.
	Admit func(*call.Request) error
	// Captures reports whether an object's changes are recorded.
	Captures func(object string) bool
}

// Service has the routes.
type Service struct {
	Options
	queries *live.Service
	serving context.Context
	stop    context.CancelFunc
}

// New returns a Service.
func New(o Options) *Service {
	render := func(rows *call.Rows) []byte {
		return bytes.TrimSuffix(hrana.AppendPlainResult(nil, rows), []byte("\n"))
	}
	s := &Service{Options: o, queries: live.New(live.Options{Caller: o.Caller, Follower: o.Follower, Memory: o.Memory, Render: render})}
	s.serving, s.stop = context.WithCancel(context.Background())
	return s
}

// Routes returns them by their first segment.
func (s *Service) Routes() map[string]httpx.ObjectRoute {
	return map[string]httpx.ObjectRoute{
		"changes": {Method: http.MethodGet, Serve: s.changes},
		"watch":   {Method: http.MethodPost, Serve: s.watch},
	}
}

// Shutdown ends every stream, so that its client goes on at another node.
func (s *Service) Shutdown(context.Context) error {
	s.stop()
	return nil
}

func (s *Service) watch(a httpx.Admitted) error {
	statement, err := a.Statement()
	if err != nil {
		return err
	}
	return s.stream(a, func(ctx context.Context, out *stream) error {
		return s.queries.Watch(ctx, a.Object, statement, func(result []byte) error {
			if err := out.event("", "", result); err != nil {
				return err
			}
			return out.flush()
		})
	})
}
