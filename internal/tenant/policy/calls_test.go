package policy

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// request is a statement for the object "a", in a transaction unless session is 0.
func request(session uint64) *call.Request {
	r := &call.Request{Object: "a", Ops: []*call.Op{{}}}
	if session != 0 {
		r.Stream = &call.Stream{Node: "n1", Session: session}
	}
	return r
}

var closing = &call.Request{Object: "a", Close: true, Stream: &call.Stream{Node: "n1", Session: 1}}

func TestBlockAllEndsWhatRunsAndLetsAStreamClose(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world, m []*member) {
		m[1].begin(engine.Activity{ID: 1, Object: "a"}, engine.Activity{ID: 2, Object: "ab"}, engine.Activity{ID: 3, Object: "b"})
		m[0].set("a", `{"block": "writes"}`)
		m[0].set("ab", `{"block": "none"}`)
		m[0].set("a*", blockAll)
		w.want("while each overrides the prefix", len(m[1].Activities("")), 3)
		w.want("admitted", m[1].Admit(request(0)), nil)

		m[0].set("a", `{"block": null}`)
		w.want("when the change returns", len(m[1].Activities("a")), 0)
		m[1].begin(engine.Activity{ID: 4, Object: "a"})
		pass(time.Second)
		w.want("one that was admitted just before", len(m[1].Activities("a")), 0)
		w.want("the others", len(m[1].Activities("")), 2)

		last := request(1)
		last.Close = true
		w.wantFailure(m[1].Admit(last), call.CodeBlocked, "block=all")
		w.wantFailure(m[1].Meter(t.Context(), request(0)), call.CodeBlocked, "block=all")
		w.want("a close", m[1].Admit(closing), nil)
	})
}

func (m *member) admitted(tries int) (admitted int) {
	for range tries {
		if err := m.Meter(m.world.t.Context(), request(0)); err == nil {
			admitted++
		} else {
			m.world.wantFailure(err, call.CodeRateLimited, "max_calls_per_sec")
		}
	}
	return admitted
}

func TestTheMeterHoldsOneSecond(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		n := m[0]
		n.set("a*", `{"max_calls_per_sec": 10}`)
		w.want("at first", n.admitted(100), 10)
		w.want("a close", n.Meter(t.Context(), closing), nil)
		w.want("another object of the prefix", n.Meter(t.Context(), &call.Request{Object: "ab"}), nil)
		pass(500 * time.Millisecond)
		n.set("a", `{"labels": {"changes": "nothing"}}`)
		w.want("after half a second", n.admitted(100), 5)
		pass(2 * meterLifetime)
		for object := range n.meters.Range {
			t.Errorf("%s keeps its meter", object)
		}
		w.want("after a rest", n.admitted(100), 10)
		n.set("a", `{"max_calls_per_sec": 20}`)
		w.want("at a new rate", n.admitted(100), 20)
	})
}

func TestATransactionWaitsForTheMeter(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		n := m[0]
		n.set("a", `{"max_calls_per_sec": 10}`)
		began := time.Now()
		for range 60 {
			w.want("a statement", n.Meter(t.Context(), request(1)), nil)
		}
		w.want("60 statements took", time.Since(began).Round(time.Millisecond), 5*time.Second)
		w.want("left for others", n.admitted(1), 0)

		// The last of these would wait for 20 s, and the writer time out behind them.
		var readers sync.WaitGroup
		for i := range uint64(200) {
			readers.Go(func() { w.want("a reader", n.Meter(t.Context(), request(2+i)), nil) })
		}
		synctest.Wait()
		n.begin(engine.Activity{ID: 1, Object: "a", HoldsWriter: true})
		began = time.Now()
		w.want("the writer", n.Meter(t.Context(), request(1)), nil)
		w.want("it waited", time.Since(began), maxWriterWait)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.wantFailure(n.Meter(ctx, request(999)), call.CodeUnavailable, "given up")
		began = time.Now()
		n.set("a", `{"max_calls_per_sec": null}`)
		readers.Wait()
		w.want("with the limit lifted they waited", time.Since(began), time.Duration(0))
	})
}

func TestThoseWhoWaitAreBoundedAndEndWithABlock(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		n := m[0]
		n.set("a", `{"max_calls_per_sec": 1}`)
		n.admitted(1)
		var waiting sync.WaitGroup
		for range 2 * engine.DefaultLimits().Streams {
			waiting.Go(func() { w.wantFailure(n.Meter(t.Context(), request(1)), call.CodeBlocked, "block=all") })
		}
		synctest.Wait()
		w.wantFailure(n.Meter(t.Context(), request(1)), call.CodeRateLimited, "max_calls_per_sec")
		n.set("a", blockAll)
		waiting.Wait()
	})
}
