package hrana

import (
	"bytes"
	"encoding/base64"
	"unsafe"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// maxPlainStatements bounds their memory, as the request's size would not: one takes only three bytes.
const maxPlainStatements = 10_000

// statementsCodec is JSON in which neither a statement nor an argument need be an object.
type statementsCodec struct{ jsonCodec }

func (statementsCodec) decodedBytes(body []byte, _ proto.Message) int64 {
	const partsPerStep = 3 // itself, its statement and its condition
	items := int64(bytes.Count(body, []byte(","))) + 1
	return int64(len(body)) + items*call.ValueBytes + min(items, maxPlainStatements)*partsPerStep*call.PartBytes
}

// statements serves libSQL's oldest route, a POST to the object's URL itself. They run in order, until one fails.
func (x exchange) statements() error {
	steps, err := decodeBody(x, nil, decodeStatements)
	if err != nil {
		return err
	}
	return x.serveSole(x.soleCall(&call.Op{Kind: call.Op_KIND_BATCH, Steps: steps}), func(dst []byte, result *call.Result) []byte {
		return appendList(dst, result.GetSteps(), appendPlainStep)
	})
}

func decodeStatements(body []byte) (steps []*call.Step, err error) {
	var r jsonReader
	err = r.readJSON(body, func(key []byte) error {
		if string(key) != "statements" {
			return r.d.Skip()
		}
		if steps != nil {
			return badRequest(`"statements" is given twice`)
		}
		steps = []*call.Step{}
		return r.d.Arr(func(*jx.Decoder) (err error) {
			if len(steps) == maxPlainStatements {
				return call.Fail(call.CodeLimitExceeded, "this route takes at most %d statements", maxPlainStatements)
			}
			step := new(call.Step)
			if len(steps) > 0 {
				step.Condition = &call.Condition{Kind: call.Condition_KIND_OK, Step: uint32(len(steps) - 1)}
			}
			step.Statement, err = r.plainQuery()
			steps = append(steps, step)
			return err
		})
	})
	switch {
	case err != nil:
		return nil, err
	case steps == nil:
		return nil, badRequest(`the body needs "statements", as in {"statements": ["SELECT 1", {"q": "SELECT ?", "params": [2]}]}`)
	}
	return steps, checkTransactionsEnd(steps)
}

func (r *jsonReader) plainQuery() (_ *call.Statement, err error) {
	s := new(call.Statement)
	switch r.d.Next() {
	case jx.String:
		s.Sql, err = r.keptString()
	case jx.Object:
		err = r.object(func(key []byte) (err error) {
			switch string(key) {
			case "q":
				s.Sql, err = r.keptString()
			case "params":
				err = r.plainArgs(s, "params")
			default:
				err = badRequest(`unknown field %.40q: a statement has "q" and "params"`, key)
			}
			return err
		})
	}
	if err == nil && s.Sql == nil {
		err = badRequest(`a statement is a string, or an object with "q"`)
	}
	return s, err
}

// checkTransactionsEnd refuses writes that would be answered as done, and then rolled back with the stream.
func checkTransactionsEnd(steps []*call.Step) error {
	open := false
	for _, step := range steps {
		sql := step.GetStatement().GetSql()
		switch sqltext.FirstKeyword(unsafe.String(unsafe.SliceData(sql), len(sql))) {
		case "BEGIN":
			open = true
		case "COMMIT", "END", "ROLLBACK":
			open = false
		case "SAVEPOINT", "RELEASE":
			return badRequest("this route takes no savepoints: use v2/pipeline")
		}
	}
	if open {
		return badRequest("the statements leave a transaction open: end it with COMMIT, or use v2/pipeline")
	}
	return nil
}

func appendPlainStep(dst []byte, step *call.Result) []byte {
	rows := step.GetRows()
	switch {
	case step.GetFailure() != nil:
		return append(appendString(append(dst, `{"error":`...), step.GetFailure().GetMessage()), '}')
	case rows == nil:
		return append(dst, "null"...)
	}
	dst = appendColumnNames(append(dst, `{"results":{"columns":`...), rows)
	dst = appendRows(append(dst, `,"rows":`...), rows, appendUnpaddedValue)
	return append(appendCosts(dst, rows), "}}"...)
}

// appendUnpaddedValue gives a blob as libSQL does on this route.
func appendUnpaddedValue(dst []byte, v *call.Value) []byte {
	if v.GetType() != call.Value_TYPE_BLOB {
		return appendPlainValue(dst, v)
	}
	return append(base64.RawStdEncoding.AppendEncode(append(dst, `{"base64":"`...), v.Bytes), `"}`...)
}
