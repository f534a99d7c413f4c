package hrana

import (
	"errors"

	"google.golang.org/protobuf/proto"

	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/call"
)

// protoCodec is Hrana in protobuf.
type protoCodec struct {
	// maxMessages bounds the nested messages of one request. Each takes as little
	// as two bytes on the wire, and a hundred times that in memory.
	maxMessages int64
}

func (c protoCodec) unmarshal(body []byte, m interface {
	proto.Message
	UnmarshalVT([]byte) error
}) error {
	err := call.CheckShape(body, m, int(c.maxMessages))
	if err == nil {
		err = m.UnmarshalVT(body)
	}
	switch {
	case errors.Is(err, call.ErrTooDeep):
		return errConditionDepth()
	case call.HasCode(err, call.CodeLimitExceeded):
		return call.Fail(call.CodeLimitExceeded, "the request has more than %d statements, values and conditions (LIMIT_REQUEST_MB)", c.maxMessages)
	case err != nil:
		return badRequest("the request is not valid protobuf: %v", err)
	}
	return nil
}

func (c protoCodec) decodePipeline(body []byte) (pipeline, error) {
	var m pb.PipelineRequest
	if err := c.unmarshal(body, &m); err != nil {
		return pipeline{}, err
	}
	p := pipeline{baton: m.GetBaton(), requests: make([]request, len(m.Requests))}
	for i, from := range m.Requests {
		if err := p.requests[i].fromStreamRequest(from); err != nil {
			return pipeline{}, err
		}
	}
	return p, nil
}

func (c protoCodec) decodeCursor(body []byte) (pipeline, error) {
	var m pb.CursorRequest
	if err := c.unmarshal(body, &m); err != nil {
		return pipeline{}, err
	}
	p := pipeline{baton: m.GetBaton(), requests: make([]request, 1)}
	return p, p.requests[0].fromBatch(kindBatch, m.Batch)
}

func (c protoCodec) decodeMessage(body []byte) (message, error) {
	var m pb.ClientMsg
	if err := c.unmarshal(body, &m); err != nil {
		return message{}, err
	}
	if hello := m.GetHello(); hello != nil {
		return message{hello: true, token: hello.GetJwt()}, nil
	}
	decoded := message{requestID: m.GetRequest().GetRequestId()}
	err := decoded.request.fromSocketRequest(m.GetRequest())
	return decoded, err
}

func (r *request) fromStreamRequest(from *pb.StreamRequest) error {
	switch m := from.GetRequest().(type) {
	case *pb.StreamRequest_Execute_:
		return r.fromStmt(kindExecute, m.Execute.Stmt)
	case *pb.StreamRequest_Batch:
		return r.fromBatch(kindBatch, m.Batch.Batch)
	case *pb.StreamRequest_Sequence:
		return r.fromStmt(kindSequence, &pb.Stmt{Sql: m.Sequence.Sql, SqlId: m.Sequence.SqlId})
	case *pb.StreamRequest_Describe:
		return r.fromStmt(kindDescribe, &pb.Stmt{Sql: m.Describe.Sql, SqlId: m.Describe.SqlId})
	case *pb.StreamRequest_StoreSql:
		r.kind, r.sqlID, r.sql = kindStoreSQL, m.StoreSql.SqlId, []byte(m.StoreSql.Sql)
	case *pb.StreamRequest_CloseSql:
		r.kind, r.sqlID = kindCloseSQL, m.CloseSql.SqlId
	case *pb.StreamRequest_GetAutocommit:
		r.kind = kindGetAutocommit
	case *pb.StreamRequest_Close:
		r.kind = kindClose
	default:
		return badRequest("unknown request type")
	}
	r.setOp(nil, nil)
	return nil
}

func (r *request) fromSocketRequest(from *pb.SocketRequest) error {
	switch m := from.GetRequest().(type) {
	case *pb.SocketRequest_Execute_:
		r.streamID = m.Execute.StreamId
		return r.fromStmt(kindExecute, m.Execute.Stmt)
	case *pb.SocketRequest_Batch:
		r.streamID = m.Batch.StreamId
		return r.fromBatch(kindBatch, m.Batch.Batch)
	case *pb.SocketRequest_OpenCursor_:
		r.streamID, r.cursorID = m.OpenCursor.StreamId, m.OpenCursor.CursorId
		return r.fromBatch(kindOpenCursor, m.OpenCursor.Batch)
	case *pb.SocketRequest_Sequence:
		r.streamID = m.Sequence.StreamId
		return r.fromStmt(kindSequence, &pb.Stmt{Sql: m.Sequence.Sql, SqlId: m.Sequence.SqlId})
	case *pb.SocketRequest_Describe:
		r.streamID = m.Describe.StreamId
		return r.fromStmt(kindDescribe, &pb.Stmt{Sql: m.Describe.Sql, SqlId: m.Describe.SqlId})
	case *pb.SocketRequest_OpenStream:
		r.kind, r.streamID = kindOpenStream, m.OpenStream.StreamId
	case *pb.SocketRequest_CloseStream:
		r.kind, r.streamID = kindCloseStream, m.CloseStream.StreamId
	case *pb.SocketRequest_GetAutocommit:
		r.kind, r.streamID = kindGetAutocommit, m.GetAutocommit.StreamId
	case *pb.SocketRequest_FetchCursor:
		r.kind, r.cursorID, r.maxCount = kindFetchCursor, m.FetchCursor.CursorId, m.FetchCursor.MaxCount
	case *pb.SocketRequest_CloseCursor:
		r.kind, r.cursorID = kindCloseCursor, m.CloseCursor.CursorId
	case *pb.SocketRequest_StoreSql:
		r.kind, r.sqlID, r.sql = kindStoreSQL, m.StoreSql.SqlId, []byte(m.StoreSql.Sql)
	case *pb.SocketRequest_CloseSql:
		r.kind, r.sqlID = kindCloseSQL, m.CloseSql.SqlId
	default:
		return badRequest("unknown message or request type")
	}
	r.setOp(nil, nil)
	return nil
}

