// Package object is an object's whole life on one node: as a replica, as a
// claimant, and as the owner. It carries out what package protocol decides, and
// reaches the disk, the peers, the bucket, etcd, SQL and timers only through a
// [World], so the simulator runs this very code.
//
// # The rule
//
// An object's events are handled one at a time, and a handler never waits.
//
// A handler is a function given to Object.handle. It runs on its caller's
// goroutine under the object's one lock, which nothing else takes. Whatever
// waits (the disk, the bucket, etcd, a peer's answer, SQL) runs in a task or on
// the goroutine of a call, holds no lock, and reports back through a handler.
// So things may have changed meanwhile, and each handler checks first.
//
// A handler may send a message and append to the copy, since both only queue.
// Messages for a copy that is not open are parked while a task opens it.
//
// Methods that take a context, or say that they wait or enter a handler, are for
// tasks and calls, as are exported methods and the chores. The rest run inside a handler.
//
// # The types, in reading order
//
//   - [Table] is the node's objects that are in use, and the way in for calls and messages.
//   - [Object] has the lock, the node's copy, and whichever of these are under way:
//   - replica keeps the copy for another owner: it takes flights, lays and questions.
//   - reader serves reads from that copy, once the owner has vouched.
//   - claim looks for the owner, and takes the lease if there is none. It lasts
//     until the lease is given back, and all callers share it. An import, a restore or
//     a deletion queues a claim of its own, which takes the lease from any holder.
//   - takeover carries a claim from the lease to ownership. The claim's task only
//     waits: each slow step is a task of its own, so one that is stuck cannot keep the lease.
//   - [Residency] is the owner under one epoch; host is its side towards SQL, and
//     a ticket is a wait for a commit's release, or for a read's confirmation.
//     It feeds the node's packs, and fills its copy if that has a lazy base.
//   - mover copies an object to the nodes that an operator wants it on, and changes
//     the set or hands it to an heir, whose claim has a heritage.
//   - upkeep and scanner are the node's chores: the first seals and hands over
//     resident objects, the second adopts orphans and drops idle copies. A third repairs sets, a few at a time.
//   - A [Preparer] migrates an object as its residency begins, and [Timers] leaves an alarm as it
//     ends. Both are features' own, and what they note rides on the manifest's card.
//   - sealedHost serves a read of a sealed object from the bucket, with no residency.
//   - account is a residency's count of usage. Packages usage and purge carry
//     totals and purges between nodes, and the table runs them as chores.
//
// # What runs at once
//
// Objects run beside each other, and share only the bounds in [Table]. For one
// resident object, beside its handlers: up to eight reads, one commit, one
// swap of the manifest, one fold with its upload, one fill, and one read for a pack.
// A rotation is a handler,
// put off while a commit is being stored. A replica runs at most one lay and one
// fold. Work of a residency or a takeover that has ended may still be stuck on a
// disk; it is harmless, since the copy checks the epoch and the bucket the revision.
//
// A panic in a handler or a task ends that object's residency, and no more.
package object
