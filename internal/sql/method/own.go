package method

import (
	"context"
	"encoding/json"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/govalue"
)

const (
	calls = "main." + engine.CallsTable
	inbox = "main." + engine.InboxTable
)

// ownMethods are those that no client may call. Their names, arguments and results are a wire format.
var ownMethods = map[string]func(*Tx, []byte) ([]byte, error){
	take.name: take.run, next.name: next.run, runLocal.name: runLocal.run, settle.name: settle.run,
	deliver.name: deliver.run, list.name: list.run, obey.name: obey.run,
}

// own is one of them, which takes a Q and gives an A.
type own[Q, A any] struct {
	name      string
	onlyReads bool
	mustExist bool
	run       func(*Tx, []byte) ([]byte, error)
}

func (o own[Q, A]) runs(run func(*Tx, Q) (A, error)) own[Q, A] {
	o.run = func(tx *Tx, argument []byte) ([]byte, error) {
		var question Q
		if err := json.Unmarshal(argument, &question); err != nil {
			return nil, err
		}
		answer, err := run(tx, question)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer)
	}
	return o
}

func (o own[Q, A]) call(ctx context.Context, caller call.Caller, object string, question Q) (answer A, err error) {
	argument, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	request := Request(object, o.name, argument)
	request.ReadOnly, request.MustExist, request.Ops[0].Invocation.Own = o.onlyReads, o.mustExist, true
	returned, err := Returned(caller.Call(ctx, request, nil))
	if err == nil {
		err = json.Unmarshal(returned, &answer)
	}
	return answer, err
}

// Request calls a user's method.
func Request(object, name string, argument []byte) *call.Request {
	op := &call.Op{Kind: call.Op_KIND_METHOD, Invocation: &call.Invocation{Method: name, Argument: argument}}
	return &call.Request{Object: object, Ops: []*call.Op{op}, Close: true}
}

// Returned takes the answer to a Request.
func Returned(response *call.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	result := response.GetResults()[0]
	if f := result.GetFailure(); f != nil {
		return nil, f
	}
	return result.GetReturned(), nil
}

// onCalls returns the values of a statement's rows, one after the other.
func (tx *Tx) onCalls(text string, args ...any) ([]*call.Value, error) {
	return tx.on(engine.CallsTable, text, args)
}

func (tx *Tx) onInbox(text string, args ...any) ([]*call.Value, error) {
	return tx.on(engine.InboxTable, text, args)
}

func (tx *Tx) on(table, text string, args []any) ([]*call.Value, error) {
	s, err := govalue.Statement("", args)
	if err != nil {
		return nil, err
	}
	rows, err := tx.RunOwn(table, text, s.GetArgs()...)
	return rows.GetValues(), err
}
