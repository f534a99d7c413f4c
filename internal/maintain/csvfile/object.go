package csvfile

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
)

const (
	// maxAttempts rides through a takeover, which ends an open transaction, and the opening of a large object.
	maxAttempts  = 3
	closeTimeout = 5 * time.Second

	rateLimitPatience = 30 * time.Second
	rateLimitPause    = 20 * time.Millisecond

	// In a STRICT table, ANY converts nothing.
	columnsQuery = `SELECT name, iif(type = 'ANY' AND (SELECT strict FROM pragma_table_list(?1) WHERE schema = 'main'), '', type) FROM pragma_table_info(?1, 'main')`
)

// WriteTo adds the rows to an object in one transaction, and makes the table if it is
// not there. It is an ordinary writer, so the object's others queue, and lose nothing.
func (f *File) WriteTo(ctx context.Context, caller call.Caller, object string) (outcome Outcome, err error) {
	for range maxAttempts {
		outcome, err = f.attempt(&stream{ctx: ctx, caller: caller, object: object})
		// Both promise that nothing was committed.
		if !call.HasCode(err, call.CodeStreamExpired) && !call.HasCode(err, call.CodeUnavailable) {
			break
		}
	}
	return outcome, err
}

func (f *File) attempt(s *stream) (Outcome, error) {
	defer s.close()
	if err := s.begin(); err != nil {
		return Outcome{}, err
	}
	table := &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(f.options.Table)}
	result, err := s.send(execute(columnsQuery, table))
	if err != nil {
		return Outcome{}, err
	}
	var existing []Column
	for pair := range slices.Chunk(result.GetRows().GetValues(), 2) {
		existing = append(existing, Column{Name: string(pair[0].GetBytes()), Type: string(pair[1].GetBytes())})
	}
	outcome, err := f.write(s.ctx, s, existing)
	if err != nil {
		return Outcome{}, err
	}
	if passed := outcome.Rows - s.inserted; passed > 0 {
		outcome.Warnings = append(outcome.Warnings, fmt.Sprintf("the table did not take %d of the file's %d rows, because of a trigger or ON CONFLICT IGNORE", passed, outcome.Rows))
	}
	// With a key, the node asks again if the owner dies with the answer.
	commit := execute("COMMIT")
	commit.IdempotencyKey, commit.Close = rand.Text(), true
	sent := time.Now()
	_, err = s.send(commit)
	if call.HasCode(err, call.CodeStreamExpired) && time.Since(sent) > f.options.Limits.KeyLifetime/2 {
		err = call.Fail(call.CodeOutcomeUnknown, "the rows may have been imported: the owner changed during the commit, and its key may have expired (IDEMPOTENCY_KEY_HOURS)")
	}
	return outcome, err
}

// stream is a transaction on an object, wherever that is owned.
type stream struct {
	ctx    context.Context
	caller call.Caller
	object string
	state  *call.Stream
	// inserted counts the rows that the table took.
	inserted int64
}

func execute(sql string, args ...*call.Value) *call.Request {
	return &call.Request{Ops: []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: []byte(sql), Args: args}}}}
}

// send runs a request of one op.
func (s *stream) send(request *call.Request) (*call.Result, error) {
	request.Object, request.Stream, request.SeesAutocommit = s.object, s.state, true
	response, err := s.caller.Call(s.ctx, request, nil)
	if call.HasCode(err, call.CodeOutcomeUnknown) && request.GetIdempotencyKey() == "" {
		// Whether or not it ran, nothing commits before the COMMIT.
		return nil, call.Fail(call.CodeStreamExpired, "the transaction was lost, and no row was imported: %v", err)
	} else if err != nil {
		return nil, err
	}
	s.state = response.GetStream()
	result := response.GetResults()[0]
	if failure := result.GetFailure(); failure != nil {
		return nil, failure
	}
	return result, nil
}

// begin waits for a while if the object is at its max_calls_per_sec, so that the upload is not
// in vain. The transaction's later requests wait on the owner.
func (s *stream) begin() error {
	for deadline := time.Now().Add(rateLimitPatience); ; {
		err := s.exec("BEGIN IMMEDIATE")
		if !call.HasCode(err, call.CodeRateLimited) || time.Now().After(deadline) || !clock.Sleep(s.ctx, clock.Real, rateLimitPause) {
			return err
		}
	}
}

func (s *stream) exec(sql string) error {
	_, err := s.send(execute(sql))
	return err
}

func (s *stream) insert(sql string, b *batch) error {
	op, text := &call.Op{Kind: call.Op_KIND_BATCH}, []byte(sql)
	for i, args := range b.rows {
		step := &call.Step{Statement: &call.Statement{Sql: text, Args: args}}
		if i > 0 {
			// After a row that rolls the transaction back, the next would commit by itself.
			step.Condition = &call.Condition{Kind: call.Condition_KIND_OK, Step: uint32(i - 1)}
		}
		op.Steps = append(op.Steps, step)
	}
	result, err := s.send(&call.Request{Ops: []*call.Op{op}})
	for i, step := range result.GetSteps() {
		if failure := step.GetFailure(); failure != nil {
			return call.Fail(failure.GetCode(), "line %d: %s", b.lines[i], failure.GetMessage())
		}
		s.inserted += int64(step.GetRows().GetAffected())
	}
	return err
}

// close rolls back at once, even if the caller has gone, so that no writer waits for a timeout.
func (s *stream) close() {
	if s.state.GetNode() == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), closeTimeout)
	defer cancel()
	_, _ = s.caller.Call(ctx, &call.Request{Object: s.object, Stream: s.state, Close: true}, nil)
}
