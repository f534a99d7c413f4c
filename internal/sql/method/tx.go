package method

import (
	"cmp"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
)

// MaxScheduledBytes bounds the argument of a scheduled call.
const MaxScheduledBytes = 256 << 10

// lastTime is the last that a row can hold and JSON can carry.
var lastTime = time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC)

// timeOf reads a row's time. JSON can carry it whatever the row has, or one call would fail the taking of all.
func timeOf(micros int64) time.Time {
	return time.UnixMicro(min(max(micros, 0), lastTime.UnixMicro())).UTC()
}

// Tx is a method's transaction.
type Tx struct {
	*engine.Tx
	library *Library
	// running is the user's method, once that has begun.
	running Definition
}

func (tx *Tx) run(name string, argument []byte, strict bool) ([]byte, error) {
	d, has := tx.library.methods[name]
	if !has {
		return nil, tx.library.lacks(name)
	}
	tx.running = d
	return d.Run(tx, argument, strict)
}

// Now is the time that scheduled calls go by.
func (tx *Tx) Now() time.Time { return tx.library.Now() }

// Again is Schedule for the running method and its object.
func (tx *Tx) Again(at time.Time, argument []byte) error {
	if err := tx.running.Check(argument); err != nil {
		return err
	}
	return tx.Schedule(tx.running.Name, tx.Object(), at, argument)
}

// Schedule has a method called on an object, if the transaction commits.
func (tx *Tx) Schedule(name, object string, at time.Time, argument []byte) error {
	object, err := call.ObjectName(object)
	switch err = cmp.Or(err, tx.library.Level.Require(format.Packed, "a scheduled call")); {
	case err != nil:
		return err
	case len(argument) > MaxScheduledBytes:
		return call.Fail(call.CodeLimitExceeded, "the argument of a scheduled call has at most %d KB of JSON, not %d", MaxScheduledBytes>>10, len(argument)>>10)
	case at.After(lastTime):
		return call.Fail(call.CodeBadRequest, "a call cannot be scheduled after %s", lastTime.Format(time.RFC3339Nano))
	}
	if err := CheckName(name); err != nil {
		return err
	}
	// Rounded up, so that it is never early. A time that has passed is now, so that calls keep the order in which they were made.
	now := tx.Now().UnixMicro()
	due := now
	if at.After(tx.Now()) {
		due = at.Add(time.Microsecond - 1).UnixMicro()
	}
	// An id follows the clock, so that one which an operator has seen, or a restore brings back, names no other call.
	_, err = tx.onCalls("INSERT INTO "+calls+" (id, target, method, at, due, argument) VALUES (max(?1, ifnull((SELECT max(id) + 1 FROM "+calls+"), 0)), ?2, ?3, ?4, ?4, ?5)",
		now, object, name, due, argument)
	if err == nil {
		tx.library.Scheduled(tx.Object(), object, time.UnixMicro(due))
	}
	return err
}
