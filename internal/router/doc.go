// Package router gets each call to a node that can answer it: it serves the call
// here, forwards it, or has package object claim its object. It also passes each
// message from a peer to the object that it is for.
//
// # The types, in reading order
//
//   - [Router] is the way in, for the faces and for peers.
//   - journey is one call on its way. It tries until it is answered or the gate has
//     passed, so that a takeover is only a pause, and it knows when a retry is safe (F8).
//   - routes remembers who last owned an object, and an admission is a call's share of those in flight.
//
// # What runs at once
//
// A forwarded call is never forwarded again: the receiver tells the sender where to try.
//
// Each call has a goroutine and a journey of its own: the caller's goroutine, or
// a new one if a peer sent it. Journeys share only routes and the count of calls, which
// never wait. [Router.Handle] runs on a link's reader, and never waits either.
// Time and the peers come from the object.World and the [Options], so the simulator runs this very code.
package router
