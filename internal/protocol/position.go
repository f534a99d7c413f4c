package protocol

import (
	"cmp"
	"fmt"
)

// NodeID is a node's Ed25519 public key in hex.
type NodeID string

// Short abbreviates the id for people.
func (id NodeID) Short() string { return string(id[:min(len(id), 8)]) }

// Epoch numbers a residency. It only rises.
type Epoch uint64

// Generation numbers a stretch of the WAL. It rises with each rotation and each epoch.
type Generation uint64

// Position names one state of an object, at a commit boundary. Length counts
// WAL bytes from the object's creation, so that lengths subtract across generations.
type Position struct {
	Epoch      Epoch      `json:"epoch"`
	Generation Generation `json:"generation"`
	Length     uint64     `json:"length"`
}

// Compare orders positions by epoch, then generation, then length.
func (p Position) Compare(q Position) int {
	return cmp.Or(p.compareGeneration(q), cmp.Compare(p.Length, q.Length))
}

func (p Position) compareGeneration(q Position) int {
	return cmp.Or(cmp.Compare(p.Epoch, q.Epoch), cmp.Compare(p.Generation, q.Generation))
}

// Before reports whether p is below q.
func (p Position) Before(q Position) bool { return p.Compare(q) < 0 }

// IsZero reports whether p names no state at all.
func (p Position) IsZero() bool { return p == Position{} }

func (p Position) String() string {
	return fmt.Sprintf("e%d/g%d/%d", p.Epoch, p.Generation, p.Length)
}

func (p Position) withLength(length uint64) Position {
	p.Length = length
	return p
}

func later(p, q Position) Position {
	if p.Before(q) {
		return q
	}
	return p
}
