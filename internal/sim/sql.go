package sim

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

// request is a client's call. Its number travels as its statement's parameter.
type request struct {
	db     *database
	number int
	writes bool
	// floor is what had been shown when the call was made.
	floor sighting
	// ran is set once a write is in a copy, and refused once its caller was told that it is not.
	ran, refused       bool
	finished, answered bool
}

// newRequest returns one that must see all that has been shown so far.
func (db *database) newRequest(writes bool) *request {
	r := &request{db: db, number: len(db.requests), writes: writes, floor: db.shown}
	db.requests = append(db.requests, r)
	return r
}

// send makes a call through a node.
func (db *database) send(through *process, writes bool) *request {
	r := db.newRequest(writes)
	text := "SELECT "
	if writes {
		text = "INSERT "
	}
	op := &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: strconv.AppendInt([]byte(text), int64(r.number), 10)}}
	through.spawn(func() {
		through.logf("client sends %s to %s", op.GetStatement().GetSql(), db.name)
		var err error
		if sent := (&call.Request{Object: db.name, Ops: []*call.Op{op}, Close: true}); db.w.chance(0.3) {
			_, err = through.router.Glance(context.Background(), sent, nil)
		} else {
			_, err = through.router.Call(context.Background(), sent, nil)
		}
		through.logf("client of %s to %s gets error %v", op.GetStatement().GetSql(), db.name, err)
		r.finished, r.answered = true, err == nil
		r.refused = err != nil && !call.HasCode(err, call.CodeOutcomeUnknown)
		if r.refused && r.ran {
			db.w.fail(Dishonest, "write %d to %s ran, and its caller got: %v", r.number, db.name, err)
		}
	})
	return r
}

func (r *request) committed() {
	if r.ran || r.refused {
		r.db.w.fail(Dishonest, "write %d to %s runs again, or after it was refused", r.number, r.db.name)
	}
	r.ran = true
}

// change is a wal.Changes: the text that a write adds to its database.
type change struct {
	wal.Changes
	text    string
	request *request
}

func (change) Pages() uint32 { return 1 }

// sql is an object.SQL with two statements. Like the engine, it runs one writer
// at a time, and shows nothing before its ticket's wait is over.
type sql struct {
	p      *process
	db     *database
	host   engine.Host
	owner  engine.WritableHost
	epoch  protocol.Epoch
	writer clock.Slots
	// working counts the calls that may still use the host, and calls all of them.
	working, calls int
	draining       bool
	usage          call.Usage
	// ctx ends when it closes.
	ctx    context.Context
	cancel context.CancelFunc
}

func (p *process) openSQL(name string, host engine.Host) object.SQL {
	db := p.w.database(name)
	s := &sql{p: p, db: db, host: host, writer: clock.NewSlots(1)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if s.owner, _ = host.(engine.WritableHost); s.owner != nil && !p.dead {
		db.beginResidency(s)
	}
	return s
}

func (*sql) Holds(*call.Stream) bool { return false }
func (s *sql) Usage() call.Usage     { return s.usage }
func (s *sql) Busy() bool            { return s.calls > 0 }

func (s *sql) UnderWay() func() bool { return s.Busy }

func (s *sql) Drain(ctx context.Context) {
	s.draining = true
	for s.calls > 0 && s.p.sleep(ctx, 20*time.Millisecond) == nil {
	}
	s.Close()
}

func (s *sql) Close() {
	s.draining = true
	s.cancel()
	s.db.serving = slices.DeleteFunc(s.db.serving, func(other *sql) bool { return other == s })
	for pause := time.Millisecond; s.working > 0; pause = min(2*pause, time.Second) {
		_ = s.p.sleep(context.Background(), pause)
	}
}

func (s *sql) closing() error {
	if s.owner == nil {
		return engine.CopyBehind{}
	}
	return engine.NotOwner{}
}

func (s *sql) Call(ctx context.Context, sent *call.Request, _ call.Emit) (*call.Response, error) {
	number, _ := strconv.Atoi(strings.Fields(string(sent.GetOps()[0].GetStatement().GetSql()))[1])
	r := s.db.requests[number]
	if s.draining {
		return nil, s.closing()
	}
	s.calls++
	defer func() { s.calls-- }()
	seen, ticket, err := s.run(r)
	if errors.Is(err, context.Canceled) {
		err = s.closing()
	}
	if err == nil {
		s.usage.Calls++
		s.db.calls++
		err = ticket.Wait(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.p.reachIf(s.owner == nil && s.db.bucket.manifest.Sealed && s.db.bucket.manifest.Epoch == seen.era, sealedRead)
	s.db.answer(s.p, r, seen)
	return new(call.Response), nil
}

// run does all of a call but its last wait.
func (s *sql) run(r *request) (seen sighting, ticket engine.Ticket, err error) {
	s.working++
	defer func() { s.working-- }()
	var v wal.View
	if !r.writes {
		if v, ticket, err = s.host.Released(s.ctx); err == nil {
			seen, err = look(v)
		}
		return seen, ticket, err
	}
	if err := s.p.Wait(s.ctx, s.writer); err != nil {
		return seen, nil, err
	}
	defer s.writer.Free()
	if s.draining {
		return seen, nil, s.closing()
	}
	if v, err = s.owner.Head(s.ctx); err == nil {
		seen, err = look(v)
	}
	if err != nil {
		s.p.reachIf(call.HasCode(err, call.CodeUnavailable), writerRefused)
		return seen, nil, err
	}
	text := "w" + strconv.Itoa(r.number) + strings.Repeat(".", s.p.w.rng.IntN(4)) + ","
	seen.state += text
	_, ticket, err = s.owner.Commit(change{text: text, request: r})
	return seen, ticket, err
}

// look reads a view. The era of what it returns is the view's epoch.
func look(v wal.View) (sighting, error) {
	defer v.Release()
	page := make([]byte, 8+v.Pages())
	err := v.ReadPage(1, page)
	return sighting{protocol.Epoch(binary.BigEndian.Uint64(page)), string(page[8:])}, err
}
