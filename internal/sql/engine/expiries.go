package engine

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/coveydb/covey/internal/call"
)

const (
	maxExpiries    = 16384
	expiryLifetime = 10 * time.Minute
)

// expiries says why a session ended, for when its caller comes back. Most never do, so old ones make way for new.
type expiries struct {
	mu        sync.Mutex
	bySession *simplelru.LRU[uint64, expiry]
}

type expiry struct {
	why *call.Failure
	at  time.Time
}

func newExpiries() *expiries {
	bySession, _ := simplelru.NewLRU[uint64, expiry](maxExpiries, nil) // fails only for a size below 1
	return &expiries{bySession: bySession}
}

func (e *expiries) add(session uint64, why *call.Failure, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.bySession.Add(session, expiry{why, now})
	for _, oldest, _ := e.bySession.GetOldest(); now.Sub(oldest.at) > expiryLifetime; _, oldest, _ = e.bySession.GetOldest() {
		e.bySession.RemoveOldest()
	}
}

// why is nil if the session is unknown.
func (e *expiries) why(session uint64) *call.Failure {
	e.mu.Lock()
	defer e.mu.Unlock()
	known, _ := e.bySession.Peek(session)
	return known.why
}
