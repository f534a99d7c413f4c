package policy

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
)

const blockAll = `{"block": "all"}`

func TestAChangeHoldsEverywhereOnReturnAndIdlingIsFree(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world, m []*member) {
		w.want("pending", m[0].set("a", blockAll), "[]")
		w.wantBlock("a", "all", m...)
		w.want("a change", w.count(), "get:3 swap:1")
		m[1].set("b*", blockAll)
		w.count()
		pass(2 * time.Hour)
		w.want("idling", w.count(), "")
		must(w.load())
		w.want("a start", w.count(), "get:2 list:1")

		m[2].leave()
		pass(time.Second)
		w.count()
		m[1].leave()
		pass(time.Second)
		w.want("a change of membership, with shards that are known to be old, and the last look of the node that left", w.count(), "list:2")
	})
}

func TestANodeThatMissedANoticeIsToldAgain(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world, m []*member) {
		m[2].deaf.Store(true)
		w.want("pending", m[0].set("a", blockAll), "[n3]")
		pass(time.Minute)
		w.wantBlock("a", "none", m[2])
		w.want("what it decides on before a delete", must(m[2].FreshSettings(t.Context(), "a")).Block, "all")
		m[0].set("a", `{"block": "writes"}`)
		m[2].deaf.Store(false)
		pass(time.Second)
		w.wantBlock("a", "writes", m...)
	})
}

func TestANodeThatIsCutOffFollowsWithinASecond(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world, m []*member) {
		m[2].cutOff.Store(true)
		for _, block := range []string{"all", "none", "writes"} {
			pass(10 * time.Second)
			w.want("pending", m[0].set("a", `{"block": "`+block+`"}`), "[n3]")
			pass(time.Second)
			w.wantBlock("a", block, m...)
		}
		pass(10 * time.Second)
		w.count()
		pass(10 * time.Second)
		w.want("ten seconds of waiting", w.count(), "list:60")
		m[2].cutOff.Store(false)
		pass(time.Second)
		w.count()
		pass(time.Minute)
		w.want("afterwards", w.count(), "")
	})
}

func TestANodeThatCanOnlyCallOutFollowsWithinASecond(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world, m []*member) {
		m[2].walledIn.Store(true)
		pass(10 * time.Second)
		w.want("pending", m[0].set("a", blockAll), "[n3]")
		pass(time.Second)
		w.wantBlock("a", "all", m...)
	})
}

func TestAWriterThatDiesBeforeItsNotice(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world, m []*member) {
		m[1].deaf.Store(true)
		m[0].set("a", blockAll)
		m[0].leave()
		pass(time.Second)
		w.wantBlock("a", "all", m[1])
	})
}

func TestANodeThatStartsDuringAChange(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		late := must(w.load())
		m[0].set("a", blockAll)
		joined := w.join(late)
		pass(time.Second)
		w.wantBlock("a", "all", joined)
	})
}

func failSwaps(fault buckettest.Fault) func(op, key string) buckettest.Fault {
	return func(op, _ string) buckettest.Fault {
		if op == bucket.OpSwap {
			return fault
		}
		return buckettest.Healthy
	}
}

func TestWritesOfUnknownOutcome(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world, m []*member) {
		w.bucket.SetFaults(failSwaps(buckettest.LoseAnswer))
		m[0].set("answer-lost", blockAll)
		w.wantBlock("answer-lost", "all", m...)

		w.bucket.SetFaults(failSwaps(buckettest.Refuse))
		_, err := m[0].try("refused", blockAll)
		w.wantFailure(err, call.CodeUnavailable, "did not take the change")

		w.bucket.SetFaults(failSwaps(buckettest.Delay))
		_, err = m[0].try("lands", blockAll)
		w.wantFailure(err, call.CodeOutcomeUnknown, "may or may not")
		w.bucket.LandDelayed()
		pass(time.Second)
		w.wantBlock("lands", "all", m...)

		_, err = m[0].try("too-late", blockAll)
		w.wantFailure(err, call.CodeOutcomeUnknown, "may or may not")
		w.bucket.SetFault(buckettest.Healthy)
		pass(time.Second)
		w.bucket.LandDelayed()
		w.wantBlock("too-late", "none", append(m, w.join(must(w.load())))...)
		pass(time.Second)
		w.count()
		pass(time.Minute)
		w.want("once it is settled", w.count(), "")
	})
}

