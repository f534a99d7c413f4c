package method

import (
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// A row of the calls has no due once it is set aside, and an epoch and an attempt while the outcome of that is not known.

const (
	maxTakenCalls, maxTakenBytes = 32, 256 << 10
	// backlogPause is when to look for other targets' calls behind a backlog, which takes a pass over it. A quick target has had its next turn by then.
	backlogPause  = 100 * time.Millisecond
	maxErrorBytes = 1 << 10
)

// attempt numbers one try at a call to another object. Numbers only rise, whatever becomes of the sender's content.
type attempt struct {
	Epoch  int64 `json:"epoch"`
	Number int64 `json:"number"`
}

// Call is one that is due.
type Call struct {
	ID       int64     `json:"id"`
	Target   string    `json:"target"`
	Method   string    `json:"method"`
	At       time.Time `json:"at"`
	Failures int       `json:"failures"`
	// Argument, Attempt and Floor are for a call to another object. Floor is the first attempt at that object whose outcome is not known.
	Argument []byte  `json:"argument,omitempty"`
	Attempt  attempt `json:"attempt,omitzero"`
	Floor    attempt `json:"floor,omitzero"`
}

type taking struct {
	Epoch int64 `json:"epoch"`
	// Busy lists the targets to leave out.
	Busy []string `json:"busy"`
}

// Due is what an object has to do.
type Due struct {
	Calls []Call `json:"calls"`
	// Next is when to look for calls to any other target, or zero.
	Next time.Time `json:"next,omitzero"`
}

var take = own[taking, Due]{name: "take"}.runs(func(tx *Tx, q taking) (due Due, _ error) {
	values, err := tx.onCalls("SELECT id, target, method, at, failures, ifnull(epoch, 0), ifnull(attempt, 0), iif(target = ?1, NULL, argument) FROM "+calls+
		" WHERE due <= ?2 AND NOT instr(?3, ' ' || target || ' ') ORDER BY due, id LIMIT ?4", tx.Object(), tx.Now().UnixMicro(), spaced(q.Busy), maxTakenCalls)
	if err != nil {
		return due, err
	}
	takenBytes := 0
	for row := range slices.Chunk(values, 8) {
		c := Call{
			ID: row[0].Integer, Target: string(row[1].Bytes), Method: string(row[2].Bytes), At: timeOf(row[3].Integer), Failures: int(row[4].Integer),
			Attempt: attempt{row[5].Integer, row[6].Integer}, Argument: row[7].Bytes,
		}
		if c.Target != tx.Object() {
			if err := tx.number(&c, q.Epoch); err != nil {
				return due, err
			}
		}
		due.Calls, q.Busy = append(due.Calls, c), append(q.Busy, c.Target)
		if takenBytes += len(c.Argument); len(due.Calls) == maxTakenCalls || takenBytes >= maxTakenBytes {
			due.Next = tx.Now().Add(backlogPause)
			return due, nil
		}
	}
	due.Next, err = tx.nextDue(q.Busy)
	return due, err
})

func spaced(names []string) string { return " " + strings.Join(names, " ") + " " }

// number gives a call an attempt, unless it has one, and the floor.
func (tx *Tx) number(c *Call, epoch int64) error {
	if c.Attempt == (attempt{}) {
		c.Attempt = attempt{epoch, tx.library.attempts.Add(1)}
		if _, err := tx.onCalls("UPDATE "+calls+" SET epoch = ?, attempt = ? WHERE id = ?", epoch, c.Attempt.Number, c.ID); err != nil {
			return err
		}
	}
	first, err := tx.onCalls("SELECT epoch, attempt FROM "+calls+" WHERE target = ? AND epoch IS NOT NULL ORDER BY epoch, attempt LIMIT 1", c.Target)
	if err == nil {
		c.Floor = attempt{first[0].Integer, first[1].Integer}
	}
	return err
}

func (tx *Tx) nextDue(except []string) (time.Time, error) {
	first, err := tx.onCalls("SELECT due FROM "+calls+" WHERE due IS NOT NULL AND NOT instr(?, ' ' || target || ' ') ORDER BY due LIMIT 1", spaced(except))
	if err != nil || len(first) == 0 {
		return time.Time{}, err
	}
	return timeOf(first[0].Integer), nil
}

var next = own[struct{}, time.Time]{name: "next", onlyReads: true}.runs(func(tx *Tx, _ struct{}) (time.Time, error) { return tx.nextDue(nil) })

// runLocal makes a call of the object to itself, if that is still there.
var runLocal = own[int64, struct{}]{name: "run"}.runs(func(tx *Tx, id int64) (struct{}, error) {
	row, err := tx.onCalls("DELETE FROM "+calls+" WHERE id = ? AND due <= ? AND target = ? RETURNING method, argument", id, tx.Now().UnixMicro(), tx.Object())
	if err == nil && len(row) > 0 {
		_, err = tx.run(string(row[0].Bytes), row[1].Bytes, false)
	}
	return struct{}{}, err
})

// outcome is what became of a try at a call.
type outcome struct {
	ID      int64   `json:"id"`
	Attempt attempt `json:"attempt,omitzero"`
	// Error is empty if the call was made.
	Error    string `json:"error,omitempty"`
	Failures int    `json:"failures,omitempty"`
	// Due is zero to set the call aside.
	Due time.Time `json:"due,omitzero"`
	// Refused is set if the target has recorded that the attempt failed, so that the next may have another number.
	Refused bool `json:"refused,omitempty"`
}

var settle = own[[]outcome, struct{}]{name: "settle"}.runs(func(tx *Tx, outcomes []outcome) (_ struct{}, err error) {
	const same = " WHERE id = ?1 AND ifnull(epoch, 0) = ?2 AND ifnull(attempt, 0) = ?3"
	for i := 0; i < len(outcomes) && err == nil; i++ {
		o := outcomes[i]
		if o.Error == "" {
			_, err = tx.onCalls("DELETE FROM "+calls+same, o.ID, o.Attempt.Epoch, o.Attempt.Number)
			continue
		}
		var due any
		if !o.Due.IsZero() {
			due = o.Due.UnixMicro()
		}
		_, err = tx.onCalls("UPDATE "+calls+" SET due = ?4, error = ?5, failures = ?6, epoch = iif(?7, NULL, epoch), attempt = iif(?7, NULL, attempt)"+same,
			o.ID, o.Attempt.Epoch, o.Attempt.Number, due, o.Error, o.Failures, o.Refused)
	}
	return struct{}{}, err
})

// errorText is an error as the tables hold it, and failureOf the reverse.
func errorText(err error) string {
	text := call.AsFailure(err).GetCode() + ": " + err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "")
}

func failureOf(text string) error {
	code, message, _ := strings.Cut(text, ": ")
	return &call.Failure{Code: code, Message: message}
}
