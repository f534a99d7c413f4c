package engine

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// cursorChunkBytes is how much a cursor gathers before it emits.
const cursorChunkBytes = 256 * kibibyte

// cursor turns a batch's results into entries. A small answer leaves in one go
// at the end, when the call holds nothing.
type cursor struct {
	emit call.Emit
	// live is unset for a keyed cursor, whose answer is stored whole before any of it leaves.
	live    bool
	entries []*call.Entry
	// begun is set while a step has its begin entry and not yet its end.
	begun   bool
	emitted bool
	counted bool
}

func (r *run) streams() bool { return r.cursor != nil && r.cursor.live }

func (c *cursor) addRows(step int, columns []*call.Column, values []*call.Value) {
	if !c.begun {
		c.begun = true
		c.entries = append(c.entries, &call.Entry{Kind: call.Entry_KIND_BEGIN, Step: uint32(step), Rows: &call.Rows{Columns: columns}})
	}
	for len(values) > 0 {
		n, bytes := 0, 0
		for ; n < len(values) && (bytes < cursorChunkBytes || n%len(columns) != 0); n++ {
			bytes += valueOverheadBytes + len(values[n].GetBytes())
		}
		c.entries = append(c.entries, &call.Entry{Kind: call.Entry_KIND_ROWS, Step: uint32(step), Rows: &call.Rows{Values: values[:n:n]}})
		values = values[n:]
	}
}

func (c *cursor) addResult(step int, result *call.Result) {
	if f := result.GetFailure(); f != nil {
		c.entries = append(c.entries, &call.Entry{Kind: call.Entry_KIND_FAILURE, Step: uint32(step), Failure: f})
	} else if rows := result.GetRows(); rows != nil {
		c.addRows(step, rows.GetColumns(), rows.GetValues())
		end := &call.Rows{Affected: rows.GetAffected(), LastInsertRowid: rows.LastInsertRowid}
		c.entries = append(c.entries, &call.Entry{Kind: call.Entry_KIND_END, Step: uint32(step), Rows: end})
	}
	c.begun = false
}

func (c *cursor) send() error {
	entries := c.entries
	c.entries = nil
	for _, entry := range entries {
		c.emitted = true
		if err := c.emit(entry); err != nil {
			return err
		}
	}
	return nil
}

// finish emits what is left, in place of the response's results.
func (c *cursor) finish(response *call.Response) error {
	if !c.live {
		for _, batch := range response.GetResults() {
			for i, result := range batch.GetSteps() {
				c.addResult(i, result)
			}
		}
	}
	response.Results = nil
	return c.send()
}

// emitStep takes over a finished step's result.
func (r *run) emitStep(step int, result *call.Result) *call.Failure {
	r.cursor.addResult(step, result)
	result.Reset()
	if r.answerBytes < min(cursorChunkBytes, r.db.engine.limits.AnswerBytes/2) {
		return nil
	}
	return r.flush()
}

// emitRows sends rows from the middle of a statement.
func (r *run) emitRows(step int, columns []*call.Column, values []*call.Value) *call.Failure {
	r.cursor.addRows(step, columns, values)
	w, paused := &r.conn.watch, time.Now()
	w.leaveLane()
	if f := r.flush(); f != nil {
		return f
	}
	if r.writing {
		return nil
	}
	if err := r.enterReading(); err != nil {
		return r.abort(err)
	}
	w.started = w.started.Add(time.Since(paused)) // a slow reader is not a slow statement
	return nil
}

// flush emits in the middle of a call. Nothing can interrupt emit, so if the
// reader stalls or the DB closes, what the call holds is taken from under it.
func (r *run) flush() *call.Failure {
	r.leaveReading()
	if err := r.countCursor(); err != nil {
		return r.abort(err)
	}
	if err := r.settle(r.ctx); err != nil {
		return r.abort(err)
	}
	r.answerBytes = 0
	patience, why := r.patience(r.db.engine)
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	abandoned := make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		defer close(abandoned)
		if r.conn != nil {
			r.conn.broken = true // a statement may be under way
		}
		r.letGo()
		r.uncountCursor()
		r.db.endWork(r)
	})
	var err error
	func() {
		defer func() { // also if emit panics
			if !keep() {
				<-abandoned
				if err = r.ctx.Err(); err == nil {
					err = why()
				}
			}
		}()
		err = r.cursor.send()
	}()
	if err != nil {
		return r.abort(err)
	}
	return nil
}

// countCursor counts a cursor as a stream from when it first waits for its reader.
func (r *run) countCursor() error {
	db := r.db
	if r.cursor.counted || r.session != nil {
		return nil
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.streamsFullLocked() && r.portable() {
		return db.engine.tooManyStreams()
	}
	r.cursor.counted = true
	db.cursors++
	return nil
}

func (r *run) uncountCursor() {
	if r.cursor == nil || !r.cursor.counted {
		return
	}
	r.db.mu.Lock()
	defer r.db.mu.Unlock()
	r.cursor.counted = false
	r.db.cursors--
}