func (r *request) fromStmt(k kind, from *pb.Stmt) error {
	statement, err := r.statementOf(from)
	r.kind = k
	r.setOp(statement, nil)
	return err
}

func (r *request) fromBatch(k kind, from *pb.Batch) error {
	steps, err := convertAll(from.GetSteps(), func(from *pb.Batch_Step) (_ *call.Step, err error) {
		step := new(call.Step)
		if from.Condition != nil {
			if step.Condition, err = conditionOf(from.Condition, 1); err != nil {
				return nil, err
			}
		}
		step.Statement, err = r.statementOf(from.Stmt)
		return step, err
	})
	r.kind = k
	r.setOp(nil, steps)
	return err
}

func (r *request) statementOf(from *pb.Stmt) (_ *call.Statement, err error) {
	if from == nil {
		return nil, badRequest("a statement is missing")
	}
	s := &call.Statement{SkipRows: from.WantRows != nil && !*from.WantRows}
	if s.Args, err = convertAll(from.Args, valueOf); err != nil {
		return nil, err
	}
	s.NamedArgs, err = convertAll(from.NamedArgs, func(from *pb.NamedArg) (*call.NamedArg, error) {
		value, err := valueOf(from.Value)
		if err != nil {
			return nil, err
		}
		return namedArg(from.Name, value)
	})
	if err != nil {
		return nil, err
	}
	return s, r.setSQL(s, sqlSource{text: []byte(from.GetSql()), id: from.GetSqlId(), hasText: from.Sql != nil, hasID: from.SqlId != nil})
}

func valueOf(from *pb.Value) (*call.Value, error) {
	switch v := from.GetValue().(type) {
	case *pb.Value_Null:
		return new(call.Value), nil
	case *pb.Value_Integer:
		return &call.Value{Type: call.Value_TYPE_INTEGER, Integer: v.Integer}, nil
	case *pb.Value_Float:
		return &call.Value{Type: call.Value_TYPE_REAL, Real: v.Float}, nil
	case *pb.Value_Text:
		return &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(v.Text)}, nil
	case *pb.Value_Blob:
		return &call.Value{Type: call.Value_TYPE_BLOB, Bytes: v.Blob}, nil
	}
	return nil, badRequest("a value has no known type")
}

func conditionOf(from *pb.Cond, depth int) (*call.Condition, error) {
	if depth > maxConditionDepth {
		return nil, errConditionDepth()
	}
	compound := func(kind call.Condition_Kind, list ...*pb.Cond) (*call.Condition, error) {
		operands, err := convertAll(list, func(from *pb.Cond) (*call.Condition, error) { return conditionOf(from, depth+1) })
		return &call.Condition{Kind: kind, Operands: operands}, err
	}
	switch c := from.GetCond().(type) {
	case *pb.Cond_StepOk:
		return &call.Condition{Kind: call.Condition_KIND_OK, Step: c.StepOk}, nil
	case *pb.Cond_StepError:
		return &call.Condition{Kind: call.Condition_KIND_ERROR, Step: c.StepError}, nil
	case *pb.Cond_IsAutocommit:
		return &call.Condition{Kind: call.Condition_KIND_IS_AUTOCOMMIT}, nil
	case *pb.Cond_Not:
		return compound(call.Condition_KIND_NOT, c.Not)
	case *pb.Cond_And:
		return compound(call.Condition_KIND_AND, c.And.GetConds()...)
	case *pb.Cond_Or:
		return compound(call.Condition_KIND_OR, c.Or.GetConds()...)
	}
	return nil, badRequest("unknown condition type")
}

func convertAll[From, To any](list []From, convert func(From) (To, error)) (converted []To, err error) {
	converted = make([]To, len(list))
	for i := range list {
		if converted[i], err = convert(list[i]); err != nil {
			return nil, err
		}
	}
	return converted, nil
}
