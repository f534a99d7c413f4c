package engine

import (
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sqltext"
)

type stepOutcome uint8

const (
	stepSkipped stepOutcome = iota
	stepSucceeded
	stepFailed
)

// arguments is what goes with a statement's text.
type arguments struct {
	*call.Statement
	at place
	// once keeps a script's statements out of the cache.
	once bool
}

func (r *run) op(index int, op *call.Op) *call.Result {
	result, text := &call.Result{}, asString(op.GetStatement().GetSql())
	switch op.GetKind() {
	case call.Op_KIND_EXECUTE:
		result.Rows, result.Failure = r.statement(text, arguments{Statement: op.GetStatement(), at: place{index, 0}})
	case call.Op_KIND_BATCH:
		result.Steps = r.batch(index, op.GetSteps())
	case call.Op_KIND_SEQUENCE:
		result.Failure = r.sequence(index, text)
	case call.Op_KIND_DESCRIBE:
		result.Description, result.Failure = r.describe(text)
	case call.Op_KIND_GET_AUTOCOMMIT:
		result.Autocommit = r.autocommit()
	}
	return result
}

func (r *run) autocommit() bool { return !r.txn.open && !r.rolledBack }

func (r *run) batch(index int, steps []*call.Step) []*call.Result {
	outcomes, slab := make([]stepOutcome, len(steps)), make([]call.Result, len(steps))
	results := make([]*call.Result, len(steps))
	for i, step := range steps {
		result := &slab[i]
		results[i] = result
		if step.GetCondition() != nil && !r.holds(step.GetCondition(), outcomes) {
			continue
		}
		with := arguments{Statement: step.GetStatement(), at: place{index, i}}
		if result.Rows, result.Failure = r.statement(asString(with.GetSql()), with); r.fatal != nil {
			return nil
		}
		if outcomes[i] = stepSucceeded; result.GetFailure() != nil {
			outcomes[i] = stepFailed
		}
		if r.streams() && r.emitStep(i, result) != nil {
			return nil
		}
	}
	return results
}

func (r *run) holds(c *call.Condition, outcomes []stepOutcome) bool {
	switch kind := c.GetKind(); kind {
	case call.Condition_KIND_OK:
		return outcomes[c.GetStep()] == stepSucceeded
	case call.Condition_KIND_ERROR:
		return outcomes[c.GetStep()] == stepFailed
	case call.Condition_KIND_NOT:
		return !r.holds(c.GetOperands()[0], outcomes)
	case call.Condition_KIND_AND, call.Condition_KIND_OR:
		decisive := kind == call.Condition_KIND_OR
		for _, operand := range c.GetOperands() {
			if r.holds(operand, outcomes) == decisive {
				return decisive
			}
		}
		return !decisive
	}
	return r.autocommit()
}

var noRows = &call.Statement{SkipRows: true}

// sequence runs a script up to its first failure.
func (r *run) sequence(index int, script string) *call.Failure {
	text, rest, _ := sqltext.Cut(script)
	for i := 0; text != ""; i++ {
		if _, f := r.statement(text, arguments{Statement: noRows, at: place{index, i}, once: true}); f != nil {
			return f
		}
		text, rest, _ = sqltext.Cut(rest)
	}
	return nil
}

// parse classifies a statement that the stream is in a state to look at.
func (r *run) parse(text string) (statement, *call.Failure) {
	e := r.db.engine
	switch {
	case r.ctx.Err() != nil:
		return statement{}, r.abort(r.ctx.Err())
	case r.lostTemp:
		return statement{}, call.Fail(call.CodeStreamExpired, "the stream has expired: an earlier failure took its TEMP objects with it")
	case int64(len(text)) > e.limits.SQLBytes:
		return statement{}, e.overLimit("the statement has %d bytes, more than %g KB (LIMIT_SQL_KB)", len(text), float64(e.limits.SQLBytes)/kibibyte)
	case strings.IndexByte(text, 0) >= 0:
		return statement{}, call.Fail(call.CodeParse, "the SQL has a NUL character: pass such text as an argument")
	}
	s := classify(text)
	return s, s.failure
}

func (r *run) statement(text string, with arguments) (rows *call.Rows, f *call.Failure) {
	s, f := r.parse(text)
	switch given := len(with.GetArgs()) + len(with.GetNamedArgs()); {
	case f != nil:
	case given > 0 && s.kind != kindRead && s.kind != kindWrite:
		f = wrongArgumentCount(0, given)
	case r.rolledBack && s.kind != kindBegin:
		f = r.afterRollback(&s)
	case s.kind == kindRead:
		rows, f = r.read(&s, with)
	case s.kind == kindWrite:
		rows, f = r.write(&s, with)
	case s.kind == kindPragma:
		rows, f = r.pragma(&s)
	default:
		f = r.control(&s, with.at)
	}
	if f != nil {
		// SQLite quotes the caller's bytes, and a message must be text.
		if f != stopped {
			f.Message = strings.ToValidUTF8(f.GetMessage(), "\ufffd")
		}
		return nil, f
	}
	if rows == nil {
		rows = &call.Rows{}
	}
	return rows, nil
}

func (r *run) describe(text string) (*call.Description, *call.Failure) {
	s, f := r.parse(text)
	switch {
	case f != nil:
		return nil, f
	case s.kind == kindPragma:
		return &call.Description{Columns: s.pragmaColumns(), ReadOnly: true}, nil
	case s.kind != kindRead && s.kind != kindWrite:
		return &call.Description{ReadOnly: s.mode != beginImmediate}, nil
	}
	if _, ok := parseAlterColumn(&s); ok {
		return &call.Description{}, nil
	}
	var description *call.Description
	f = r.inspect(&s, func(p *prepared) {
		description = &call.Description{Columns: p.columns, Explain: s.verb == "EXPLAIN", ReadOnly: s.kind == kindRead}
		for _, name := range p.parameters {
			description.Parameters = append(description.Parameters, strings.ToValidUTF8(name, "\ufffd"))
		}
	})
	if f != nil && f != stopped {
		f.Message = strings.ToValidUTF8(f.GetMessage(), "\ufffd")
	}
	return description, f
}

// inspect compiles a statement against today's schema, and does not run it.
func (r *run) inspect(s *statement, look func(*prepared)) *call.Failure {
	if f := r.openForRead(); f != nil {
		return f
	}
	return r.guarded(s, false, func() error {
		p, err := r.conn.prepare(s, false)
		if dropLacksModule(s, err) {
			look(&prepared{touches: touches{writesMain: true}})
			return nil
		}
		if err != nil {
			return err
		}
		look(p)
		return p.done()
	})
}
