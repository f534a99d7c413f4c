package hrana

import (
	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/call"
)

// executeV1 serves POST v1/execute. Over HTTP, Hrana 1 has no streams.
func (x exchange) executeV1() error {
	op, err := decodeBody(x, (*pb.Stmt)(nil), decodeExecuteV1)
	if err != nil {
		return err
	}
	return x.serveSole(x.soleCall(op), func(dst []byte, result *call.Result) []byte {
		return append(appendStatementResult(append(dst, `{"result":`...), result.GetRows()), '}')
	})
}

// batchV1 serves POST v1/batch.
func (x exchange) batchV1() error {
	op, err := decodeBody(x, (*pb.Batch)(nil), decodeBatchV1)
	if err != nil {
		return err
	}
	return x.serveSole(x.soleCall(op), func(dst []byte, result *call.Result) []byte {
		return append(appendBatchResult(append(dst, `{"result":`...), result.GetSteps()), '}')
	})
}

func decodeExecuteV1(body []byte) (*call.Op, error) {
	return decodeV1(body, "stmt", func(r *jsonReader, q *request) (*call.Op, error) {
		statement, err := r.statement(q)
		return &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: statement}, err
	})
}

func decodeBatchV1(body []byte) (*call.Op, error) {
	return decodeV1(body, "batch", func(r *jsonReader, q *request) (*call.Op, error) {
		steps, err := r.batch(q)
		return &call.Op{Kind: call.Op_KIND_BATCH, Steps: steps}, err
	})
}

// decodeV1 reads a body whose op is in one member.
func decodeV1(body []byte, member string, read func(*jsonReader, *request) (*call.Op, error)) (*call.Op, error) {
	var r jsonReader
	var q request
	err := r.readJSON(body, func(key []byte) (err error) {
		if string(key) != member {
			return r.d.Skip()
		}
		q.op, err = read(&r, &q)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case q.op == nil:
		return nil, badRequest("the body needs %q", member)
	case len(q.refs) > 0:
		return nil, badRequest(`Hrana 1 stores no SQL: give "sql" in place of "sql_id"`)
	}
	return q.op, nil
}
