package hrana

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/call"
)

func (protoCodec) contentType() string { return "application/x-protobuf" }

type marshaler interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

func appendMessage(dst []byte, m marshaler) []byte {
	start, size := len(dst), m.SizeVT()
	dst = slices.Grow(dst, size)[:start+size]
	// Marshalling into a buffer of the message's own size cannot fail.
	_, _ = m.MarshalToSizedBufferVT(dst[start:])
	return dst
}

func appendDelimited(dst []byte, m marshaler) []byte {
	return appendMessage(protowire.AppendVarint(dst, uint64(m.SizeVT())), m)
}

func (protoCodec) appendPipeline(dst []byte, baton string, replies []reply) []byte {
	return appendMessage(dst, &pb.PipelineResponse{Baton: optionalText(baton), Results: mapAll(replies, protoStreamResult)})
}

func (protoCodec) appendCursorHead(dst []byte, baton string) []byte {
	return appendDelimited(dst, &pb.CursorHead{Baton: optionalText(baton)})
}

func (protoCodec) appendCursorEntry(dst []byte, e entry) []byte {
	return appendDelimited(dst, protoEntry(e))
}

func (protoCodec) appendHello(dst []byte, failure *call.Failure) []byte {
	m := &pb.ServerMsg{Msg: &pb.ServerMsg_HelloOk{HelloOk: &pb.Empty{}}}
	if failure != nil {
		m.Msg = &pb.ServerMsg_HelloError_{HelloError: &pb.ServerMsg_HelloError{Error: protoError(failure)}}
	}
	return appendMessage(dst, m)
}

func (protoCodec) appendResponse(dst []byte, requestID int32, r reply) []byte {
	m := new(pb.ServerMsg)
	if failure := r.result.GetFailure(); failure != nil {
		m.Msg = &pb.ServerMsg_ResponseError_{ResponseError: &pb.ServerMsg_ResponseError{RequestId: requestID, Error: protoError(failure)}}
	} else {
		m.Msg = &pb.ServerMsg_ResponseOk{ResponseOk: protoSocketResponse(requestID, r)}
	}
	return appendMessage(dst, m)
}

func protoStreamResult(r reply) *pb.StreamResult {
	if failure := r.result.GetFailure(); failure != nil {
		return &pb.StreamResult{Result: &pb.StreamResult_Error{Error: protoError(failure)}}
	}
	m, empty := new(pb.StreamResponse), new(pb.Empty)
	switch r.kind {
	case kindExecute:
		m.Response = &pb.StreamResponse_Execute{Execute: &pb.Executed{Result: protoRows(r.result.GetRows())}}
	case kindBatch:
		m.Response = &pb.StreamResponse_Batch{Batch: protoBatched(r.result.GetSteps())}
	case kindDescribe:
		m.Response = &pb.StreamResponse_Describe{Describe: protoDescribed(r.result.GetDescription())}
	case kindGetAutocommit:
		m.Response = &pb.StreamResponse_GetAutocommit{GetAutocommit: &pb.Autocommit{IsAutocommit: r.result.GetAutocommit()}}
	case kindSequence:
		m.Response = &pb.StreamResponse_Sequence{Sequence: empty}
	case kindStoreSQL:
		m.Response = &pb.StreamResponse_StoreSql{StoreSql: empty}
	case kindCloseSQL:
		m.Response = &pb.StreamResponse_CloseSql{CloseSql: empty}
	case kindClose:
		m.Response = &pb.StreamResponse_Close{Close: empty}
	}
	return &pb.StreamResult{Result: &pb.StreamResult_Ok{Ok: m}}
}

func protoSocketResponse(requestID int32, r reply) *pb.SocketResponse {
	m, empty := &pb.SocketResponse{RequestId: requestID}, new(pb.Empty)
	switch r.kind {
	case kindExecute:
		m.Response = &pb.SocketResponse_Execute{Execute: &pb.Executed{Result: protoRows(r.result.GetRows())}}
	case kindBatch:
		m.Response = &pb.SocketResponse_Batch{Batch: protoBatched(r.result.GetSteps())}
	case kindDescribe:
		m.Response = &pb.SocketResponse_Describe{Describe: protoDescribed(r.result.GetDescription())}
	case kindGetAutocommit:
		m.Response = &pb.SocketResponse_GetAutocommit{GetAutocommit: &pb.Autocommit{IsAutocommit: r.result.GetAutocommit()}}
	case kindFetchCursor:
		m.Response = &pb.SocketResponse_FetchCursor{FetchCursor: &pb.SocketResponse_Fetched{Entries: mapAll(r.entries, protoEntry), Done: r.done}}
	case kindSequence:
		m.Response = &pb.SocketResponse_Sequence{Sequence: empty}
	case kindStoreSQL:
		m.Response = &pb.SocketResponse_StoreSql{StoreSql: empty}
	case kindCloseSQL:
		m.Response = &pb.SocketResponse_CloseSql{CloseSql: empty}
	case kindOpenStream:
		m.Response = &pb.SocketResponse_OpenStream{OpenStream: empty}
	case kindCloseStream:
		m.Response = &pb.SocketResponse_CloseStream{CloseStream: empty}
	case kindOpenCursor:
		m.Response = &pb.SocketResponse_OpenCursor{OpenCursor: empty}
	case kindCloseCursor:
		m.Response = &pb.SocketResponse_CloseCursor{CloseCursor: empty}
	}
	return m
}

