// Package live runs a query again whenever a commit has touched a page that it read.
//
// A node has one trail for each object that is watched through it, and one query for each
// statement with its arguments. A watcher only ever takes the newest result, so a slow one holds up nobody.
package live

import (
	"context"
	"strings"
	"sync"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/tenant/follow"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Options configure a Service.
type Options struct {
	Caller   call.Caller
	Follower *follow.Follower
	// Memory is charged for the results that are kept. Nil is no limit.
	Memory *share.Pool
	// Render makes a result of a query's rows.
	Render func(*call.Rows) []byte
}

// Service has one node's live queries.
type Service struct {
	Options
	mu      sync.Mutex
	objects map[string]*watched
}

// New returns a Service, which costs nothing while nobody watches.
func New(o Options) *Service { return &Service{Options: o, objects: map[string]*watched{}} }

// Watch shows a result that has every write acknowledged before the call, and then each that differs from the
// last. show must not change it. Watch returns the error of show, of ctx, or of the query.
func (s *Service) Watch(ctx context.Context, object string, statement *call.Statement, show func(result []byte) error) error {
	if verb := sqltext.Verb(string(statement.GetSql())); verb != "SELECT" && verb != "VALUES" {
		return call.Fail(call.CodeBadRequest, "only a SELECT can be watched, not %.20q", strings.TrimSpace(verb))
	}
	q, err := s.join(object, statement)
	if err != nil {
		return err
	}
	defer s.leave(q)
	for seen := q.freshFrom(ctx); ; {
		result, err := q.await(ctx, &seen)
		if err == nil {
			err = show(result)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Service) join(object string, statement *call.Statement) (*query, error) {
	key, err := statement.MarshalVT()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.objects[object]
	if w == nil {
		w = newWatched(s, object)
		s.objects[object] = w
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.queries[string(key)]
	if q == nil {
		q = newQuery(w, string(key), statement)
		w.queries[q.key] = q
	}
	q.watchers++
	return q, nil
}

func (s *Service) leave(q *query) {
	w := q.object
	s.mu.Lock()
	defer s.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if q.watchers--; q.watchers > 0 {
		return
	}
	q.memory.End()
	if w.queries[q.key] == q {
		delete(w.queries, q.key)
	}
	if len(w.queries) == 0 {
		if w.stop(); s.objects[w.name] == w {
			delete(s.objects, w.name)
		}
	}
}
