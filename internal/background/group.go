package background

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Group is an errgroup.Group whose Wait panics if a worker has, so that the
// panic reaches whoever can contain it, instead of ending the process.
type Group struct {
	*errgroup.Group
	panicked atomic.Pointer[error]
}

// NewGroup is errgroup.WithContext.
func NewGroup(ctx context.Context) (*Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return &Group{Group: group}, ctx
}

// Go starts a worker.
func (g *Group) Go(work func() error) {
	g.Group.Go(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				g.panicked.Store(&err)
			}
		}()
		return work()
	})
}

// Wait waits for every worker, and returns the first error.
func (g *Group) Wait() error {
	err := g.Group.Wait()
	if cause := g.panicked.Load(); cause != nil {
		panic(*cause)
	}
	return err
}