func TestConcurrentChangesAreAllKept(t *testing.T) {
	inWorld(t, 3, func(t *testing.T, w *world, m []*member) {
		const each = 300
		var writers sync.WaitGroup
		w.bucket.SetFault(buckettest.Freeze)
		for i := range 3 * each {
			writers.Go(func() {
				if _, err := m[i%3].try(fmt.Sprintf("p%d-*", i), fmt.Sprintf(`{"max_size_mb": %d}`, i+1)); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		w.bucket.SetFault(buckettest.Healthy)
		writers.Wait()
		for _, n := range m {
			for i := range 3 * each {
				w.want("the size", n.Settings(fmt.Sprintf("p%d-a", i)).MaxSizeMB, i+1)
			}
		}
		w.want("swaps that landed", m[0].shards[prefixShard].Load().Serial, 2*len(m))
	})
}

func TestAPanicFreesTheShardAndVouchesForNoEdit(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
		index := shardOf("a")
		queued := &edit{apply: func(*shard) error { return nil }}
		m[0].slots[index].enqueue(queued)
		func() {
			defer func() { w.want("the panic", recover(), "planted") }()
			_, _ = m[0].write(t.Context(), index, func(*shard) error { panic("planted") })
		}()
		w.wantFailure(queued.err, call.CodeOutcomeUnknown, "safe to make again")
		m[0].set("a", `{"block": "all"}`)
		w.wantBlock("a", "all", m[0])
	})
}

func TestDamageLiftsNothing(t *testing.T) {
	key := shardKey(shardOf("a"))
	for part, damage := range map[string]func([]byte) []byte{
		"checksum":       func(data []byte) []byte { return bytes.Replace(data, []byte(`"a"`), []byte(`"b"`), 1) },
		"unexpected EOF": func(data []byte) []byte { return data[:len(data)/2] },
		"was written as": func([]byte) []byte { return (&shard{Key: "policy/other", Serial: 9}).encode(format.Packed) },
		"newer Covey":    func([]byte) []byte { return (&shard{Key: key, Serial: 9}).encode(format.Newest + 1) },
	} {
		inWorld(t, 3, func(t *testing.T, w *world, m []*member) {
			m[0].set("a", blockAll)
			w.overwrite(key, damage)
			m[2].leave()
			pass(time.Second)
			w.wantBlock("a", "all", m[:2]...)
			w.want("reported", m[1].failures.Load() > 0, true)
			_, err := w.load()
			w.wantFailure(err, call.CodeDamaged, key)
			_, err = m[0].try("a", `{"protected": true}`)
			w.wantFailure(err, call.CodeDamaged, part)
			_, err = m[0].FreshSettings(t.Context(), "a")
			w.wantFailure(err, call.CodeDamaged, part)
			var report client.Verification
			if err := Verify(t.Context(), w.bucket, &report); err != nil || len(report.Problems) != 1 || report.Problems[0].Key != key {
				t.Errorf("verified: %+v, %v", report, err)
			}
			w.want("another shard", m[0].set("acme", blockAll), "[]")

			w.want("delete", w.bucket.Delete(t.Context(), key), nil)
			pass(2 * time.Second)
			w.wantBlock("a", "all", m[0], m[1], w.join(must(w.load())))
		})
	}
}

func TestAShardThatWentBackIsWrittenAgain(t *testing.T) {
	inWorld(t, 2, func(t *testing.T, w *world, m []*member) {
		key := shardKey(shardOf("a"))
		m[0].set("a", `{"protected": true}`)
		old := w.overwrite(key, func(data []byte) []byte { return data })
		m[0].set("a", blockAll)
		w.overwrite(key, func([]byte) []byte { return old })
		late := w.join(must(w.load()))
		pass(2 * time.Second)
		w.wantBlock("a", "all", m[0], m[1], late)
	})
}

// crowded has 100,000 objects with settings, and 100 prefixes.
func crowded(tb testing.TB) *Store {
	b, shards := buckettest.NewMemory(), [shardCount]*shard{}
	for i := range shards {
		shards[i] = (&shard{Key: shardKey(i), Serial: 1}).draft()
	}
	for i := range 100_000 {
		name := fmt.Sprintf("plan%d-tenant-%d", i%100, i)
		shards[shardOf(name)].Settings[name] = values{MaxSizeMB: new(int64(i + 1)), Labels: map[string]string{"customer": name}}
		shards[prefixShard].Settings[fmt.Sprintf("plan%d-", i%100)] = values{MaxCallsPerSec: new(int64(maxCallsPerSec))}
	}
	for _, s := range shards {
		must(b.Swap(tb.Context(), s.Key, s.encode(format.Packed), ""))
	}
	return must(Load(tb.Context(), Options{Bucket: b, Level: format.At(format.Newest)}))
}

// ask puts all the questions of one call.
func ask(tb testing.TB, s *Store, request *call.Request) {
	if s.Admit(request) != nil || !s.MayCreate(request.Object) || s.Rules(request.Object).BlockWrites || s.TokenRevoked("x") || s.IssuedBefore(request.Object) > 0 {
		tb.Fatal("refused")
	}
	if !s.Metered(request.Object) && s.Meter(tb.Context(), request) != nil {
		tb.Fatal("limited")
	}
}

func TestACallAllocatesNothingAmongManySettings(t *testing.T) {
	s, request := crowded(t), &call.Request{Object: "plan7-tenant-99907"}
	if got := s.Rules(request.Object).MaxBytes; got != 99908<<20 {
		t.Errorf("its size is %d", got)
	}
	if allocations := testing.AllocsPerRun(100, func() { ask(t, s, request); _ = s.Meter(t.Context(), request) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkPolicy(b *testing.B) {
	s, request := crowded(b), &call.Request{Object: "plan7-tenant-99907"}
	for name, s := range map[string]*Store{"call/crowded": s, "call/empty": must(Load(b.Context(), Options{Bucket: buckettest.NewMemory()}))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ask(b, s, request)
			}
		})
	}
	b.Run("set", func(b *testing.B) {
		for b.Loop() {
			must(s.Set(b.Context(), request.Object, Change{"protected": []byte("true")}))
		}
	})
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			must(Load(b.Context(), s.options))
		}
	})
}
