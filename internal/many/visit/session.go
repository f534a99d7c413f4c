package visit

import (
	"context"

	"github.com/coveydb/covey/internal/call"
)

// Session is one stream on an object.
type Session struct {
	DB     call.Caller
	Object string
	stream *call.Stream
}

// StepError is the failure of one of a request's statements.
type StepError struct {
	Step int
	*call.Failure
}

func (e StepError) Unwrap() error { return e.Failure }

// SQL returns a statement whose arguments are text and integers.
func SQL(text string, args ...any) *call.Statement {
	s := &call.Statement{Sql: []byte(text)}
	for _, arg := range args {
		switch v := arg.(type) {
		case string:
			s.Args = append(s.Args, &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(v)})
		case int:
			s.Args = append(s.Args, &call.Value{Type: call.Value_TYPE_INTEGER, Integer: int64(v)})
		}
	}
	return s
}

// Chain returns a request that runs each statement if the one before it has succeeded.
func Chain(object string, statements ...*call.Statement) *call.Request {
	steps := make([]*call.Step, len(statements))
	for i, s := range statements {
		if steps[i] = (&call.Step{Statement: s}); i > 0 {
			steps[i].Condition = &call.Condition{Kind: call.Condition_KIND_OK, Step: uint32(i - 1)}
		}
	}
	return &call.Request{Object: object, SeesAutocommit: true, Ops: []*call.Op{{Kind: call.Op_KIND_BATCH, Steps: steps}}}
}

// RowsOf takes the answer to a Chain, and returns each statement's rows. A statement's failure is a StepError.
func RowsOf(response *call.Response, err error) (rows []*call.Rows, _ error) {
	if err != nil {
		return nil, err
	}
	for i, step := range response.GetResults()[0].GetSteps() {
		if failure := step.GetFailure(); failure != nil {
			return rows, StepError{i, failure}
		}
		rows = append(rows, step.GetRows())
	}
	return rows, nil
}

// Run sends a Chain, and returns as RowsOf does.
func (s *Session) Run(ctx context.Context, statements ...*call.Statement) ([]*call.Rows, error) {
	request := Chain(s.Object, statements...)
	request.Stream = s.stream
	response, err := s.DB.Call(ctx, request, nil)
	if err == nil {
		s.stream = response.GetStream()
	}
	return RowsOf(response, err)
}

// Values returns those of one statement's rows.
func (s *Session) Values(ctx context.Context, text string, args ...any) ([]*call.Value, error) {
	rows, err := s.Run(ctx, SQL(text, args...))
	if err != nil {
		return nil, err
	}
	return rows[0].GetValues(), nil
}

// Close rolls back what is open.
func (s *Session) Close(ctx context.Context) {
	if s.stream.GetNode() != "" {
		// If this fails, the session has ended already.
		_, _ = s.DB.Call(context.WithoutCancel(ctx), &call.Request{Object: s.Object, Stream: s.stream, Close: true}, nil)
	}
	s.stream = nil
}
