package hrana

import (
	"strconv"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
)

func (jsonCodec) contentType() string { return httpx.ContentTypeJSON }

func (jsonCodec) appendPipeline(dst []byte, baton string, replies []reply) []byte {
	dst = appendStringOrNull(append(dst, `{"baton":`...), baton)
	dst = appendList(append(dst, `,"base_url":null,"results":`...), replies, func(dst []byte, r reply) []byte {
		if failure := r.result.GetFailure(); failure != nil {
			return append(appendFailure(append(dst, `{"type":"error","error":`...), failure), '}')
		}
		return append(appendReply(append(dst, `{"type":"ok","response":`...), r), '}')
	})
	return append(dst, '}')
}

func (jsonCodec) appendCursorHead(dst []byte, baton string) []byte {
	return append(appendStringOrNull(append(dst, `{"baton":`...), baton), `,"base_url":null}`+"\n"...)
}

func (jsonCodec) appendCursorEntry(dst []byte, e entry) []byte {
	return append(appendEntry(dst, e), '\n')
}

func (jsonCodec) appendHello(dst []byte, failure *call.Failure) []byte {
	if failure != nil {
		return append(appendFailure(append(dst, `{"type":"hello_error","error":`...), failure), '}')
	}
	return append(dst, `{"type":"hello_ok"}`...)
}

func (jsonCodec) appendResponse(dst []byte, requestID int32, r reply) []byte {
	if failure := r.result.GetFailure(); failure != nil {
		dst = appendFailure(append(dst, `{"type":"response_error","error":`...), failure)
	} else {
		dst = appendReply(append(dst, `{"type":"response_ok","response":`...), r)
	}
	return append(strconv.AppendInt(append(dst, `,"request_id":`...), int64(requestID), 10), '}')
}

func appendReply(dst []byte, r reply) []byte {
	dst = append(append(append(dst, `{"type":"`...), kindNames[r.kind]...), '"')
	switch r.kind {
	case kindExecute:
		dst = appendStatementResult(append(dst, `,"result":`...), r.result.GetRows())
	case kindBatch:
		dst = appendBatchResult(append(dst, `,"result":`...), r.result.GetSteps())
	case kindDescribe:
		dst = appendDescription(append(dst, `,"result":`...), r.result.GetDescription())
	case kindGetAutocommit:
		dst = strconv.AppendBool(append(dst, `,"is_autocommit":`...), r.result.GetAutocommit())
	case kindFetchCursor:
		dst = appendList(append(dst, `,"entries":`...), r.entries, appendEntry)
		dst = strconv.AppendBool(append(dst, `,"done":`...), r.done)
	}
	return append(dst, '}')
}

func appendStatementResult(dst []byte, rows *call.Rows) []byte {
	dst = appendList(append(dst, `{"cols":`...), rows.GetColumns(), appendColumn)
	dst = appendRows(append(dst, `,"rows":`...), rows, appendValue)
	return append(appendCosts(appendCounters(dst, rows), rows), '}')
}

// appendCosts is not for the end of a cursor's step, where libSQL has none.
func appendCosts(dst []byte, rows *call.Rows) []byte {
	dst = strconv.AppendUint(append(dst, `,"rows_read":`...), rows.GetRowsRead(), 10)
	dst = strconv.AppendUint(append(dst, `,"rows_written":`...), rows.GetRowsWritten(), 10)
	return appendReal(append(dst, `,"query_duration_ms":`...), durationMillis(rows))
}

func durationMillis(rows *call.Rows) float64 { return float64(rows.GetDurationMicros()) / 1000 }

func appendCounters(dst []byte, rows *call.Rows) []byte {
	dst = strconv.AppendUint(append(dst, `,"affected_row_count":`...), rows.GetAffected(), 10)
	if rows == nil || rows.LastInsertRowid == nil {
		return append(dst, `,"last_insert_rowid":null`...)
	}
	return append(strconv.AppendInt(append(dst, `,"last_insert_rowid":"`...), *rows.LastInsertRowid, 10), '"')
}

func appendBatchResult(dst []byte, steps []*call.Result) []byte {
	dst = appendList(append(dst, `{"step_results":`...), steps, func(dst []byte, step *call.Result) []byte {
		if step.GetRows() == nil || step.GetFailure() != nil {
			return append(dst, "null"...)
		}
		return appendStatementResult(dst, step.GetRows())
	})
	dst = appendList(append(dst, `,"step_errors":`...), steps, func(dst []byte, step *call.Result) []byte {
		if step.GetFailure() == nil {
			return append(dst, "null"...)
		}
		return appendFailure(dst, step.GetFailure())
	})
	return append(dst, '}')
}

func appendDescription(dst []byte, d *call.Description) []byte {
	dst = appendList(append(dst, `{"params":`...), d.GetParameters(), func(dst []byte, name string) []byte {
		return append(appendStringOrNull(append(dst, `{"name":`...), name), '}')
	})
	dst = appendList(append(dst, `,"cols":`...), d.GetColumns(), appendColumn)
	dst = strconv.AppendBool(append(dst, `,"is_explain":`...), d.GetExplain())
	dst = strconv.AppendBool(append(dst, `,"is_readonly":`...), d.GetReadOnly())
	return append(dst, '}')
}

func appendEntry(dst []byte, e entry) []byte {
	switch e.kind {
	case entryBegin:
		dst = strconv.AppendUint(append(dst, `{"type":"step_begin","step":`...), uint64(e.step), 10)
		dst = appendList(append(dst, `,"cols":`...), e.rows.GetColumns(), appendColumn)
	case entryRow:
		dst = appendList(append(dst, `{"type":"row","row":`...), e.row, appendValue)
	case entryEnd:
		dst = appendCounters(append(dst, `{"type":"step_end"`...), e.rows)
	case entryStepError:
		dst = strconv.AppendUint(append(dst, `{"type":"step_error","step":`...), uint64(e.step), 10)
		dst = appendFailure(append(dst, `,"error":`...), e.failure)
	case entryError:
		dst = appendFailure(append(dst, `{"type":"error","error":`...), e.failure)
	}
	return append(dst, '}')
}

func appendColumn(dst []byte, c *call.Column) []byte {
	dst = appendString(append(dst, `{"name":`...), c.GetName())
	return append(appendStringOrNull(append(dst, `,"decltype":`...), c.GetDeclaredType()), '}')
}

func appendFailure(dst []byte, f *call.Failure) []byte {
	dst = appendString(append(dst, `{"message":`...), f.GetMessage())
	return append(appendString(append(dst, `,"code":`...), f.GetCode()), '}')
}

func appendValue(dst []byte, v *call.Value) []byte {
	switch v.GetType() {
	case call.Value_TYPE_INTEGER:
		return append(strconv.AppendInt(append(dst, `{"type":"integer","value":"`...), v.Integer, 10), '"', '}')
	case call.Value_TYPE_REAL:
		return append(appendReal(append(dst, `{"type":"float","value":`...), v.Real), '}')
	case call.Value_TYPE_TEXT:
		return append(appendString(append(dst, `{"type":"text","value":`...), v.Bytes), '}')
	case call.Value_TYPE_BLOB:
		return append(appendBase64(append(dst, `{"type":"blob","base64":`...), v.Bytes), '}')
	}
	return append(dst, `{"type":"null"}`...)
}
