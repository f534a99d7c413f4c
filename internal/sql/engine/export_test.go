package engine

// QueuedWriters counts the calls that wait for the writer.
func (db *DB) QueuedWriters() int {
	db.writers.mu.Lock()
	defer db.writers.mu.Unlock()
	return len(db.writers.waiters)
}

// LimitStuck lowers the bound on stuck statements. Call it before the first statement.
func (e *Engine) LimitStuck(statements int) { e.watchdog.maxStuck = statements }
