package engine

import (
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// arguments is what goes with a statement's text.
type arguments struct {
	*call.Statement
	at place
	// once keeps a script's statements out of the cache.
	once bool
}

// counters is what last_insert_rowid(), changes() and total_changes() return.
type counters struct{ lastRowid, changes, totalChanges int64 }

// executor runs a request's ops, statement by statement, and collects their rows.
type executor struct {
	txn     *transactor
	holder  *holder
	outcome *outcome
	cursor  *cursor // nil unless rows may leave before the call ends
	eager   map[place]bool
	meter   *answerMeter
	// wantsCosts has each statement's cost put in its rows.
	wantsCosts bool
	// captures is Rules.Capture.
	captures bool

	counters
	// answerBytes is the cost of the rows that have been collected and have not left.
	answerBytes int64
}

func (x *executor) op(index int, op *call.Op) *call.Result {
	result, text := &call.Result{}, asString(op.GetStatement().GetSql())
	switch op.GetKind() {
	case call.Op_KIND_EXECUTE:
		result.Rows, result.Failure = x.statement(text, arguments{Statement: op.GetStatement(), at: place{index, 0}})
	case call.Op_KIND_BATCH:
		result.Steps = x.batch(index, op.GetSteps())
	case call.Op_KIND_SEQUENCE:
		result.Failure = x.sequence(index, text)
	case call.Op_KIND_DESCRIBE:
		result.Description, result.Failure = x.describe(text)
	case call.Op_KIND_GET_AUTOCOMMIT:
		result.Autocommit = x.txn.autocommit()
	case call.Op_KIND_METHOD:
		result.Returned, result.Failure = x.method(op.GetInvocation())
	}
	return result
}

func (x *executor) batch(index int, steps []*call.Step) []*call.Result {
	// met holds the kind of condition that each step meets: OK, ERROR, or none if it was skipped.
	met, slab := make([]byte, len(steps)), make([]call.Result, len(steps))
	results := make([]*call.Result, len(steps))
	for i, step := range steps {
		result := &slab[i]
		results[i] = result
		if step.GetCondition() != nil && !x.holds(step.GetCondition(), met) {
			continue
		}
		with := arguments{Statement: step.GetStatement(), at: place{index, i}}
		if result.Rows, result.Failure = x.statement(asString(with.GetSql()), with); x.outcome.fatal != nil {
			return nil
		}
		if met[i] = byte(call.Condition_KIND_OK); result.GetFailure() != nil {
			met[i] = byte(call.Condition_KIND_ERROR)
		}
		if x.cursor != nil && x.emitStep(i, result) != nil {
			return nil
		}
	}
	return results
}

// emitStep gives a finished step's result over to the cursor.
func (x *executor) emitStep(step int, result *call.Result) *call.Failure {
	x.cursor.addResult(step, result)
	if result.Reset(); !x.fillsChunk(0) {
		return nil
	}
	x.answerBytes = 0
	return x.cursor.flush()
}

// fillsChunk reports whether the cursor should emit, with so many bytes more than it has.
func (x *executor) fillsChunk(bytes int64) bool {
	return x.answerBytes+bytes >= min(cursorChunkBytes, x.holder.db.engine.limits.AnswerBytes/2)
}

func (x *executor) holds(c *call.Condition, met []byte) bool {
	switch kind := c.GetKind(); kind {
	case call.Condition_KIND_OK, call.Condition_KIND_ERROR:
		return met[c.GetStep()] == byte(kind)
	case call.Condition_KIND_NOT:
		return !x.holds(c.GetOperands()[0], met)
	case call.Condition_KIND_AND, call.Condition_KIND_OR:
		decisive := kind == call.Condition_KIND_OR
		for _, operand := range c.GetOperands() {
			if x.holds(operand, met) == decisive {
				return decisive
			}
		}
		return !decisive
	}
	return x.txn.autocommit()
}

var noRows = &call.Statement{SkipRows: true}

// sequence runs a script up to its first failure.
func (x *executor) sequence(index int, script string) *call.Failure {
	text, rest, _ := sqltext.Cut(script)
	for i := 0; text != ""; i++ {
		if _, f := x.statement(text, arguments{Statement: noRows, at: place{index, i}, once: true}); f != nil {
			return f
		}
		text, rest, _ = sqltext.Cut(rest)
	}
	return nil
}

// parse classifies a statement that the stream is in a state to look at.
func (x *executor) parse(text string) (statement, *call.Failure) {
	e := x.holder.db.engine
	switch {
	case x.holder.ctx.Err() != nil:
		return statement{}, x.outcome.abort(x.holder.ctx.Err())
	case x.outcome.lostTemp:
		return statement{}, call.Fail(call.CodeStreamExpired, "the stream has expired: an earlier failure took its TEMP objects with it")
	case int64(len(text)) > e.limits.SQLBytes:
		return statement{}, e.overLimit("the statement has %d bytes, more than %g KB (LIMIT_SQL_KB)", len(text), float64(e.limits.SQLBytes)/kibibyte)
	case strings.IndexByte(text, 0) >= 0:
		return statement{}, call.Fail(call.CodeParse, "the SQL has a NUL character: pass such text as an argument")
	}
	s := classify(text)
	return s, s.failure
}

func (x *executor) statement(text string, with arguments) (rows *call.Rows, f *call.Failure) {
	x.txn.show(StateWaiting, text)
	s, f := x.parse(text)
	switch given := len(with.GetArgs()) + len(with.GetNamedArgs()); {
	case f != nil:
	case given > 0 && s.kind != kindRead && s.kind != kindWrite:
		f = wrongArgumentCount(0, given)
	case x.txn.rolledBack && s.kind != kindBegin:
		f = x.txn.afterRollback(&s)
	case s.kind == kindRead:
		rows, f = x.submit(&s, with)
	case s.kind == kindWrite:
		rows, f = x.write(&s, with)
	case s.kind == kindPragma:
		rows, f = x.txn.pragma(&s)
	default:
		f = x.txn.control(&s, x.eager[with.at])
	}
	if f != nil {
		return nil, x.keepFailure(f)
	}
	if rows == nil {
		rows = &call.Rows{}
	}
	return rows, nil
}

func (x *executor) describe(text string) (*call.Description, *call.Failure) {
	s, f := x.parse(text)
	switch {
	case f != nil:
		return nil, f
	case s.kind == kindPragma:
		return &call.Description{Columns: s.pragmaColumns(), ReadOnly: true}, nil
	case s.kind != kindRead && s.kind != kindWrite:
		return &call.Description{ReadOnly: s.mode != beginImmediate}, nil
	}
	p, f := x.inspect(&s)
	if f != nil {
		return nil, x.keepFailure(f)
	}
	bytes := p.columnBytes
	for _, name := range p.parameters {
		bytes += nameOverheadBytes + int64(len(name))
	}
	if f := x.afford(bytes); f != nil {
		return nil, f
	}
	x.answerBytes += bytes
	description := &call.Description{Columns: p.columns, Explain: s.verb == "EXPLAIN", ReadOnly: s.kind == kindRead}
	for _, name := range p.parameters {
		description.Parameters = append(description.Parameters, strings.ToValidUTF8(name, "\ufffd"))
	}
	return description, nil
}

// inspect compiles a statement against today's schema. What it returns is closed, and cannot be run.
func (x *executor) inspect(s *statement) (p *prepared, f *call.Failure) {
	if _, ok := parseAlterColumn(s); ok {
		return &prepared{}, nil
	}
	f = x.txn.guarded(s, false, func() (err error) {
		if p, err = x.holder.conn.prepare(s, false); err == nil {
			return p.done()
		}
		if dropLacksModule(s, err) {
			p, err = &prepared{}, nil
		}
		return err
	})
	return p, f
}
