// Package feed turns the notes in an object's WAL into events: one for each transaction, or for each part of a large one.
package feed

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/capture"
	"github.com/coveydb/covey/internal/tenant/follow"
)

// partBytes is about the size of an event, unless one row is larger.
const partBytes = 256 << 10

// CauseUncaptured is that of the reset after writes that were made while capture was off.
const CauseUncaptured archive.Cause = "uncaptured"

// Event is a transaction, a part of one, or a reset.
type Event struct {
	Position Position
	Time     time.Time
	// Changes is as Options.Append has made it, and valid until the next event.
	Changes []byte
	// More is set if the transaction goes on in the next event.
	More bool
	// Reset is set if what came before no longer adds up to the object's content. Cause is empty if the first release made it.
	Reset bool
	Cause archive.Cause
}

// Options say what a feed shows, and to whom.
type Options struct {
	After Position
	// Tables, unless empty, leaves out the changes of all others.
	Tables []string
	// Append adds a change to those of an event.
	Append func(changes []byte, c *capture.Change) []byte
	// Hold, unless nil, is asked before a row of so many bytes is read.
	Hold func(bytes int64) error
	// HoldEvent, unless nil, is told how many bytes an event's changes have come to, beyond a row that Hold has covered.
	HoldEvent func(bytes int64) error
	Emit      func(Event) error
	// Pause is told how far the feed has come, whenever that is the present.
	Pause func(Position) error
}

type feed struct {
	Options
	notes capture.Reader
	// sent is how far the events have come, with those that had nothing to show.
	sent Position
	// held waits for what follows it, which says whether it ends its transaction, or its commit.
	held    Event
	holding bool
	// noted is set if the commit that is being read has a note.
	noted bool
	// begun is set once the reader has something that a gap would spoil.
	begun bool
	// gap is the reset for the commits with no note that have just been read, if any.
	gap *Event
}

// Visitor returns what makes events of a trail that begins at o.After.Mark.
func Visitor(o Options) follow.Visitor {
	f := &feed{Options: o, sent: o.After, begun: o.After != Position{}}
	f.notes.Hold = o.Hold
	return follow.Visitor{Note: f.note, Commit: f.commit, Reset: f.reset, Pause: f.pause}
}

func (f *feed) note(start follow.Mark, committed time.Time, note follow.Note) error {
	if err := f.closeGap(); err != nil {
		return err
	}
	if f.sent.Mark != start {
		f.sent = Position{Mark: start}
	}
	f.noted, f.begun, f.holding, f.held = true, true, false, Event{Time: committed, Changes: f.held.Changes[:0]}
	for f.notes.Reset(note); ; {
		c, err := f.notes.Next()
		at := Position{start, f.notes.Offset()}
		switch {
		case err == io.EOF: //nolint:errorlint // a source's failure may wrap it
			return nil
		case errors.Is(err, capture.ErrMalformed):
			return call.Fail(call.CodeDamaged, "after position %v: %v", start, err)
		case err != nil:
			return err
		case at.Within <= f.sent.Within:
		case c.Op == capture.OpEnd:
			f.held.More = false
		case f.shows(c.Table), c.Op == capture.OpSchema && f.shows(c.RenamedTo()):
			if err := f.add(&c, at); err != nil {
				return err
			}
		}
	}
}

func (f *feed) shows(table string) bool {
	return len(f.Tables) == 0 || slices.ContainsFunc(f.Tables, func(t string) bool { return strings.EqualFold(t, table) })
}

func (f *feed) add(c *capture.Change, at Position) error {
	if f.holding && (!f.held.More || len(f.held.Changes) >= partBytes) {
		if err := f.release(); err != nil {
			return err
		}
	}
	f.held.Changes, f.held.Position, f.held.More, f.holding = f.Append(f.held.Changes, c), at, true, true
	if f.HoldEvent == nil {
		return nil
	}
	return f.HoldEvent(int64(min(cap(f.held.Changes), 2*partBytes)))
}

func (f *feed) release() error {
	err := f.Emit(f.held)
	if f.sent, f.holding, f.held.Changes = f.held.Position, false, f.held.Changes[:0]; cap(f.held.Changes) > 2*partBytes {
		f.held.Changes = nil
	}
	return err
}

func (f *feed) commit(end follow.Mark, committed time.Time) (err error) {
	switch {
	case f.holding:
		f.held.Position, f.held.More = Position{Mark: end}, false
		err = f.release()
	case !f.noted && f.begun:
		f.gap = &Event{Position: Position{Mark: end}, Time: committed, Reset: true, Cause: CauseUncaptured}
	}
	f.sent, f.noted = Position{Mark: end}, false
	return err
}

// closeGap tells of a run of uncaptured commits at its end, so that an export from then on has them all.
func (f *feed) closeGap() error {
	gap := f.gap
	if f.gap = nil; gap == nil {
		return nil
	}
	return f.Emit(*gap)
}

func (f *feed) reset(r follow.Reset) error {
	f.sent, f.begun, f.gap, f.holding, f.noted = Position{Mark: r.At}, true, nil, false, false
	return f.Emit(Event{Position: f.sent, Time: r.Time, Reset: true, Cause: r.Cause})
}

func (f *feed) pause(at follow.Mark) error {
	if err := f.closeGap(); err != nil {
		return err
	}
	f.begun, f.held.Changes = true, nil
	return f.Pause(Position{Mark: at})
}
