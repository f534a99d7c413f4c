package method

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

// pair is a sender a and a target b, with a link between them that may lose, delay and repeat what it carries.
type pair struct {
	*testing.T
	Courier
	now time.Time
	// fails says whether the next run of the method does.
	fails func() bool
	// link stands in for one delivery, which it may make any number of times.
	link func(deliver func() (*call.Response, error)) (*call.Response, error)
}

func newPair(t *testing.T) *pair {
	p := &pair{T: t, now: time.Unix(1e9, 0), fails: func() bool { return false }}
	p.link = func(deliver func() (*call.Response, error)) (*call.Response, error) { return deliver() }
	p.Library, _ = NewLibrary(
		Define(Definition{Name: "send", Run: func(tx *Tx, argument []byte, _ bool) ([]byte, error) {
			return nil, tx.Schedule(string(argument[1:]), "b", time.Time{}, argument[:1])
		}}),
		Define(Definition{Name: "note", Run: func(tx *Tx, argument []byte, _ bool) ([]byte, error) {
			_, err := tx.Run(&call.Statement{Sql: fmt.Appendf(nil, "INSERT INTO notes VALUES ('%s')", argument)})
			if err == nil && p.fails() {
				err = call.Fail(call.CodeMethodFailed, "no")
			}
			return nil, err
		}}),
		Define(Definition{Name: "kept", Run: func(tx *Tx, _ []byte, _ bool) ([]byte, error) {
			count, err := tx.onInbox("SELECT count(*) FROM " + inbox)
			return fmt.Append(nil, count[0].Integer), err
		}}),
	)
	p.Library.Now = func() time.Time { return p.now }
	p.Object, p.Epoch, p.Tries, p.Tried = "a", 1, 1000, func(Call, error, bool) {}
	p.Self, p.Cluster = enginetest.NewCallerOf(t, engine.Options{Methods: p.Library}), p
	p.sql("CREATE TABLE notes(v)")
	return p
}

func (p *pair) Call(ctx context.Context, request *call.Request, _ call.Emit) (*call.Response, error) {
	return p.link(func() (*call.Response, error) { return p.Self.Call(ctx, request, nil) })
}

func (p *pair) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pair) sql(text string) []*call.Value {
	response, err := p.Self.Call(p.Context(), &call.Request{Object: "b", Close: true, Ops: []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: []byte(text)}}}}, nil)
	p.check(err)
	return response.GetResults()[0].GetRows().GetValues()
}

func (p *pair) invoke(object, name, argument string) string {
	returned, err := Returned(p.Self.Call(p.Context(), Request(object, name, []byte(argument)), nil))
	p.check(err)
	return string(returned)
}

func (p *pair) notes() string {
	return string(p.sql("SELECT group_concat(v, '' ORDER BY v) FROM notes")[0].GetBytes())
}

// round reports whether there was anything to do.
func (p *pair) round() bool {
	p.now = p.now.Add(2 * lastBackoff)
	due, err := p.Take(p.Context(), nil)
	p.check(err)
	p.check(p.Make(p.Context(), due.Calls))
	return len(due.Calls) > 0
}

func TestC5_ACallRunsOnceOverAnyLink(t *testing.T) {
	for seed := range uint64(50) {
		p, random := newPair(t), rand.New(rand.NewPCG(seed, 0))
		var sent []func() (*call.Response, error)
		p.fails = func() bool { return random.IntN(3) == 0 }
		p.link = func(deliver func() (*call.Response, error)) (response *call.Response, err error) {
			sent = append(sent, deliver)
			_, _ = sent[random.IntN(len(sent))]() // a copy, early or late
			fate := random.IntN(5)
			if fate > 0 {
				response, err = deliver()
			}
			if fate < 2 {
				return nil, call.Fail(call.CodeOutcomeUnknown, "lost")
			}
			return response, err
		}
		const all = "0123456789"
		for _, v := range all {
			if p.invoke("a", "send", string(v)+"note"); random.IntN(2) == 0 {
				p.round()
				p.Epoch++
			}
		}
		for p.round() {
		}
		p.fails = func() bool { return false }
		for _, deliver := range sent {
			_, _ = deliver()
		}
		if got := p.notes(); got != all {
			t.Fatalf("seed %d: the target has %s", seed, got)
		}
	}
}

func TestC5_AWaitingCallDoesNotFillTheTarget(t *testing.T) {
	p := newPair(t)
	p.invoke("a", "send", "0absent")
	for range 20 {
		p.invoke("a", "send", "1note")
		p.round()
	}
	calls, err := List(t.Context(), p.Self, "a", 10)
	p.check(err)
	if kept := p.invoke("b", "kept", ""); kept != "3" || calls.Pending != 1 || calls.Calls[0].Failures != 0 {
		t.Fatalf("the target keeps %s rows, and the sender has %+v", kept, calls)
	}
}

func TestC5_AnAttemptBelowTheFloorIsSetAside(t *testing.T) {
	p := newPair(t)
	p.invoke("a", "send", "0note")
	// As from another object that has had the sender's name since.
	_, err := deliver.call(t.Context(), p.Self, "b", delivery{Sender: "a", Attempt: attempt{9, 1}, Floor: attempt{9, 1}, Method: "note", Argument: []byte("x")})
	p.check(err)
	for p.round() {
	}
	calls, err := List(t.Context(), p.Self, "a", 10)
	if p.check(err); calls.SetAside != 1 || calls.Calls[0].Error != mayHaveBeenMade || p.notes() != "x" {
		t.Fatalf("the target has %s, and the sender %+v", p.notes(), calls)
	}
}
