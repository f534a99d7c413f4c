package query

import (
	"context"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/sql/scratch"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

const (
	// resultsName is no object's.
	resultsName = "(results)"
	// One INSERT has about so many values, and one transaction so many bytes.
	insertValues     = 500
	transactionBytes = 1 << 20
)

// results is the table that a question's Then reads.
type results struct {
	*scratch.DB
	ctx   context.Context
	then  *call.Statement
	width int

	pending      []*call.Value
	pendingBytes int
}

func (s *Service) newResults(ctx context.Context, then string) *results {
	return &results{DB: s.node.Scratch().Open(resultsName), ctx: ctx, then: visit.SQL(then)}
}

func (r *results) run(statements ...*call.Statement) error {
	request := visit.Chain(resultsName, statements...)
	request.Close = true
	_, err := visit.RowsOf(r.Call(r.ctx, request, nil))
	return inThen(err)
}

func inThen(err error) error {
	if err == nil {
		return nil
	}
	return call.Fail(call.AsFailure(err).GetCode(), "--then: %v", err)
}

// begin also tries Then, so that a wrong column is found before every object has been read.
func (r *results) begin(columns []*call.Column) error {
	var names []string
	for _, c := range columns {
		names = append(names, sqltext.QuoteName(c.GetName()))
	}
	r.width = len(names)
	if err := r.run(visit.SQL("CREATE TABLE results (" + strings.Join(names, ", ") + ")")); err != nil {
		return err
	}
	response, err := r.Call(r.ctx, &call.Request{Close: true, Ops: []*call.Op{{Kind: call.Op_KIND_DESCRIBE, Statement: r.then}}}, nil)
	if err == nil && response.GetResults()[0].GetFailure() != nil {
		f := response.GetResults()[0].GetFailure()
		err = call.Fail(f.GetCode(), "%v; the table results has %.200s", f, strings.Join(names, ", "))
	}
	return inThen(err)
}

func (r *results) add(values []*call.Value) error {
	for _, v := range values {
		r.pendingBytes += call.ValueBytes + len(v.GetBytes())
	}
	if r.pending = append(r.pending, values...); r.pendingBytes < transactionBytes {
		return nil
	}
	return r.flush()
}

func (r *results) retract(object string) error {
	if r.width == 0 {
		return nil
	}
	if err := r.flush(); err != nil {
		return err
	}
	return r.run(visit.SQL("DELETE FROM results WHERE "+NameColumn+" = ?", object))
}

func (r *results) flush() error {
	row := ",(?" + strings.Repeat(",?", r.width-1) + ")"
	statements := []*call.Statement{visit.SQL("BEGIN")}
	for part := range slices.Chunk(r.pending, r.width*max(1, insertValues/r.width)) {
		text := "INSERT INTO results VALUES " + strings.Repeat(row, len(part)/r.width)[1:]
		statements = append(statements, &call.Statement{Sql: []byte(text), Args: part})
	}
	r.pending, r.pendingBytes = nil, 0
	return r.run(append(statements, visit.SQL("COMMIT"))...)
}

// answer runs Then.
func (r *results) answer(out Sink) error {
	if r.width == 0 {
		return refuse("--then has nothing to read: the SQL gives no columns")
	}
	if err := r.flush(); err != nil {
		return err
	}
	request := visit.Chain(resultsName, r.then)
	request.Close, request.ReadOnly = true, true
	_, err := r.Call(r.ctx, request, func(e *call.Entry) error {
		switch e.GetKind() {
		case call.Entry_KIND_BEGIN:
			out.Columns(e.GetRows().GetColumns())
		case call.Entry_KIND_ROWS:
			out.Rows(e.GetRows().GetValues())
		case call.Entry_KIND_FAILURE:
			return e.GetFailure()
		}
		return nil
	})
	return inThen(err)
}
