package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/coveydb/covey/internal/call"
)

// stopped stands for a statement's failure when the whole call has ended.
var stopped = call.Fail(call.CodeInternal, "the call has stopped")

// run is one call.
type run struct {
	holding
	attempt
	waiter waiter

	db      *DB
	ctx     context.Context // also ends when the DB closes
	cancel  context.CancelFunc
	request *call.Request
	plan    plan
	cursor  *cursor

	keyed       bool
	fingerprint [fingerprintBytes]byte

	session *session
	// resumed is set if an earlier request opened the session.
	resumed bool
	reading bool
	// group is set while the call runs in another's transaction, or leads one.
	group *group
	// keepsWriter holds the writer from one transaction's end to the call's.
	keepsWriter bool
}

// counters is what last_insert_rowid(), changes() and total_changes() return.
type counters struct{ lastRowid, changes, totalChanges int64 }

// attempt is what running the ops changes. A group that has to start again
// gives its members a new one.
type attempt struct {
	counters
	settings map[string]string
	// rolledBack fails the rest of a transaction that rolled back by itself.
	rolledBack bool
	lostTemp   bool

	answerBytes int64
	response    *call.Response
	// fatal ends the call. With answerable it reflects what the call saw, and waits for the ticket.
	fatal      error
	answerable bool
	// stays is set if the session outlives the request.
	stays bool

	// postponed is set once the caller's transaction has committed, as far as
	// it can tell, while SQLite's stays open for its key or its group.
	postponed bool
	// strained is set by a failure that another attempt might not meet.
	strained  bool
	committed bool

	// ticket covers everything that the call has seen (R1), unless sawHead.
	// A later ticket covers what an earlier one did.
	ticket       Ticket
	ticketIsHead bool
	sawHead      bool
}

func newRun(ctx context.Context, db *DB, request *call.Request, emit call.Emit) *run {
	r := &run{db: db, request: request, plan: planOf(request), keyed: request.GetIdempotencyKey() != ""}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.keepsWriter = r.keyed
	if r.keyed {
		r.fingerprint = fingerprintOf(request)
	}
	if emit != nil {
		r.cursor = &cursor{emit: emit, live: !r.keyed}
	}
	r.restart()
	return r
}

func (r *run) restart() {
	stream := r.request.GetStream()
	r.attempt = attempt{
		counters:   counters{stream.GetLastInsertRowid(), stream.GetChanges(), stream.GetTotalChanges()},
		settings:   stream.GetPragmas(),
		rolledBack: stream.GetRolledBack(),
	}
}

// portable reports whether the request could still run anew elsewhere.
func (r *run) portable() bool {
	return !r.resumed && !r.committed && (r.cursor == nil || !r.cursor.emitted)
}

// abort ends the call with an error that says nothing of the database.
func (r *run) abort(err error) *call.Failure {
	if r.fatal == nil {
		r.fatal = err
	}
	return stopped
}

// refuse ends the call with an error that may tell of the database.
func (r *run) refuse(err error) *call.Failure {
	if r.fatal == nil {
		r.fatal, r.answerable = err, true
	}
	return stopped
}

// work does all of the call but its last wait.
func (r *run) work() {
	defer r.stop()
	if namesSession(r.request.GetStream()) {
		if expired := r.resume(); expired != nil {
			r.answerExpired(expired)
			return
		}
	}
	if !r.mayGroup() || !r.runInGroup() {
		r.perform()
	}
}

// perform runs the ops, and leaves a response or a fatal error.
func (r *run) perform() {
	if r.keyed && (r.writing || !r.resumed && r.plan.onlyReads(r.request)) && r.checkKey() != nil {
		return
	}
	results := make([]*call.Result, 0, len(r.request.GetOps()))
	for i, op := range r.request.GetOps() {
		if results = append(results, r.op(i, op)); r.fatal != nil {
			return
		}
	}
	r.conclude(results)
}

