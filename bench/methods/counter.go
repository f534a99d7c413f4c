// Package methods has what the benchmark runs inside the nodes.
package methods

import "github.com/coveydb/covey"

// The statements of [Increment], which the benchmark also sends as an interactive transaction.
const (
	ReadCounter  = "SELECT value FROM counter WHERE id = 1"
	WriteCounter = "UPDATE counter SET value = ? WHERE id = 1"
)

// Increment reads the counter, and writes and returns one more.
var Increment = covey.NewMethod("increment", func(tx *covey.Tx, _ struct{}) (value int, err error) {
	if err = tx.QueryRow(ReadCounter).Scan(&value); err == nil {
		_, err = tx.Exec(WriteCounter, value+1)
	}
	return value + 1, err
})
