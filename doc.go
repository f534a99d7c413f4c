// Package covey builds a covey binary of your own, with Go methods that run beside the data.
//
// A method runs on the node that owns an object, as one transaction, and can schedule
// calls that take effect exactly once. Methods are trusted: they run in the node's
// process, with all its rights. Package coveytest runs them in a test, and package
// client calls them from another program.
package covey