func (r *run) conclude(results []*call.Result) {
	closes := r.request.GetClose()
	switch {
	case !r.txn.open:
	case closes:
		r.rollback()
	case r.group != nil:
		_ = r.abort(errAlone)
	case r.db.owner == nil && r.writeRefusal() == nil && r.portable():
		_ = r.abort(NeedsWriter{}) // the transaction may yet write
	}
	r.stays = !closes && !r.lostTemp && (r.txn.open || r.temp)
	if r.fatal == nil && r.stays && r.session == nil {
		if err := r.openSession(); err != nil {
			_ = r.abort(err)
		}
	}
	if r.fatal != nil {
		return
	}
	r.response = &call.Response{Results: results}
	if !closes {
		r.response.Stream = r.nextStream()
	}
	if r.keyed && r.writing && !r.txn.open {
		r.concludeKeyed()
	}
}

func (r *run) nextStream() *call.Stream {
	stream := &call.Stream{
		Pragmas: r.settings, RolledBack: r.rolledBack, Lost: r.lostTemp,
		LastInsertRowid: r.lastRowid, Changes: r.changes, TotalChanges: r.totalChanges,
	}
	if r.stays {
		stream.Node, stream.Session, stream.Sequence = r.db.engine.node, r.session.id, r.session.sequence+1
	}
	return stream
}

// stop gives up what the call holds, or leaves it in the session.
func (r *run) stop() {
	defer r.db.endWork(r)
	if cause := recover(); cause != nil {
		r.fatal, r.answerable = r.db.panicked(cause, debug.Stack()), false
		if r.conn != nil {
			r.conn.broken = true
		}
	}
	if r.fatal == nil || r.answerable {
		r.observe()
	}
	r.uncountCursor()
	if r.stays && r.fatal == nil {
		r.suspend()
		return
	}
	r.letGo()
}

func (r *run) letGo() {
	r.stays = false
	r.release(r.db)
	r.leaveReading()
	if r.session != nil {
		r.db.endSession(r.session, nil)
		r.session = nil
	}
}

func (r *run) observe() {
	if r.sawHead {
		r.ticket, r.ticketIsHead, r.sawHead = r.db.owner.Observe(), true, false
	}
}

// settle waits until everything that the call has seen may be shown (R1, R3).
func (r *run) settle(ctx context.Context) error {
	r.observe()
	ticket := r.ticket
	if r.ticket, r.ticketIsHead = nil, false; ticket == nil {
		return nil
	}
	return ticket.Wait(ctx)
}

// answer waits for the ticket, holding nothing, and gives the call's outcome.
func (r *run) answer(ctx context.Context) (*call.Response, error) {
	if r.fatal != nil && !r.answerable {
		if r.ctx.Err() != nil && ctx.Err() == nil && errors.Is(r.fatal, context.Canceled) {
			r.fatal = r.db.closing()
		}
		return nil, r.verdict(r.fatal)
	}
	err := r.settle(ctx)
	if errors.Is(r.fatal, errReplayed) {
		r.fatal = nil
	}
	if err == nil && r.fatal != nil {
		return nil, r.fatal
	}
	if err == nil && r.cursor != nil {
		err = r.cursor.finish(r.response)
	}
	if err != nil {
		if r.stays { // nobody will be given its name
			r.db.expire(r.session, r.response.GetStream().GetSequence(), func() *call.Failure { return nil })
		}
		return nil, r.verdict(err)
	}
	return r.response, nil
}

// verdict keeps the promises of Rerouted and UNAVAILABLE.
func (r *run) verdict(err error) error {
	switch {
	case call.HasCode(err, call.CodeOutcomeUnknown):
	case r.committed:
		unknown := call.Fail(call.CodeOutcomeUnknown, "the call may have taken effect, wholly or in part: %s", reason(err))
		if IsRerouted(err) || errors.As(err, new(*call.Failure)) {
			return unknown
		}
		return fmt.Errorf("%w (%w)", unknown, err)
	case r.portable():
	case IsRerouted(err), call.HasCode(err, call.CodeUnavailable):
		return call.Fail(call.CodeStreamExpired, "the stream has expired, and nothing of its open transaction was committed: %s", reason(err))
	}
	return err
}

func reason(err error) string {
	if IsRerouted(err) {
		return "this node cannot go on serving it"
	}
	return err.Error()
}
