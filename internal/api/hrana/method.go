package hrana

import (
	"bytes"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/sql/method"
)

// method serves POST /db/NAME/call/METHOD. The body is its argument, and the answer what it returns.
func (x exchange) method(name string) error {
	if err := method.CheckName(name); err != nil {
		return err
	}
	argument, err := decodeBody(x, nil, func(body []byte) ([]byte, error) { return bytes.Clone(body), nil })
	if err != nil {
		return err
	}
	request := method.Request(x.object, name, argument)
	request.ReadOnly, request.MustExist, request.IdempotencyKey = x.readOnly, x.mustExist, x.key
	response, err := x.run(x.memory, request)
	httpx.SetServedBy(x.w, response)
	returned, err := method.Returned(response, err)
	if err == nil {
		x.answer(httpx.ContentTypeJSON, append(returned, '\n'))
	}
	return err
}
