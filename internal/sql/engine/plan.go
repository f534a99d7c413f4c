package engine

import (
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// place names a statement of a request: its op, and its step or its rank in a script.
type place struct{ op, step int }

// plan is what a request's text tells before it runs, if it starts outside a
// transaction. Conditions and errors may skip any part of it.
type plan struct {
	// writes counts the transactions that write or take the writer.
	writes int
	// eager holds each deferred BEGIN that a write follows. It takes the writer
	// at once, so that no other commit can spoil its snapshot.
	eager map[place]bool
	// unusual is set by any statement that cannot share a transaction.
	unusual bool
	begins  bool
	// onlyReads is set if the request can neither write nor take the writer.
	onlyReads bool
	// holdsState is set if it means to leave a session behind.
	holdsState bool
}

// planner makes a plan, statement by statement.
type planner struct {
	plan
	createsTemp bool
	// The transaction that is open at the end of what has been read.
	open, counted bool
	mode          beginMode
	begunAt       place
	savepoint     string
	// undecided is set while only a conditional ROLLBACK has ended it.
	undecided bool
}

// OnlyReads reports whether a request can neither write nor take the writer,
// so that it may go to a replica, and be sent twice. It looks only at first
// words, and says false when in doubt.
func OnlyReads(request *call.Request) bool {
	return !request.GetStream().NamesSession() && (request.GetReadOnly() || planOf(request, false).onlyReads)
}

func planOf(request *call.Request, beginImmediate bool) plan {
	var p planner
	for i, op := range request.GetOps() {
		switch op.GetKind() {
		case call.Op_KIND_EXECUTE:
			p.add(asString(op.GetStatement().GetSql()), place{i, 0}, false)
		case call.Op_KIND_BATCH:
			for j, step := range op.GetSteps() {
				p.add(asString(step.GetStatement().GetSql()), place{i, j}, step.GetCondition() != nil)
			}
		case call.Op_KIND_SEQUENCE:
			text, rest, _ := sqltext.Cut(asString(op.GetStatement().GetSql()))
			for j := 0; text != ""; j++ {
				p.add(text, place{i, j}, false)
				text, rest, _ = sqltext.Cut(rest)
			}
		case call.Op_KIND_DESCRIBE:
			p.unusual = true
		case call.Op_KIND_METHOD:
			p.begins = true
			p.writes++
		}
	}
	mayWriteLater := p.open && p.mode != beginReadOnly && !request.GetClose()
	if mayWriteLater && beginImmediate {
		p.addWrite()
	}
	p.onlyReads = request.GetReadOnly() || p.writes == 0 && !mayWriteLater
	p.holdsState = (p.open || p.createsTemp) && !request.GetClose()
	return p.plan
}

func (p *planner) add(text string, at place, conditional bool) {
	s := classify(text)
	switch s.kind {
	case kindBegin, kindSavepoint:
		p.begins = true
		if !p.open {
			p.open, p.counted, p.undecided, p.mode, p.begunAt, p.savepoint = true, false, false, s.mode, at, s.name
		}
		if s.mode == beginImmediate {
			p.addWrite()
		}
		p.unusual = p.unusual || s.kind == kindSavepoint || s.mode == beginReadOnly
	case kindCommit, kindRollback:
		p.undecided = s.kind == kindRollback && conditional && (p.open || p.undecided)
		p.open = false
	case kindRelease:
		p.open = p.open && !strings.EqualFold(s.name, p.savepoint)
		p.unusual = true
	case kindWrite:
		p.addWrite()
		p.unusual = p.unusual || !s.changesRows()
		p.createsTemp = p.createsTemp || s.createsTemp()
	default:
		p.unusual = p.unusual || s.kind != kindRead || !s.selects()
	}
}

func (p *planner) addWrite() {
	within := p.open || p.undecided
	if within && p.counted {
		return
	}
	p.writes++
	if p.counted = within; within && p.mode == beginDeferred {
		if p.eager == nil {
			p.eager = map[place]bool{}
		}
		p.eager[p.begunAt] = true
	}
}

// validate refuses a request that is not well formed, before any of it runs.
func validate(request *call.Request, cursor bool) error {
	ops := request.GetOps()
	if cursor && (len(ops) != 1 || ops[0].GetKind() != call.Op_KIND_BATCH) {
		return call.Fail(call.CodeBadRequest, "a cursor runs exactly one batch")
	}
	if request.GetWantsPages() && (len(ops) != 1 || !request.GetClose() || !request.GetReadOnly() || request.GetStream() != nil) {
		return call.Fail(call.CodeBadRequest, "only a lone read can ask for its pages")
	}
	if n := len(request.GetIdempotencyKey()); n > maxKeyBytes {
		return call.Fail(call.CodeBadRequest, "an idempotency key has at most %d bytes, not %d", maxKeyBytes, n)
	}
	for _, op := range ops {
		if op.GetKind() < call.Op_KIND_EXECUTE || op.GetKind() > call.Op_KIND_METHOD {
			return call.Fail(call.CodeBadRequest, "unknown kind of op: %d", op.GetKind())
		}
		if op.GetKind() == call.Op_KIND_METHOD && (len(ops) > 1 || !request.GetClose() || request.GetStream() != nil) {
			return call.Fail(call.CodeBadRequest, "a method is called alone, on a stream of its own")
		}
		for i, step := range op.GetSteps() {
			if step.GetCondition() == nil {
				continue
			}
			if err := validateCondition(step.GetCondition(), i, maxConditionDepth); err != nil {
				return err
			}
		}
	}
	return checkSettings(request.GetStream().GetPragmas())
}

func validateCondition(c *call.Condition, step, depth int) error {
	if depth == 0 {
		return call.Fail(call.CodeLimitExceeded, "the condition of step %d is nested deeper than the limit of %d", step, maxConditionDepth)
	}
	switch c.GetKind() {
	case call.Condition_KIND_OK, call.Condition_KIND_ERROR:
		if int64(c.GetStep()) >= int64(step) {
			return call.Fail(call.CodeBadRequest, "the condition of step %d refers to step %d, which is not before it", step, c.GetStep())
		}
	case call.Condition_KIND_NOT:
		if len(c.GetOperands()) != 1 {
			return call.Fail(call.CodeBadRequest, "a \"not\" in the condition of step %d needs one operand", step)
		}
	case call.Condition_KIND_AND, call.Condition_KIND_OR, call.Condition_KIND_IS_AUTOCOMMIT:
	default:
		return call.Fail(call.CodeBadRequest, "step %d has an unknown kind of condition: %d", step, c.GetKind())
	}
	for _, operand := range c.GetOperands() {
		if err := validateCondition(operand, step, depth-1); err != nil {
			return err
		}
	}
	return nil
}
