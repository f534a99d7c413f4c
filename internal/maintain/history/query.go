package history

import (
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/scratch"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Query runs one statement that reads an object, even a deleted one, as a restore to a time would
// leave it. It fetches only the chunks that the statement needs. It pins nothing, so it holds up no purge.
// The rows are charged to memory.
func (s *Service) Query(memory *share.Call, space scratch.Space, name string, at time.Time, statement *call.Statement) (rows *call.Rows, err error) {
	request := &call.Request{Object: name, Close: true, Ops: []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: statement}}}
	if err := checkQuery(request, at); err != nil {
		return nil, err
	}
	request.ReadOnly = true
	err = attend(memory, "query", name, func(ctx context.Context, name string) error {
		return s.withTimeline(ctx, name, s.covering(at), func(t timeline) error {
			m, err := t.moment(ctx, at)
			if err != nil {
				return err
			}
			db, err := space.AsOf(ctx, memory, name, m.source(s.Archive), at)
			if err != nil {
				return t.explain(ctx, err)
			}
			defer db.Close()
			rows, err = execute(ctx, db, request)
			return t.explain(ctx, cmp.Or(db.Unread(), err))
		})
	})
	if why := memory.Evicted(); why != nil {
		return nil, why
	}
	return rows, err
}

func checkQuery(request *call.Request, at time.Time) error {
	switch statements := len(sqltext.Split(string(request.GetOps()[0].GetStatement().GetSql()))); {
	case at.IsZero():
		return call.Fail(call.CodeBadRequest, "a query of the past needs a time")
	case statements == 0:
		return call.Fail(call.CodeNoStatement, "the SQL has no statement")
	case !engine.OnlyReads(request):
		return errPastIsReadOnly()
	case statements > 1:
		return call.Fail(call.CodeManyStatements, "a query of the past is one statement")
	}
	return nil
}

func errPastIsReadOnly() error {
	return call.Fail(call.CodeBadRequest, "the past can only be read, and this statement writes: to change it, first fork or restore the object at that time")
}

func execute(ctx context.Context, db call.Caller, request *call.Request) (*call.Rows, error) {
	response, err := db.Call(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	switch result := response.GetResults()[0]; {
	case result.GetFailure() == nil:
		return result.GetRows(), nil
	case result.GetFailure().GetCode() == call.CodeForbidden:
		// The engine would blame a token.
		return nil, errPastIsReadOnly()
	default:
		return nil, result.GetFailure()
	}
}
