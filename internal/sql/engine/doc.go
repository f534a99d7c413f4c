// Package engine runs users' SQL. SQLite sees an object through a VFS that
// reads a wal.View and collects what a transaction writes; replicating that is
// the job of the Host.
//
// An Engine has a node's limits and its pool of idle conns. A DB is one object:
// it admits calls, keeps sessions between them, and has a writerQueue and
// readSlots. A run is one call. Its parts each refer only to those above:
//
//	outcome     the response or the error, and the ticket that it waits for
//	holder      the conn, the view and the writer; takes them, and commits
//	key         finds or stores the answer to a request that may be repeated
//	transactor  the transaction and the settings, as the caller sees them
//	admission   the call's session, and its entry among the DB's working calls
//	cursor      emits rows before the call has ended
//	executor    runs the ops, statement by statement
//	Tx          lends the executor to a method
//
// A conn's footprint is what it is charged for, and its watch times and stops its statement.
// The Engine's watchdog deals with statements that have ceased to look at their watch.
//
// A group runs queued calls in one transaction, with a holder and an outcome of its own.
//
// An object runs one writer and up to concurrentReads reads at once. A run has no
// lock, because one goroutine has it at a time: its caller's, its group's while it
// waits in the queue, or the one that abandons its stalled cursor. The Engine, the
// pool, a DB and its writerQueue each have a lock, never held across SQLite or the
// Host. Only the queue's, and those of a call's admission, are taken inside another, the DB's.
package engine
