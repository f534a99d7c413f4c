package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
)

const (
	// maxOffspring, for each life, keeps a long run's checks between rounds short.
	maxOffspring = 24
	importedRows = 3
)

// operator gives the orders for one life, each through any node, and one after another.
type operator struct {
	*drill
	life string
	// purges is unset for one life, so that its history grows long and is verified at the end.
	purges bool
	// moments are the times to go back to, those before a deletion or a purge too.
	moments []moment
	made    int
}

// moment is a time, and the life's last token then.
type moment struct {
	at time.Time
	// last is anyContent if a clock was wrong.
	last int64
}

func (o *operator) act(ctx context.Context) {
	o.mark(ctx)
	switch n := rand.N(20); {
	case n < 7:
		o.restore(ctx)
	case n < 9:
		o.importInto(ctx, o.life, opReplace)
	case n < 11 && o.purges:
		o.delete(ctx, opPurge)
	case n < 13:
		o.delete(ctx, opDelete)
	// Spread over the run.
	case o.made <= int(maxOffspring*(o.duration-time.Until(o.faultsEnd))/o.duration):
		o.beget(ctx)
	}
	_ = o.readEntries(ctx, o.anyHrana(), o.life)
}

// mark takes a time between two writes. If no other came between them, the content at that time is known.
func (o *operator) mark(ctx context.Context) {
	for range 2 {
		via, began := o.anyHrana(), time.Now()
		before := o.addEntry(ctx, via, o.life)
		m := moment{time.Now(), before.Value}
		if before.Outcome != done {
			return
		}
		if after := o.addEntry(ctx, via, o.life); before.Kind == opEntry && after.Outcome == done && after.Saw == m.last {
			if !o.jumps.trueSince(began) {
				m.last = anyContent
			}
			// The older ones would only be refused.
			if o.moments = append(o.moments, m); o.purges || o.profile.retention > 0 {
				o.moments = o.moments[max(0, len(o.moments)-6):]
			}
			return
		}
	}
}

func (o *operator) pickNode() *host {
	if h := o.favoured.Load(); h != nil && rand.N(2) == 0 {
		return h
	}
	return o.anyHost()
}

// order gives up on one in ten within moments, and so leaves it to end by itself.
func (o *operator) order(ctx context.Context, h *host, op *operation, give func(context.Context, client.Admin) error) {
	if rand.N(10) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rand.N(60*time.Millisecond))
		defer cancel()
	}
	op.Via = h.Name
	_ = o.load.record(op, func() error {
		err := give(ctx, h.driver.Admin())
		if op.Past != nil {
			age := time.Since(o.load.begun) - op.Past.Taken + o.jumps.ageing()
			op.Past.Expired = o.profile.retention > 0 && age >= o.profile.retention
		}
		return err
	})
}

// backTo aims an order at one of the moments, if there is any.
func (o *operator) backTo(op *operation) (aimed bool) {
	if len(o.moments) == 0 {
		return false
	}
	m := o.moments[rand.N(len(o.moments))]
	op.Value, op.Past = m.last, &past{At: m.at, Taken: m.at.Sub(o.load.begun)}
	return true
}

// restore may go on to undo itself, and to undo that, with a write in between.
func (o *operator) restore(ctx context.Context) {
	op := &operation{Object: o.life, Kind: opRestore}
	if !o.backTo(op) {
		return
	}
	for range 3 {
		var restored client.Restored
		h := o.pickNode()
		// The release guesses at undo_at.
		exact := !h.released()
		op.Key = o.load.values.Add(1)
		o.order(ctx, h, op, func(ctx context.Context, admin client.Admin) (err error) {
			restored, err = admin.RestoreWithWarning(ctx, o.life, op.Past.At)
			return err
		})
		if op.Outcome != done || !exact || restored.WasDeleted || rand.N(2) == 0 {
			return
		}
		o.addEntry(ctx, o.anyHrana(), o.life)
		op = &operation{Object: o.life, Kind: opUndo, Old: op.Key, Past: &past{At: restored.UndoAt, Taken: op.Start}}
	}
}

// delete may go on to import a new object under the name, before a client's call makes one.
func (o *operator) delete(ctx context.Context, kind string) {
	o.order(ctx, o.pickNode(), &operation{Object: o.life, Kind: kind}, func(ctx context.Context, admin client.Admin) error {
		return admin.Delete(ctx, o.life, client.DeleteOptions{Purge: kind == opPurge})
	})
	switch rand.N(4) {
	case 0:
		o.importInto(ctx, o.life, opImport)
	case 1:
		o.restore(ctx)
	}
}

// beget makes a new object: by an import, or by a fork of the life as it is or was.
func (o *operator) beget(ctx context.Context) {
	name := fmt.Sprintf("%s-child-%d", o.life, o.made)
	o.made++
	o.offspring.add(name)
	if n := rand.N(4); n == 0 {
		o.importInto(ctx, name, opImport)
	} else {
		op, options := &operation{Object: name, Source: o.life, Kind: opFork}, client.ForkOptions{}
		if n == 1 && o.backTo(op) {
			op.Kind, options.At = opForkPast, op.Past.At
		}
		o.order(ctx, o.pickNode(), op, func(ctx context.Context, admin client.Admin) error { return admin.Fork(ctx, o.life, name, options) })
	}
	// Its first read shows what it was made with, so no write comes before one.
	if via := o.anyHrana(); o.prepare(ctx, via, name) == nil && o.readEntries(ctx, via, name) == nil {
		o.addEntry(ctx, o.anyHrana(), name)
	}
}

func (o *operator) importInto(ctx context.Context, object, kind string) {
	op := &operation{Object: object, Kind: kind}
	for range importedRows {
		op.Value = o.load.values.Add(1)
		op.Tokens = append(op.Tokens, op.Value)
	}
	file, err := writeEntries(filepath.Join(o.dir, o.life+".import.db"), op.Tokens)
	if err != nil {
		o.problem(drillFailed, "%v", err)
		return
	}
	defer file.Close()
	o.order(ctx, o.pickNode(), op, func(ctx context.Context, admin client.Admin) error {
		_, err := admin.Import(ctx, object, file, client.ImportOptions{Replace: kind == opReplace})
		return err
	})
}

// writeEntries makes a database, and opens it. One in eight has more than one chunk.
func writeEntries(path string, tokens []int64) (*os.File, error) {
	script, padding := createEntries+";", 500
	if rand.N(8) == 0 {
		padding = 400 << 10
	}
	for _, token := range tokens {
		script += fmt.Sprintf("INSERT INTO entries (token, padding) VALUES (%d, randomblob(%d));", token, padding)
	}
	conn, err := sqlite3.Open(path)
	if err != nil {
		return nil, err
	}
	defer os.Remove(path)
	if err := errors.Join(conn.Exec("PRAGMA synchronous = off;"+script), conn.Close()); err != nil {
		return nil, err
	}
	return os.Open(path)
}
