// Package store keeps a node's copies of objects. It carries out what protocol.Member
// decides, and tells when that is durable. A change lives in memory and in the journal
// until a checkpoint writes it to the object's own files (see docs/formats.md).
//
// The types, in reading order:
//   - [Store] has the data directory, the journal, and a [Copy] for each object in use.
//   - A Copy is a fence and a content: a base, which is chunks, and a WAL, which is extents.
//     A lazy chunk has no file until it is read or filled.
//   - A hold keeps a content's files. A view has one to read pages, and a [Snapshot] to be sent or installed.
//   - A record says what became of a copy, in the journal or in a state file.
//
// Anything may run at once, except Renew, and a Commit beside another Commit or an
// Append of the same copy. No file is touched under Copy.mu or Store.mu, which are taken
// in that order. Checkpoints, wipes, the indexer, the janitor and the watch on the disk each have a goroutine.
package store
