package engine

import "errors"

// Rerouted is why a call left no trace on this node, and must be routed again.
// It is one of the four types below.
type Rerouted interface {
	error
	rerouted()
}

// NotOwner says that the residency has ended, or is ending. The object needs a new owner.
type NotOwner struct{}

// NeedsWriter says that a replica met a call which writes, or may yet. The owner must run it.
type NeedsWriter struct{}

// CopyBehind says that a replica cannot show every acknowledged write: it has no
// sound copy, the owner did not vouch for it, or it lags. The owner can.
type CopyBehind struct{}

// NoSession says that a replica does not hold the stream's transaction. The owner may.
type NoSession struct{}

func (NotOwner) Error() string    { return "this node no longer owns the object" }
func (NeedsWriter) Error() string { return "the call needs the object's owner" }
func (CopyBehind) Error() string  { return "this node's copy cannot serve the read" }
func (NoSession) Error() string   { return "this node's replica does not hold the stream" }

func (NotOwner) rerouted()    {}
func (NeedsWriter) rerouted() {}
func (CopyBehind) rerouted()  {}
func (NoSession) rerouted()   {}

// IsRerouted reports whether err says that a call must be routed again.
func IsRerouted(err error) bool {
	_, ok := errors.AsType[Rerouted](err)
	return ok
}

// closing is why a DB that is draining or closed turns a call away.
func (db *DB) closing() Rerouted {
	if db.owner == nil {
		return CopyBehind{}
	}
	return NotOwner{}
}
