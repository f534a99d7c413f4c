package live

import (
	"context"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/tenant/follow"
)

// faulty is a node whose calls meet a fault first, once there is one.
type faulty struct {
	*nodetest.Node
	begun chan struct{}
	fault func() error
}

func (f faulty) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	select {
	case <-f.begun:
		return nil, f.fault()
	default:
		return f.Node.Call(ctx, request, emit)
	}
}

// watchUntilFault returns the end of a watch whose every run after the first result meets a fault.
func watchUntilFault(t *testing.T, fault func() error) error {
	n := nodetest.New(t, 1, func(s *config.Settings) { s.AckGate = 2 * time.Second }).Nodes[0]
	n.Exec("a", "CREATE TABLE t (x)")
	caller := faulty{n, make(chan struct{}), fault}
	s := New(Options{Caller: caller, Follower: follow.New(n.Node), Render: func(rows *call.Rows) []byte { return []byte(rows.String()) }})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	err := s.Watch(ctx, "a", &call.Statement{Sql: []byte("SELECT count(*) FROM t")}, func([]byte) error {
		close(caller.begun)
		n.Exec("a", "INSERT INTO t VALUES (1)")
		return nil
	})
	select {
	case <-caller.begun:
	default:
		t.Fatalf("there was no first result: %v", err)
	}
	return err
}

func TestE4_AWatchWhoseRunsKeepFailingEnds(t *testing.T) {
	t.Parallel()
	for _, code := range []string{call.CodeUnavailable, call.CodeRateLimited} {
		runs := 0
		if err := watchUntilFault(t, func() error { runs++; return call.Fail(code, "no") }); !call.HasCode(err, code) || runs < 2 {
			t.Errorf("after %d runs that failed as %s: %v", runs, code, err)
		}
	}
}

func TestAPanicEndsOnlyItsWatch(t *testing.T) {
	t.Parallel()
	if err := watchUntilFault(t, func() error { panic("a bug") }); !call.HasCode(err, call.CodeInternal) {
		t.Errorf("the watch ended with %v", err)
	}
}
