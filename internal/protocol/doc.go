// Package protocol holds every decision of Covey's replication protocol, as state
// machines with no I/O, clock or goroutine. Rule numbers refer to docs/protocol.md.
//
// The types, in reading order:
//   - A [Position] names one state of an object, and a [Lineage] what a copy or the bucket holds.
//   - [Manifest] is the bucket's record, and [Set] the nodes that hold copies.
//     A [PackEntry] is WAL that the bucket holds beyond the manifest.
//   - [Member] decides what becomes of one node's copy and fence. The store keeps it.
//   - [Residency] is the owner's side of one epoch, and [Takeover] a claimant's way
//     to it. Each takes an [Event], and returns each [Effect] for package object to carry out.
//   - [Tally] counts a vote, and [HoldOff] remembers having lost one.
//
// Nothing here is safe for concurrent use. Package object steps a machine only in
// a handler, and the store has a lock for each Member.
package protocol
