// Package background keeps the failures of work on other goroutines from being lost, or fatal.
package background

import (
	"context"
	"errors"
	"log/slog"

	lru "github.com/hashicorp/golang-lru/v2"
)

const rememberedFailures = 1 << 16

// Failures counts each failure of a step, and logs the first since that step last worked, and its recovery.
type Failures struct {
	log     *slog.Logger
	count   func()
	failing *lru.Cache[work, struct{}]

	// CountPanic is at first the same as for a failure. Set it before any use.
	CountPanic func()
}

type work struct{ step, object string }

// NewFailures returns a Failures that calls count for each.
func NewFailures(log *slog.Logger, count func()) *Failures {
	failing, _ := lru.New[work, struct{}](rememberedFailures)
	return &Failures{log, count, failing, count}
}

// Note takes the outcome of a step, such as "ship to the bucket". object is
// empty for a step of the whole node. A step that was cancelled has not failed.
func (f *Failures) Note(step, object string, err error) {
	switch {
	case err == nil:
		if f.failing.Remove(work{step, object}) {
			f.log.Info("can "+step+" again", "object", object)
		}
	case !errors.Is(err, context.Canceled):
		f.count()
		if known, _ := f.failing.ContainsOrAdd(work{step, object}, struct{}{}); !known {
			f.log.Warn("could not "+step, "object", object, "error", err)
		}
	}
}
