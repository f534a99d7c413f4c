package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/scratch"
)

const (
	// databaseName is no object's, so that no object's settings or shares apply to it.
	databaseName     = "(catalog)"
	rowsPerStatement = 200
)

// table is the entries in SQLite.
type table struct {
	// ctx is for writes, which the next query needs even if this one's caller has left.
	ctx     context.Context
	space   scratch.Space
	entries *entries

	// turn is held to use db, which serves one stream at a time. db is nil until the first query.
	turn chan struct{}
	db   *scratch.DB
}

func newTable(ctx context.Context, space scratch.Space, e *entries) *table {
	return &table{ctx: ctx, space: space, entries: e, turn: make(chan struct{}, 1)}
}

func (t *table) query(ctx context.Context, statement *call.Statement) (*call.Rows, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-t.ctx.Done():
		return nil, errStopping
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := t.update(); err != nil {
		// The changes that it took are lost, so the next query begins again.
		t.drop()
		return nil, call.Fail(call.CodeUnavailable, "the catalog's table cannot be written: %v", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	rows, err := t.run(ctx, statement, true)
	switch {
	case err == nil:
		return rows, nil
	case t.ctx.Err() != nil:
		return nil, errStopping
	case call.HasCode(err, call.CodeForbidden):
		return nil, call.Fail(call.CodeBadRequest, "the catalog can only be read, and this statement would write")
	case call.HasCode(err, call.CodeManyStatements):
		return nil, call.Fail(call.CodeManyStatements, "the catalog takes one statement at a time, and this is several")
	}
	return nil, err
}

func (t *table) update() error {
	empty := t.db == nil
	if empty {
		t.db = t.space.Open(databaseName)
		if err := t.write(schema, nil); err != nil {
			return err
		}
	}
	for changes := range slices.Chunk(t.entries.take(empty), rowsPerStatement) {
		var gone, values []*call.Value
		for _, c := range changes {
			if c.entry == nil {
				gone = append(gone, text(c.name))
			} else {
				values = append(values, row(c.entry)...)
			}
		}
		if len(gone) > 0 {
			if err := t.write("DELETE FROM objects WHERE name IN ("+list("?", len(gone))+")", gone); err != nil {
				return err
			}
		}
		if kept := len(changes) - len(gone); kept > 0 {
			if err := t.write("REPLACE INTO objects VALUES "+list("("+list("?", len(values)/kept)+")", kept), values); err != nil {
				return err
			}
		}
	}
	return nil
}

func list(item string, times int) string { return strings.Repeat(","+item, times)[1:] }

func (t *table) write(sql string, args []*call.Value) error {
	_, err := t.run(t.ctx, &call.Statement{Sql: []byte(sql), Args: args}, false)
	return err
}

func (t *table) run(ctx context.Context, statement *call.Statement, readOnly bool) (*call.Rows, error) {
	response, err := t.db.Call(ctx, &call.Request{
		Object: databaseName, ReadOnly: readOnly, Close: true, Ops: []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: statement}},
	}, nil)
	if err != nil {
		return nil, err
	}
	result := response.GetResults()[0]
	if failure := result.GetFailure(); failure != nil {
		return nil, failure
	}
	return result.GetRows(), nil
}

func (t *table) drop() {
	if t.db != nil {
		t.db.Close()
		t.db = nil
	}
}

// close comes after the end of ctx, and keeps the turn for good.
func (t *table) close() {
	t.turn <- struct{}{}
	t.drop()
}
