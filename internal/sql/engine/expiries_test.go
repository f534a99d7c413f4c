package engine

import (
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
)

func TestOldExpiriesMakeWayForNew(t *testing.T) {
	e, why, start := newExpiries(), call.Fail(call.CodeStreamExpired, "idle"), time.Now()
	for minute := range uint64(60) {
		e.add(minute, why, start.Add(time.Duration(minute)*time.Minute))
	}
	for minute := range uint64(60) {
		if known, want := e.why(minute) != nil, minute >= 49; known != want {
			t.Errorf("at minute 59, that of minute %d is known: %v", minute, known)
		}
	}
}
