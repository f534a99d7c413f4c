// Package functions has the SQL functions that libSQL's server has beside SQLite's own,
// one family to a file. docs/functions.md lists them.
//
// They run as Go code inside SQLite, on a node that tenants share. So each charges what it
// holds before allocating it, and can be stopped: either it counts its work with call.step,
// or it keeps reading its arguments in SQLite's memory, where a halt reaches it.
package functions
