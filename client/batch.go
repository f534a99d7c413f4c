package client

import (
	"context"
	"fmt"

	"github.com/coveydb/covey/internal/call"
)

// Statement is one statement of a batch.
type Statement struct {
	SQL  string
	Args []any
}

// Batch runs statements as one transaction in one round trip, and returns a
// result for each. If one fails, none has any effect. Unlike an interactive
// transaction, a batch is never lost in a takeover.
func (o *Object) Batch(ctx context.Context, statements ...Statement) ([]Result, error) {
	if len(statements) == 0 {
		return nil, nil
	}
	steps, readOnly, err := batchSteps(statements)
	if err != nil {
		return nil, err
	}
	x := exchange{repeat: repeatKeyed}
	if readOnly {
		x.repeat = repeatFreely
	}
	x.message.Request = &call.Request{Ops: []*call.Op{{Kind: call.Op_KIND_BATCH, Steps: steps}}, Close: true, SeesAutocommit: true}
	if err := o.send(ctx, &x); err != nil {
		return nil, err
	}
	batch := resultAt(x.reply.GetResponse().GetResults(), 0)
	if batch.Failure != nil {
		return nil, publicError(batch.Failure)
	}
	results := make([]Result, len(statements))
	for i := range len(statements) + 2 {
		step, isOwn := resultAt(batch.Steps, i), i == 0 || i > len(statements)
		switch {
		case step.Failure != nil && isOwn:
			return nil, publicError(step.Failure)
		case step.Failure != nil:
			return nil, fmt.Errorf("statement %d: %w", i, publicError(step.Failure))
		case !isOwn:
			results[i-1] = newResult(step.Rows)
		}
	}
	return results, nil
}

// batchSteps puts statements between BEGIN and COMMIT, each to run only if the
// one before succeeded, and adds a ROLLBACK for when one did not.
func batchSteps(statements []Statement) (steps []*call.Step, readOnly bool, err error) {
	steps, readOnly = make([]*call.Step, 1, len(statements)+3), true
	lastOK := func() *call.Condition {
		return &call.Condition{Kind: call.Condition_KIND_OK, Step: uint32(len(steps) - 1)}
	}
	for i, given := range statements {
		s, err := newStatement(given.SQL, given.Args)
		if s.effect == begins || s.effect == commits || s.effect == rollsBack {
			err = &Error{Code: CodeBadRequest, Message: "a batch is a transaction already: leave out BEGIN, COMMIT and ROLLBACK"}
		}
		if err != nil {
			return nil, false, fmt.Errorf("statement %d: %w", i+1, err)
		}
		readOnly = readOnly && s.effect == reads
		steps = append(steps, &call.Step{Condition: lastOK(), Statement: s.Statement})
	}
	steps[0] = &call.Step{Statement: beginStatement(readOnly).Statement}
	steps = append(steps, &call.Step{Condition: lastOK(), Statement: control("COMMIT").Statement})
	failed := &call.Condition{Kind: call.Condition_KIND_NOT, Operands: []*call.Condition{lastOK()}}
	return append(steps, &call.Step{Condition: failed, Statement: control("ROLLBACK").Statement}), readOnly, nil
}

// resultAt keeps a short answer from becoming a panic in the application.
func resultAt(results []*call.Result, i int) *call.Result {
	if i < len(results) {
		return results[i]
	}
	return &call.Result{Failure: call.Fail(call.CodeInternal, "the node's answer lacks a result")}
}
