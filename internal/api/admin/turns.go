package admin

import (
	"context"

	"github.com/coveydb/covey/internal/call"
)

const (
	maxRunning = 4
	maxWaiting = 252
)

// turns bounds the operations that handle whole databases, and so their memory and temporary files.
type turns struct {
	// of names them, for a refusal.
	of                string
	admitted, running chan struct{}
}

func newTurns(of string) turns {
	return turns{of, make(chan struct{}, maxRunning+maxWaiting), make(chan struct{}, maxRunning)}
}

// run waits for a turn.
func (t turns) run(ctx context.Context, operation func() error) error {
	select {
	case t.admitted <- struct{}{}:
		defer func() { <-t.admitted }()
	default:
		return call.Fail(call.CodeUnavailable, "this node has reached its limit of %d %s; try again", cap(t.admitted), t.of)
	}
	select {
	case t.running <- struct{}{}:
		defer func() { <-t.running }()
		return operation()
	case <-ctx.Done():
		return ctx.Err()
	}
}