func protoRows(rows *call.Rows) *pb.StmtResult {
	m := &pb.StmtResult{
		Cols: mapAll(rows.GetColumns(), protoColumn), AffectedRowCount: rows.GetAffected(), LastInsertRowid: lastInsertRowid(rows),
		RowsRead: rows.GetRowsRead(), RowsWritten: rows.GetRowsWritten(), QueryDurationMs: durationMillis(rows),
	}
	for row := range slices.Chunk(rows.GetValues(), rowWidth(rows)) {
		m.Rows = append(m.Rows, &pb.Row{Values: mapAll(row, protoValue)})
	}
	return m
}

func lastInsertRowid(rows *call.Rows) *int64 {
	if rows == nil {
		return nil
	}
	return rows.LastInsertRowid
}

func protoBatched(steps []*call.Result) *pb.Batched {
	m := &pb.BatchResult{StepResults: map[uint32]*pb.StmtResult{}, StepErrors: map[uint32]*pb.Error{}}
	for i, step := range steps {
		if failure := step.GetFailure(); failure != nil {
			m.StepErrors[uint32(i)] = protoError(failure)
		} else if rows := step.GetRows(); rows != nil {
			m.StepResults[uint32(i)] = protoRows(rows)
		}
	}
	return &pb.Batched{Result: m}
}

func protoDescribed(d *call.Description) *pb.Described {
	param := func(name string) *pb.DescribeResult_Param { return &pb.DescribeResult_Param{Name: optionalText(name)} }
	return &pb.Described{Result: &pb.DescribeResult{
		Params:     mapAll(d.GetParameters(), param),
		Cols:       mapAll(d.GetColumns(), protoColumn),
		IsExplain:  d.GetExplain(),
		IsReadonly: d.GetReadOnly(),
	}}
}

func protoEntry(e entry) *pb.CursorEntry {
	m := new(pb.CursorEntry)
	switch e.kind {
	case entryBegin:
		m.Entry = &pb.CursorEntry_StepBegin{StepBegin: &pb.CursorEntry_Begin{Step: e.step, Cols: mapAll(e.rows.GetColumns(), protoColumn)}}
	case entryRow:
		m.Entry = &pb.CursorEntry_Row{Row: &pb.Row{Values: mapAll(e.row, protoValue)}}
	case entryEnd:
		m.Entry = &pb.CursorEntry_StepEnd{StepEnd: &pb.CursorEntry_End{AffectedRowCount: e.rows.GetAffected(), LastInsertRowid: lastInsertRowid(e.rows)}}
	case entryStepError:
		m.Entry = &pb.CursorEntry_StepError_{StepError: &pb.CursorEntry_StepError{Step: e.step, Error: protoError(e.failure)}}
	case entryError:
		m.Entry = &pb.CursorEntry_Error{Error: protoError(e.failure)}
	}
	return m
}

func protoColumn(c *call.Column) *pb.Col {
	return &pb.Col{Name: new(validText(c.GetName())), Decltype: optionalText(c.GetDeclaredType())}
}

func protoError(f *call.Failure) *pb.Error {
	return &pb.Error{Message: validText(f.GetMessage()), Code: optionalText(f.GetCode())}
}

func protoValue(v *call.Value) *pb.Value {
	switch v.GetType() {
	case call.Value_TYPE_INTEGER:
		return &pb.Value{Value: &pb.Value_Integer{Integer: v.Integer}}
	case call.Value_TYPE_REAL:
		return &pb.Value{Value: &pb.Value_Float{Float: v.Real}}
	case call.Value_TYPE_TEXT:
		return &pb.Value{Value: &pb.Value_Text{Text: validText(string(v.Bytes))}}
	case call.Value_TYPE_BLOB:
		return &pb.Value{Value: &pb.Value_Blob{Blob: v.Bytes}}
	}
	return &pb.Value{Value: &pb.Value_Null{Null: &pb.Empty{}}}
}

// validText turns each byte that is not UTF-8 into U+FFFD, as appendString does.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

func optionalText(s string) *string {
	if s == "" {
		return nil
	}
	return new(validText(s))
}

func mapAll[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i := range list {
		converted[i] = convert(list[i])
	}
	return converted
}
