package methods

import (
	"fmt"
	"os"
	"time"

	"github.com/coveydb/covey"
)

const (
	// OnTime is how late a timer may start.
	OnTime = time.Second
	// LateMark is in the node's log once for each start that was later.
	LateMark = "a timer started late"
	// ReadRings gives the id and the lateness of each run of [Ring].
	ReadRings = "SELECT timer, late_nanos FROM rings"
)

// Timer is one scheduled call.
type Timer struct {
	ID  int
	Due time.Time
}

// SetTimers schedules [Ring] on a new object, once for each timer.
var SetTimers = covey.NewMethod("set-timers", func(tx *covey.Tx, timers []Timer) (none struct{}, _ error) {
	// It has no key, so that a second run of a timer would show.
	if _, err := tx.Exec("CREATE TABLE rings (timer INTEGER, late_nanos INTEGER)"); err != nil {
		return none, err
	}
	for _, timer := range timers {
		if err := Ring.Schedule(tx, tx.Object(), timer.Due, timer); err != nil {
			return none, err
		}
	}
	return none, nil
})

// Ring records how late it has started.
var Ring = covey.NewMethod("ring", func(tx *covey.Tx, timer Timer) (none struct{}, _ error) {
	late := time.Since(timer.Due)
	if late > OnTime {
		// To read the rows during a run would wake the objects.
		fmt.Fprintln(os.Stderr, LateMark, tx.Object(), late)
	}
	_, err := tx.Exec("INSERT INTO rings VALUES (?, ?)", timer.ID, late.Nanoseconds())
	return none, err
})
