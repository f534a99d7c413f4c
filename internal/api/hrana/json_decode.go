package hrana

import (
	"github.com/go-faster/jx"

	"github.com/coveydb/covey/internal/call"
)

// jsonCodec is Hrana in JSON. Members may come in any order, and unknown ones
// are skipped.
type jsonCodec struct{}

func (jsonCodec) decodePipeline(body []byte) (p pipeline, err error) {
	var r jsonReader
	hasRequests := false
	err = r.readJSON(body, func(key []byte) (err error) {
		switch string(key) {
		case "baton":
			p.baton, err = r.d.Str()
		case "requests":
			hasRequests, p.requests = true, make([]request, 0, 2)
			err = r.d.Arr(func(*jx.Decoder) error {
				p.requests = append(p.requests, request{})
				return r.request(&p.requests[len(p.requests)-1])
			})
		default:
			err = r.d.Skip()
		}
		return err
	})
	if err == nil && !hasRequests {
		err = badRequest(`a pipeline needs "requests"`)
	}
	return p, err
}

func (jsonCodec) decodeCursor(body []byte) (p pipeline, err error) {
	var r jsonReader
	q := request{kind: kindBatch}
	err = r.readJSON(body, func(key []byte) (err error) {
		switch string(key) {
		case "baton":
			p.baton, err = r.d.Str()
		case "batch":
			var steps []*call.Step
			steps, err = r.batch(&q)
			q.setOp(nil, steps)
		default:
			err = r.d.Skip()
		}
		return err
	})
	if err == nil && q.op == nil {
		err = badRequest(`a cursor needs "batch"`)
	}
	p.requests = []request{q}
	return p, err
}

func (jsonCodec) decodeMessage(body []byte) (m message, err error) {
	var r jsonReader
	var typ []byte
	hasID := false
	err = r.readJSON(body, func(key []byte) (err error) {
		switch string(key) {
		case "type":
			typ, err = r.d.StrBytes()
		case "jwt":
			m.token, err = r.d.Str()
		case "request_id":
			hasID = true
			m.requestID, err = r.d.Int32()
		case "request":
			m.request = request{}
			err = r.request(&m.request)
		default:
			err = r.d.Skip()
		}
		return err
	})
	m.hello = string(typ) == "hello"
	if err == nil && !m.hello && (string(typ) != "request" || !hasID || m.request.kind == kindUnknown) {
		err = badRequest(`a message is a "hello", or a "request" with "request_id" and "request"`)
	}
	return m, err
}

// requestFields are those members of a request whose use depends on its type.
type requestFields struct {
	typ       []byte
	source    sqlSource
	statement *call.Statement
	steps     []*call.Step
	hasBatch  bool
}

func (r *jsonReader) request(q *request) error {
	var f requestFields
	err := r.object(func(key []byte) (err error) {
		switch string(key) {
		case "type":
			f.typ, err = r.d.StrBytes()
		case "stmt":
			f.statement, err = r.statement(q)
		case "batch":
			f.hasBatch = true
			f.steps, err = r.batch(q)
		case "stream_id":
			q.streamID, err = r.d.Int32()
		case "cursor_id":
			q.cursorID, err = r.d.Int32()
		case "max_count":
			q.maxCount, err = r.d.UInt32()
		default:
			err = r.sourceField(key, &f.source)
		}
		return err
	})
	if err != nil {
		return err
	}
	return f.fill(q)
}

func (f *requestFields) fill(q *request) (err error) {
	for k, name := range kindNames {
		if name == string(f.typ) {
			q.kind = kind(k)
			break
		}
	}
	need := func(present bool, field string) {
		if !present {
			err = badRequest("a request of type %q needs %q", kindNames[q.kind], field)
		}
	}
	switch q.kind {
	case kindUnknown:
		return badRequest("unknown request type %.40q", f.typ)
	case kindExecute:
		need(f.statement != nil, "stmt")
		q.setOp(f.statement, nil)
	case kindBatch, kindOpenCursor:
		need(f.hasBatch, "batch")
		q.setOp(nil, f.steps)
	case kindSequence, kindDescribe:
		q.setOp(new(call.Statement), nil)
		err = q.setSQL(q.op.Statement, f.source)
	case kindStoreSQL, kindCloseSQL:
		need(f.source.hasText || q.kind == kindCloseSQL, "sql")
		need(f.source.hasID, "sql_id")
		q.sqlID, q.sql = f.source.id, f.source.text
	default:
		q.setOp(nil, nil)
	}
	return err
}

// sourceField reads "sql" or "sql_id", and skips any other member.
func (r *jsonReader) sourceField(key []byte, source *sqlSource) (err error) {
	switch string(key) {
	case "sql":
		source.hasText = true
		source.text, err = r.keptString()
	case "sql_id":
		source.hasID = true
		source.id, err = r.d.Int32()
	default:
		err = r.d.Skip()
	}
	return err
}

