package engine

import (
	"context"

	"github.com/coveydb/covey/internal/call"
)

// cursorChunkBytes is how much a cursor gathers before it emits.
const cursorChunkBytes = 256 * kibibyte

// cursor turns a batch's results into entries. A small answer leaves in one go
// at the end, when the call holds nothing.
type cursor struct {
	emit        call.Emit
	admission   *admission
	holder      *holder
	transaction *transaction

	entries []*call.Entry
	// begun is set while a step has its begin entry and not yet its end.
	begun bool
}

func (c *cursor) addRows(step int, columns []*call.Column, values []*call.Value) {
	if !c.begun {
		c.begun = true
		c.entries = append(c.entries, &call.Entry{Kind: call.Entry_KIND_BEGIN, Step: uint32(step), Rows: &call.Rows{Columns: columns}})
	}
	for len(values) > 0 {
		n, bytes := 0, 0
		for ; n < len(values) && (bytes < cursorChunkBytes || n%len(columns) != 0); n++ {
			bytes += call.ValueBytes + len(values[n].GetBytes())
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
		c.holder.outcome.emitted = true
		if err := c.emit(entry); err != nil {
			return err
		}
	}
	return nil
}

// finish emits what is left, in place of the response's results.
func (c *cursor) finish(response *call.Response) error {
	for _, batch := range response.GetResults() {
		for i, result := range batch.GetSteps() {
			c.addResult(i, result) // empty, if the cursor has had it already
		}
	}
	response.Results = nil
	return c.send()
}

// emitRows sends rows from the middle of a statement.
func (c *cursor) emitRows(step int, columns []*call.Column, values []*call.Value) *call.Failure {
	c.addRows(step, columns, values)
	var f *call.Failure
	// A slow reader is not a slow statement, unless it holds up the object's writers.
	c.holder.conn.watch.wait(!c.holder.writing, func() {
		if f = c.flush(); f != nil || c.holder.writing {
			return
		}
		if err := c.holder.takeSlot(); err != nil {
			f = c.holder.outcome.abort(err)
		}
	})
	return f
}

// flush emits in the middle of a call, once what the call has seen may be shown.
func (c *cursor) flush() *call.Failure {
	o := c.holder.outcome
	c.holder.leaveSlot()
	err := c.admission.countCursor(o.started())
	if err == nil {
		err = o.settle(c.holder.ctx)
	}
	if err == nil {
		err = c.sendOrAbandon()
	}
	if err != nil {
		return o.abort(err)
	}
	return nil
}

// sendOrAbandon sends while the call holds something. Nothing can interrupt emit,
// so if the reader stalls or the DB closes, the holding is taken from under the call.
func (c *cursor) sendOrAbandon() (err error) {
	h := c.holder
	patience, why := h.patience(h.db.engine, c.transaction.open)
	ctx, cancel := context.WithTimeout(h.ctx, patience)
	defer cancel()
	abandoned := make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		defer close(abandoned)
		if h.conn != nil {
			h.conn.broken = true // a statement may be under way
		}
		h.release()
		c.admission.leave(call.Usage{})
	})
	defer func() { // also if emit panics
		if !keep() {
			<-abandoned
			if err = h.ctx.Err(); err == nil {
				err = why()
			}
		}
	}()
	return c.send()
}
