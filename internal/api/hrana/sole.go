package hrana

import (
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// soleCall has one op, on a stream that ends with it.
func (x exchange) soleCall(op *call.Op) *call.Request {
	request := x.newCall(nil)
	request.Ops, request.Close = []*call.Op{op}, true
	return request
}

// serveSole runs a soleCall, and answers in JSON. The op's failure is an HTTP error.
func (x exchange) serveSole(request *call.Request, appendResult func([]byte, *call.Result) []byte) error {
	response, err := x.run(x.memory, request)
	if err != nil {
		return err
	}
	httpx.SetServedBy(x.w, response)
	result := response.Results[0]
	if failure := result.GetFailure(); failure != nil {
		return failure
	}
	out, err := encode(x.codec, x.memory, []reply{{result: result}}, 0, func(dst []byte) []byte { return appendResult(dst, result) })
	if err != nil {
		return call.AnswerLost(engine.OnlyReads(request), err)
	}
	defer out.release()
	x.answer(httpx.ContentTypeJSON, out.bytes)
	return nil
}
