// Package catalog is a table of all objects, for operators' SQL. It is derived
// from the bucket and the owners, and is stored nowhere. No safety rule leans on it.
//
// The node that is asked builds its own on first use, and drops it after an
// hour with no query. Until then it has no memory and makes no requests.
//
// The types, in reading order:
//
//   - [Catalog] is the way in, and has an instance while it is in use.
//   - instance runs the syncs, one at a time, and has callers wait for them.
//   - syncer is one instance's work: it pulls news from each peer, and has the
//     manifests listed and read. It merges the two into an [Entry] for each object.
//   - entries holds those for callers, and table copies them into SQLite before a query.
//   - feed is the other end of a pull: what has changed on this node.
package catalog
