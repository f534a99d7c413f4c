package server

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

const (
	heapCheckInterval = 50 * time.Millisecond
	// mappedBytes is resident without Go's counting it: the program, and embedded etcd's file.
	mappedBytes = 64 << 20

	tourGarbageBytes, leastLiveBytes = 256 << 20, 16 << 20
)

// givenHeapLimit is GOMEMLIMIT.
var givenHeapLimit = debug.SetMemoryLimit(-1)

// givenGCPercent is GOGC.
var givenGCPercent = int(int64(readMetric("/gc/gogc:percent")))

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// gcPercent leaves room for garbage during a tour of many objects. Each visit leaves about its database,
// so a small heap would be collected many times a second, and users' calls would feel each.
func gcPercent(touring bool, total int64) int {
	if !touring {
		return givenGCPercent
	}
	room, live := min(tourGarbageBytes, total/8), max(int64(readMetric("/gc/heap/live:bytes")), leastLiveBytes)
	return max(givenGCPercent, int(100*room/live))
}

// keepMemory has Go collect its garbage before that takes the node past NODE_MEMORY_MB.
// SQLite's memory lies outside Go's heap, so the heap's limit falls as that grows.
func (s *Server) keepMemory(context.Context) error {
	s.background(func(ctx context.Context) {
		defer debug.SetMemoryLimit(givenHeapLimit)
		defer debug.SetGCPercent(givenGCPercent)
		total, last, touring := s.settings.Memory(), int64(0), false
		for {
			if now := s.visitor.Working(); now != touring && givenGCPercent >= 0 {
				touring = now
				debug.SetGCPercent(gcPercent(touring, total))
			}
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