func (r *jsonReader) statement(q *request) (*call.Statement, error) {
	s := new(call.Statement)
	var source sqlSource
	err := r.object(func(key []byte) (err error) {
		switch string(key) {
		case "args":
			s.Args, err = readList(r, r.value)
		case "named_args":
			s.NamedArgs, err = readList(r, r.namedArg)
		case "want_rows":
			var want bool
			want, err = r.d.Bool()
			s.SkipRows = !want
		default:
			err = r.sourceField(key, &source)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, q.setSQL(s, source)
}

func (r *jsonReader) namedArg() (*call.NamedArg, error) {
	var name string
	var value *call.Value
	err := r.object(func(key []byte) (err error) {
		switch string(key) {
		case "name":
			name, err = r.d.Str()
		case "value":
			value, err = r.value()
		default:
			err = r.d.Skip()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return namedArg(name, value)
}

func (r *jsonReader) value() (*call.Value, error) {
	var typ, content, blob []byte
	contentType := jx.Invalid
	err := r.object(func(key []byte) (err error) {
		switch string(key) {
		case "type":
			typ, err = r.d.StrBytes()
		case "value":
			if contentType = r.d.Next(); contentType == jx.String {
				content, err = r.keptString()
			} else {
				content, err = r.number()
			}
		case "base64":
			blob, err = r.blob()
		default:
			err = r.d.Skip()
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case string(typ) == "text" && contentType == jx.String:
		return &call.Value{Type: call.Value_TYPE_TEXT, Bytes: content}, nil
	case string(typ) == "integer" && contentType != jx.Invalid:
		return parseInteger(content)
	case string(typ) == "float" && contentType == jx.Number:
		return parseReal(content)
	case string(typ) == "blob" && blob != nil:
		return &call.Value{Type: call.Value_TYPE_BLOB, Bytes: blob}, nil
	case string(typ) == "null":
		return new(call.Value), nil
	}
	return nil, badRequest(`a value of type %.40q is not valid: "integer" and "text" take a string in "value", "float" a number, "blob" a string in "base64", and "null" nothing`, typ)
}

func (r *jsonReader) batch(q *request) (steps []*call.Step, err error) {
	err = r.object(func(key []byte) (err error) {
		if string(key) != "steps" {
			return r.d.Skip()
		}
		steps, err = readList(r, func() (*call.Step, error) { return r.step(q) })
		return err
	})
	return steps, err
}

func (r *jsonReader) step(q *request) (*call.Step, error) {
	step := new(call.Step)
	err := r.object(func(key []byte) (err error) {
		switch string(key) {
		case "stmt":
			step.Statement, err = r.statement(q)
		case "condition":
			step.Condition, err = r.condition(1)
		default:
			err = r.d.Skip()
		}
		return err
	})
	if err == nil && step.Statement == nil {
		err = badRequest(`a batch step needs "stmt"`)
	}
	return step, err
}

var conditionKinds = map[string]call.Condition_Kind{
	"ok": call.Condition_KIND_OK, "error": call.Condition_KIND_ERROR, "not": call.Condition_KIND_NOT,
	"and": call.Condition_KIND_AND, "or": call.Condition_KIND_OR, "is_autocommit": call.Condition_KIND_IS_AUTOCOMMIT,
}

func (r *jsonReader) condition(depth int) (*call.Condition, error) {
	if depth > maxConditionDepth {
		return nil, errConditionDepth()
	}
	c := new(call.Condition)
	var typ []byte
	hasStep := false
	err := r.object(func(key []byte) (err error) {
		switch string(key) {
		case "type":
			typ, err = r.d.StrBytes()
		case "step":
			hasStep = true
			c.Step, err = r.d.UInt32()
		case "cond":
			c.Operands = make([]*call.Condition, 1)
			c.Operands[0], err = r.condition(depth + 1)
		case "conds":
			c.Operands, err = readList(r, func() (*call.Condition, error) { return r.condition(depth + 1) })
		default:
			err = r.d.Skip()
		}
		return err
	})
	switch c.Kind = conditionKinds[string(typ)]; {
	case err != nil:
		return nil, err
	case c.Kind == call.Condition_KIND_UNSPECIFIED:
		return nil, badRequest("unknown condition type %.40q", typ)
	case c.Kind == call.Condition_KIND_NOT && len(c.Operands) != 1:
		return nil, badRequest(`a condition of type "not" needs "cond"`)
	case (c.Kind == call.Condition_KIND_OK || c.Kind == call.Condition_KIND_ERROR) && !hasStep:
		return nil, badRequest(`a condition of type %q needs "step"`, typ)
	}
	return c, nil
}
