package engine

// QueuedWriters counts the calls that wait for the writer.
func (db *DB) QueuedWriters() int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return len(db.writers)
}
