package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// run is one call. It joins the parts, and takes the request through them.
type run struct {
	db      *DB
	ctx     context.Context // also ends when the DB closes
	request *call.Request
	plan    plan
	rules   Rules

	admission admission
	waiter    waiter
	key       key
	cursor    *cursor
	meter     answerMeter

	// A group that has to start again gives its members these anew.
	outcome  outcome
	holder   holder
	txn      transactor
	executor executor
	// stays is set if the session outlives the request.
	stays bool
}

func newRun(ctx context.Context, db *DB, request *call.Request, emit call.Emit) *run {
	r := &run{db: db, request: request, rules: db.rules(), admission: admission{db: db, id: rand.Uint64() | 1}}
	if stream := request.GetStream(); stream.NamesSession() {
		r.admission.id = stream.GetSession()
	}
	r.plan = planOf(request, r.rules.BeginImmediate)
	r.admission.ctx.Context, r.ctx = ctx, &r.admission.ctx
	r.admission.doing = doing{state: StateWaiting, sql: firstSQL(request), since: time.Now()}
	r.meter.ctx = r.ctx
	r.key = keyOf(request, &r.holder)
	if emit != nil {
		r.cursor = &cursor{emit: emit, admission: &r.admission, holder: &r.holder, transaction: &r.txn.transaction}
	}
	r.restart()
	return r
}

// restart readies a call that holds nothing to run from its first op.
func (r *run) restart() {
	stream := r.request.GetStream()
	r.outcome, r.stays = outcome{}, false
	r.holder = holder{db: r.db, ctx: r.ctx, outcome: &r.outcome, waiter: &r.waiter, user: r.admission.id}
	if r.request.GetWantsPages() {
		r.holder.readSet = readSet{}
	}
	r.txn = transactor{
		holder: &r.holder, outcome: &r.outcome, key: &r.key, admission: &r.admission,
		readOnlyToken: r.request.GetReadOnly(), blocked: r.rules.BlockWrites, seesAutocommit: r.request.GetSeesAutocommit(),
		settings: stream.GetPragmas(), rolledBack: stream.GetRolledBack(), keepsWriter: r.key.given(),
	}
	r.executor = executor{
		txn: &r.txn, holder: &r.holder, outcome: &r.outcome, eager: r.plan.eager, meter: &r.meter, wantsCosts: r.request.GetWantsCosts(), captures: r.rules.Capture,
		counters: counters{stream.GetLastInsertRowid(), stream.GetChanges(), stream.GetTotalChanges()},
	}
	if !r.key.given() { // a keyed answer is stored whole before any of it leaves
		r.executor.cursor = r.cursor
	}
}

// work does all of the call but its last wait.
func (r *run) work() {
	defer r.stop()
	if stream := r.request.GetStream(); stream.NamesSession() {
		if expired := r.admission.resume(r.ctx, stream, &r.holder.holding, &r.txn.transaction); expired != nil {
			r.answerExpired(expired)
			return
		}
		r.outcome.resumed = true
	}
	if !r.mayGroup() || !runInGroup(r) {
		r.perform()
	}
}

// answerExpired looks for the key of a request whose session is gone: if that
// is because the request committed, its retry gets the same answer.
func (r *run) answerExpired(why *call.Failure) {
	if err := r.ctx.Err(); err != nil {
		_ = r.outcome.abort(err)
	} else if !r.key.given() || r.txn.takeWriter() == nil {
		_ = r.outcome.refuse(why)
	}
}

// mayGroup is true of a request that is one transaction of plain reads and writes.
func (r *run) mayGroup() bool {
	return r.plan.writes == 1 && !r.plan.unusual && !r.plan.holdsState &&
		r.db.owner != nil && !r.outcome.resumed && r.cursor == nil && !r.txn.rolledBack &&
		r.txn.writeRefusal() == nil && r.txn.settings[deferForeignKeys] == ""
}

// perform runs the ops, and leaves a response or a fatal error.
func (r *run) perform() {
	// A write that committed before its object was blocked still gets its answer, which takes the writer to find.
	if r.txn.blocked && r.key.given() && !r.outcome.resumed && !r.plan.onlyReads && r.txn.takeWriter() != nil {
		return
	}
	if (r.holder.writing || !r.outcome.resumed && r.plan.onlyReads) && r.key.check(r.txn.settings, r.txn.open) != nil {
		return
	}
	results := make([]*call.Result, 0, len(r.request.GetOps()))
	for i, op := range r.request.GetOps() {
		if results = append(results, r.executor.op(i, op)); r.outcome.fatal != nil {
			return
		}
	}
	r.conclude(results)
}

func (r *run) conclude(results []*call.Result) {
	o, closes := &r.outcome, r.request.GetClose()
	switch {
	case !r.txn.open:
	case closes:
		r.txn.rollback()
	case r.holder.inGroup():
		_ = o.abort(errAlone)
	case r.db.owner == nil && r.txn.writeRefusal() == nil && !o.started():
		_ = o.abort(NeedsWriter{}) // the transaction may yet write
	}
	r.stays = !closes && !o.lostTemp && (r.txn.open || r.holder.temp)
	if o.fatal == nil && r.stays {
		if err := r.admission.openSession(); err != nil {
			_ = o.abort(err)
		}
	}
	if o.fatal != nil {
		return
	}
	o.response = &call.Response{Results: results, PagesRead: r.holder.readSet.list()}
	if !closes {
		o.response.Stream = r.nextStream()
	}
	r.txn.concludeKeyed()
}

func (r *run) nextStream() *call.Stream {
	counters := r.executor.counters
	stream := &call.Stream{
		Pragmas: r.txn.settings, RolledBack: r.txn.rolledBack, Lost: r.outcome.lostTemp,
		LastInsertRowid: counters.lastRowid, Changes: counters.changes, TotalChanges: counters.totalChanges,
	}
	if s := r.admission.session; r.stays {
		stream.Node, stream.Session, stream.Sequence = r.db.engine.node, s.id, s.sequence+1
	}
	return stream
}

// stop gives up what the call holds, or leaves it in the session.
func (r *run) stop() {
	defer func() { r.admission.leave(r.cost()) }()
	if cause := recover(); cause != nil {
		r.holder.panicked(cause)
	}
	r.outcome.observe()
	if r.stays = r.stays && r.outcome.fatal == nil; r.stays {
		r.admission.suspend(r.holder.handOver(), r.txn.transaction)
	} else {
		r.holder.release()
	}
}

// answer waits for the ticket, holding nothing, and gives the call's outcome.
func (r *run) answer(ctx context.Context) (*call.Response, error) {
	o := &r.outcome
	if o.aborted() {
		if why := cmp.Or(r.admission.ctx.failure(), share.CallOf(ctx).Evicted()); why != nil && errors.Is(o.fatal, context.Canceled) {
			return nil, o.verdict(why)
		}
		if r.ctx.Err() != nil && ctx.Err() == nil && errors.Is(o.fatal, context.Canceled) {
			return nil, o.verdict(r.db.closing())
		}
		return nil, o.verdict(o.fatal)
	}
	err := o.settle(ctx)
	if err == nil && o.fatal != nil && !errors.Is(o.fatal, errReplayed) {
		return nil, o.fatal
	}
	if err == nil && r.cursor != nil {
		err = r.cursor.finish(o.response)
	}
	if err != nil {
		if stream := o.response.GetStream(); r.stays { // nobody will be given its name
			r.db.expire(stream.GetSession(), stream.GetSequence(), func() *call.Failure { return nil })
		}
		return nil, o.verdict(err)
	}
	return o.response, nil
}
