// Package pack keeps the bound on loss with one write for a whole node. A pack is a
// key in the bucket with the recent WAL of many objects. It stands outside the
// invariant: only an accepted loss, and readers with no cluster, read one. Rule
// numbers refer to docs/protocol.md, and docs/formats.md has the bytes.
//
// The types, in reading order:
//   - [Writer] writes one node's packs, deletes them once manifests have caught up, and
//     watches the node's notice. Each residency has a [Feed] to it.
//   - [Store] is the packs of every node, for whoever reads, collects, purges or checks them.
//   - [Tail] is what packs hold of one object beyond its manifest.
//
// Tasks start and wait only through a clock.Clock, and no lock is held across a
// request, so the simulator runs this very code.
package pack
