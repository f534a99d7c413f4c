package main

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
)

// A life is an object that is restored, replaced, deleted and purged while clients write to it.
// Its content is a list of tokens that are never used twice, so the last one stands for all of it.
const lifePrefix = "life-"

// The last has no client but its operator, and so is often sealed.
var lives = []string{lifePrefix + "0", lifePrefix + "1", lifePrefix + "quiet"}

const (
	createEntries = "CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, token, previous, padding)"
	insertEntry   = `INSERT INTO entries (token, previous, padding)
		VALUES (?, ifnull((SELECT token FROM entries ORDER BY id DESC LIMIT 1), 0), randomblob(500)) RETURNING previous`
)

// offspring has the names that forks and imports have been ordered to make.
type offspring struct {
	mu    sync.Mutex
	names []string
}

func (o *offspring) add(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.names = append(o.names, name)
}

func (o *offspring) all() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.names)
}

func (d *drill) startLives(ctx, stop context.Context) {
	for i, life := range lives {
		o, pause := &operator{drill: d, life: life, purges: i > 0}, 2*time.Second
		if i < len(lives)-1 {
			pause = 600 * time.Millisecond
			d.repeat(ctx, stop, 200*time.Millisecond, func(ctx context.Context) { d.addEntry(ctx, d.anyHrana(), life) })
			d.repeat(ctx, stop, 200*time.Millisecond, func(ctx context.Context) { d.addEntry(ctx, d.anyHrana(), life) })
			d.repeat(ctx, stop, 300*time.Millisecond, func(ctx context.Context) { _ = d.readEntries(ctx, d.anyHrana(), life) })
		}
		d.repeat(ctx, stop, pause, o.act)
	}
}

func lacksTable(err error) bool {
	return client.ErrorCode(err) == "SQLITE_ERROR" && strings.Contains(err.Error(), "no such table")
}

// addEntry is never the driver's, whose retry may run again across a deletion.
// A write that finds no table has read that the object is empty, and makes one.
func (d *drill) addEntry(ctx context.Context, via door, object string) *operation {
	ctx, cancel := d.load.impatient(ctx)
	defer cancel()
	op := &operation{Via: via.name, Object: object, Kind: opEntry, Value: d.load.values.Add(1)}
	exec := execute(func(sql string, args ...int64) (table, error) { return via.exec(ctx, op, sql, args...) })
	_ = d.load.record(op, func() error {
		err := exec.row(insertEntry, op.Value)(&op.Saw)
		if lacksTable(err) {
			op.Kind, op.Value = opEntries, 0
			return nil
		}
		return err
	})
	if op.Kind == opEntries {
		_ = d.prepare(ctx, via, object)
	}
	return op
}

// prepare changes no entry. It makes the object if there is none, so no fork or import can make it afterwards.
func (d *drill) prepare(ctx context.Context, via door, object string) error {
	_, err := via.exec(ctx, &operation{Object: object}, createEntries)
	return err
}

func (d *drill) readEntries(ctx context.Context, via door, object string) error {
	op := &operation{Via: via.name, Object: object, Kind: opEntries}
	return d.load.record(op, func() error {
		rows, err := via.exec(ctx, op, "SELECT token FROM entries ORDER BY id")
		for _, row := range rows {
			op.Tokens, op.Saw = append(op.Tokens, row[0]), row[0]
		}
		if lacksTable(err) {
			return nil
		}
		return err
	})
}

// readLives puts a last read of every life and its offspring into the history.
func (d *drill) readLives(ctx context.Context, from driver) error {
	via := door{caller: from, name: "driver"}
	for _, object := range slices.Concat(lives, d.offspring.all()) {
		err := persist(ctx, "read "+object, func(ctx context.Context) error {
			if err := d.prepare(ctx, via, object); err != nil {
				return err
			}
			return d.readEntries(ctx, via, object)
		})
		if err == nil {
			err = d.checkIntegrity(ctx, from, object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
