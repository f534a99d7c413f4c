package engine

import (
	"context"

	"github.com/coveydb/covey/internal/storage/wal"
)

// Ticket is a wait for the cluster.
type Ticket interface {
	// Wait returns nil once the answer may leave. It returns NotOwner if the
	// ticket covers no commit and the residency has ended. Any other error is
	// the context's, or a *call.Failure for the caller.
	Wait(ctx context.Context) error
}

// Host is an object as one role on one node serves it, under one epoch. A
// replica is a Host; the owner is a WritableHost.
type Host interface {
	// Released returns a view that has every write acknowledged before the
	// call, and nothing unreleased. The engine may read it at once, but shows
	// nothing of it before the ticket's wait is over (R2, R3).
	Released(ctx context.Context) (wal.View, Ticket, error)
}

// WritableHost is the owner. The engine runs one writer at a time against it.
type WritableHost interface {
	Host
	// Head returns the view of the newest commit, released or not. It waits
	// while too much is unreleased or has not reached the bucket (F1).
	Head(ctx context.Context) (wal.View, error)
	// Commit appends a transaction that ran on the newest view. It returns the
	// new head without waiting for the release, which the ticket covers. After
	// an error nothing was appended. A transaction that changed no byte leaves
	// the head as it was, and its ticket is that of Observe.
	Commit(changes wal.Changes) (wal.View, Ticket, error)
	// Observe returns the ticket for an answer that saw the head and shipped
	// nothing: the head is released, and the ownership confirmed (R1, R3).
	Observe() Ticket
}
