package query

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

const (
	// smallBytes is the most that a node sends back for a read. The leader streams a larger answer itself.
	smallBytes  = 128 << 10
	maxKeyBytes = 200
	keyPrefix   = "prefix-write:"
)

var errLarge = call.Fail(call.CodeLimitExceeded, "the answer is large")

// task is what each object is asked.
type task struct {
	// Request is an encoded call.Request that names no object.
	Request []byte `json:"request"`
	// Key is set for a write.
	Key string `json:"key,omitempty"`
}

type answer struct {
	// Rows is an encoded call.Rows, unless Large is set.
	Rows  []byte `json:"rows,omitempty"`
	Large bool   `json:"large,omitempty"`
}

func refuse(format string, args ...any) error { return call.Fail(call.CodeBadRequest, format, args...) }

// newTask refuses what would fail on every object.
func (s *Service) newTask(ctx context.Context, q Question) (t task, err error) {
	texts := sqltext.Split(string(q.Statement.GetSql()))
	request := visit.Chain("", q.Statement)
	switch {
	case len(texts) == 0:
		return t, call.Fail(call.CodeNoStatement, "the SQL has no statement")
	case len(texts) > 1 && len(q.Statement.GetArgs())+len(q.Statement.GetNamedArgs()) > 0:
		return t, refuse("SQL with arguments is one statement")
	case slices.ContainsFunc(texts, isControl):
		return t, refuse("the SQL runs as one transaction on each object, so it cannot have BEGIN, COMMIT, ROLLBACK or VACUUM")
	case !q.Write && !onlyReads(texts...):
		return t, refuse("the SQL writes, so it needs --write")
	case !q.Write && len(texts) > 1:
		return t, call.Fail(call.CodeManyStatements, "a read of many objects is one statement")
	case !q.Write && q.Key != "":
		return t, refuse("a key is for --write")
	case len(q.Key) > maxKeyBytes:
		return t, refuse("a key has at most %d bytes", maxKeyBytes)
	case q.Then != "" && (len(sqltext.Split(q.Then)) != 1 || !onlyReads(q.Then)):
		return t, refuse("--then is one statement that reads the table results")
	case q.Write:
		statements := []*call.Statement{visit.SQL("BEGIN IMMEDIATE")}
		for _, text := range texts {
			statements = append(statements, &call.Statement{Sql: []byte(text), Args: q.Statement.GetArgs(), NamedArgs: q.Statement.GetNamedArgs()})
		}
		request, t.Key = visit.Chain("", append(statements, visit.SQL("COMMIT"))...), keyPrefix+cmp.Or(q.Key, rand.Text())
	}
	if q.Then != "" {
		texts = append(texts, q.Then)
	}
	if err := s.checkSyntax(ctx, texts); err != nil {
		return t, err
	}
	request.Close, request.ReadOnly, request.IdempotencyKey = true, !q.Write, t.Key
	t.Request, err = request.MarshalVT()
	return t, err
}

func isControl(text string) bool {
	return slices.Contains([]string{"BEGIN", "COMMIT", "END", "ROLLBACK", "VACUUM"}, sqltext.FirstKeyword(text))
}

func onlyReads(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool {
		request := visit.Chain("", visit.SQL(text))
		request.Close = true
		return !engine.OnlyReads(request)
	})
}

// checkSyntax compiles statements on an empty database. Only errors that no schema could mend count.
func (s *Service) checkSyntax(ctx context.Context, texts []string) error {
	db, request := s.node.Scratch().Open(resultsName), &call.Request{Close: true}
	defer db.Close()
	for _, text := range texts {
		request.Ops = append(request.Ops, &call.Op{Kind: call.Op_KIND_DESCRIBE, Statement: visit.SQL(text)})
	}
	response, err := db.Call(ctx, request, nil)
	for _, result := range response.GetResults() {
		if f := result.GetFailure(); f.GetCode() == call.CodeParse || f.GetCode() == "SQLITE_AUTH" {
			return f
		}
	}
	return err
}

func (t task) requestFor(object string) (*call.Request, error) {
	request := new(call.Request)
	if err := request.UnmarshalVT(t.Request); err != nil {
		return nil, refuse("the query cannot be read: %v", err)
	}
	request.Object = object
	return request, nil
}

func (a answer) give(take func(*call.Rows) error) error {
	rows := new(call.Rows)
	if err := rows.UnmarshalVT(a.Rows); err != nil {
		return err
	}
	return take(rows)
}

// stream reads an object without waking it, and gives take the columns and then the values, piece by piece.
func (s *Service) stream(ctx context.Context, object string, t task, take func(*call.Rows) error) error {
	request, err := t.requestFor(object)
	if err != nil {
		return err
	}
	var failure error
	_, err = s.visitor.Read(ctx, request, func(e *call.Entry) error {
		switch {
		case e.GetFailure() != nil:
			failure = e.GetFailure()
		case e.GetKind() != call.Entry_KIND_END:
			failure = take(e.GetRows())
			return failure
		}
		return nil
	})
	return cmp.Or(failure, err)
}

func (s *Service) readHere(ctx context.Context, object string, t task) (a answer, err error) {
	all, bytes := new(call.Rows), 0
	err = s.stream(ctx, object, t, func(rows *call.Rows) error {
		if bytes += rows.SizeVT() + call.ValueBytes*len(rows.GetValues()); bytes > smallBytes {
			return errLarge
		}
		all.Columns, all.Values = append(all.Columns, rows.GetColumns()...), append(all.Values, rows.GetValues()...)
		return nil
	})
	if a.Large = errors.Is(err, errLarge); a.Large {
		return a, nil
	} else if err == nil {
		a.Rows, err = all.MarshalVT()
	}
	return a, err
}

// writeHere answers with the last statement's rows, or with how many rows all of them changed.
func (s *Service) writeHere(ctx context.Context, object string, t task) (a answer, err error) {
	request, err := t.requestFor(object)
	if err != nil {
		return a, err
	}
	var steps []*call.Rows
	err = s.visitor.Change(ctx, object, visit.Change{Work: func(ctx context.Context, db call.Caller) (_ *archive.Migration, err error) {
		steps, err = visit.RowsOf(db.Call(ctx, request, nil))
		return nil, err
	}})
	if err != nil {
		return a, err
	}
	rows := steps[len(steps)-2]
	if len(rows.GetColumns()) == 0 {
		changes := &call.Value{Type: call.Value_TYPE_INTEGER}
		for _, step := range steps {
			changes.Integer += int64(step.GetAffected())
		}
		rows = &call.Rows{Columns: []*call.Column{{Name: "changes"}}, Values: []*call.Value{changes}}
	}
	a.Rows, err = rows.MarshalVT()
	return a, err
}
