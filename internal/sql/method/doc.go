// Package method is the Go code that a node runs inside transactions: users' methods, and
// Covey's own, which keep the calls that those have scheduled.
//
// A scheduled call is a row of its sender, so it commits with the method that made it.
// One to the same object is deleted by the transaction that runs it. One to another object is
// made in attempts, each under a number that is never used again. The target records an
// attempt's outcome in the transaction that runs it, so a repeated attempt only gets that
// outcome. The sender keeps the number until it knows it. docs/protocol.md has the rules, C1 to C5.
//
// The types, in reading order:
//
//   - [Library] is the engine's way in, and has the users' [Definition]s.
//   - [Tx] is a running method's transaction, and schedules calls.
//   - outbox.go and inbox.go are Covey's own methods, for the sender and for the target.
//   - [Courier] calls those to get an object's due calls made. Package timer tells it when.
package method
