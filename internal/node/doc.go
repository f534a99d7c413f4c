// Package node makes one real node of packages object and router: it gives them
// the store, the network, the archive, etcd and SQLite as their World, keeps the
// node registered, and lends features their tools: asking other nodes, sharing out chores, and inspecting an object.
//
// [Node] has no state that changes. Beside the work of those two
// packages it runs three loops: one follows the membership, one the disk's free space,
// and one publishes the journal's sequence.
package node
