package store

import "context"

const (
	// maxUnindexedBytes is how much WAL a member leaves for its takeover to index. It is
	// above the usual floor for a rotation, so that small objects never pay for an index.
	maxUnindexedBytes = 5 << 20
	maxQueuedIndexes  = 64
)

// indexAhead has a long WAL indexed in the background. It needs c.mu.
func (c *Copy) indexAhead() {
	length, spans := c.member.Lineage.Length, c.content.spans
	if len(spans) == 0 || length < max(c.indexAskedAt, spans[0].from)+maxUnindexedBytes {
		return
	}
	select {
	case c.store.indexWanted <- c.name:
		c.indexAskedAt = length
	default:
	}
}

func (s *Store) runIndexer(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case name := <-s.indexWanted:
			// Whoever needs the copy meets the same error, and damage has marked it.
			_ = s.peek(name, func(c *Copy) {
				if view, err := c.View(c.Member().Lineage.Length); err == nil {
					view.Release()
				}
			})
		}
	}
}
