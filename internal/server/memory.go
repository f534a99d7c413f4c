package server

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

const (
	heapCheckInterval = 50 * time.Millisecond
	// mappedBytes is resident without Go's counting it: the program, and embedded etcd's file.
	mappedBytes = 64 << 20
)

// givenHeapLimit is GOMEMLIMIT.
var givenHeapLimit = debug.SetMemoryLimit(-1)

// keepMemory has Go collect its garbage before that takes the node past NODE_MEMORY_MB.
// SQLite's memory lies outside Go's heap, so the heap's limit falls as that grows.
func (s *Server) keepMemory(context.Context) error {
	s.background(func(ctx context.Context) {
		defer debug.SetMemoryLimit(givenHeapLimit)
		total, last := s.settings.Memory(), int64(0)
		for {
			limit := max(total-total/16-mappedBytes-s.node.Engine().Stats().MemoryBytes, total/3)
			// Each change stops every goroutine for a moment.
			if limit = min(limit, givenHeapLimit); max(limit-last, last-limit) > total/64 {
				debug.SetMemoryLimit(limit)
				last = limit
			}
			if !clock.Sleep(ctx, clock.Real, heapCheckInterval) {
				return
			}
		}
	})
	return nil
}
