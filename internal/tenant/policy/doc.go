// Package policy is what operators have set: the settings of objects and prefixes,
// the tokens that are revoked, and which schema each prefix has. It also meters calls
// against max_calls_per_sec. docs/tenants.md describes it for users.
//
// The truth is in the bucket, so that losing etcd loses nothing, and apart from the
// manifests, so that a restore rolls nothing back. It is a fixed number of shards, each
// written by compare-and-swap. Every node has all of them in memory, and a call reads
// them with no lock and no request.
//
// Nobody polls while all is well. A node that writes tells the others, until each has
// answered. Since it may die first, they also read again whenever a node comes, goes or
// cannot be reached.
package policy
