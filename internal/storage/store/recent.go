package store

// RecentWAL is ReadWAL for bytes that are still in memory. It never waits.
func (c *Copy) RecentWAL(from, to uint64) (data []byte, inMemory bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.member.Damaged || c.checkRange(c.member.Lineage, from, to) != nil {
		return nil, false
	}
	if from == to {
		return nil, true
	}
	spans := c.content.before(to)
	if len(spans) == 0 || spans[len(spans)-1].from > from {
		return nil, false
	}
	return spans[len(spans)-1].inMemory(from, to)
}
