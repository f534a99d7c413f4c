package receipt_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/sql/receipt"
)

var now = time.Unix(1_800_000_000, 0)

// Writes arrive in any order, and again and again. Each runs at most once, and none that its driver still waits for is refused.
func TestF8NoWriteRunsTwice(t *testing.T) {
	for seed := range uint64(100) {
		random, sheet := rand.New(rand.NewPCG(seed, 0)), receipt.New(nil, 0)
		var sent []receipt.ID
		pending, ran := map[uint64][]uint64{}, map[receipt.ID][]byte{}
		for number := uint64(1); number < 1e12; number += 1 + random.Uint64N(3e9) {
			session := random.Uint64N(3)
			pending[session] = append(pending[session], number)
			sent = append(sent, receipt.NewID(session, number, pending[session][0]))
			for range 3 {
				id := sent[max(0, len(sent)-1-random.IntN(12))]
				answer, found := sheet.Find(id, now)
				first, hasRun := ran[id]
				switch {
				case found == receipt.Unknown && hasRun, found == receipt.Answered && !bytes.Equal(answer, first),
					found == receipt.Settled && slices.Contains(pending[id.Session], id.Number):
					t.Fatalf("seed %d: %v has run: %v, and the sheet says %v", seed, id, hasRun, found)
				case found == receipt.Unknown:
					answer = bytes.Repeat([]byte{byte(number)}, random.IntN(20))
					if next, fits := sheet.Put(nil, id, answer, now, time.Hour); fits {
						sheet, ran[id] = next, answer
					}
				}
			}
			// The driver has an answer, or gives up.
			for len(pending[session]) > random.IntN(3) {
				i := random.IntN(len(pending[session]))
				pending[session] = slices.Delete(pending[session], i, i+1)
			}
		}
		if len(ran) < len(sent)/4 {
			t.Fatalf("seed %d: only %d of %d ran", seed, len(ran), len(sent))
		}
	}
}

func TestMergeKeepsAllThatEitherKnows(t *testing.T) {
	fill := func(from uint64) (sheet receipt.Sheet, ids []receipt.ID) {
		for sheet = receipt.New(nil, from); ; from++ {
			id := receipt.NewID(from, 9, 9)
			next, fits := sheet.Put(nil, id, []byte("answer"), now, time.Hour)
			if !fits {
				return sheet, ids
			}
			sheet, ids = next, append(ids, id)
		}
	}
	a, first := fill(1)
	b, second := fill(1000)
	merged, err := receipt.Open(append(a.Merge(b).Merge(b), make([]byte, 100)...))
	if err != nil || merged.Spilled() != 1000 || len(merged) > len(a)+len(b) {
		t.Fatalf("got %d bytes, %v", len(merged), err)
	}
	for _, id := range append(first, second...) {
		if answer, _ := merged.Find(id, now); string(answer) != "answer" {
			t.Fatalf("%v is lost", id)
		}
	}
}

func TestOpenRefusesAReceiptThatOverrunsItsPage(t *testing.T) {
	sheet, _ := receipt.New(nil, 0).Put(nil, receipt.NewID(1, 1, 1), nil, now, time.Hour)
	if _, err := receipt.Open(sheet[:len(sheet)-1]); !errors.Is(err, receipt.ErrMalformed) {
		t.Fatal(err)
	}
}

func TestOnlyAnIDsKeyParses(t *testing.T) {
	id := receipt.NewID(1<<63, 1<<50, 1<<50-7)
	if got, ok := receipt.Parse(id.Key()); !ok || got != id {
		t.Errorf("got %v", got)
	}
	for _, key := range []string{"", "a" + id.Key()[1:], id.Key()[:27] + "!", id.Key()[:27] + "\n", id.Key() + "a"} {
		if _, ok := receipt.Parse(key); ok {
			t.Errorf("%q parsed", key)
		}
	}
}
