package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// Each history is one operation after another.
func TestChecks(t *testing.T) {
	write := func(value int64, o outcome) operation { return operation{Kind: opWrite, Value: value, Outcome: o} }
	swap := func(old, value, saw int64, o outcome) operation {
		return operation{Kind: opSwap, Old: old, Value: value, Saw: saw, Outcome: o}
	}
	read := func(saw int64) operation { return operation{Kind: opRead, Saw: saw, Outcome: done} }
	add := func(token, row int64, o outcome) operation {
		return operation{Kind: opAppend, Value: token, Row: row, Outcome: o}
	}
	tail := func(token, row int64) operation { return operation{Kind: opTail, Saw: token, Row: row, Outcome: done} }
	type ops = []operation

	for name, c := range map[string]struct {
		history ops
		tokens  []int64
		want    string
	}{
		"a read of the last write":           {history: ops{write(1, done), read(1)}},
		"a read of an older write":           {history: ops{write(1, done), write(2, done), read(1)}, want: notLinearizable},
		"a read of what nobody wrote":        {history: ops{read(9)}, want: notLinearizable},
		"an unknown write that never lands":  {history: ops{write(1, unknown), read(0)}},
		"an unknown write that lands late":   {history: ops{write(1, unknown), write(2, done), read(2), read(1)}},
		"an unknown write that lands twice":  {history: ops{write(1, unknown), read(1), write(2, done), read(1)}, want: notLinearizable},
		"an unknown write that is undone":    {history: ops{write(1, unknown), read(1), read(0)}, want: notLinearizable},
		"an unknown write seen too early":    {history: ops{read(1), write(1, unknown)}, want: notLinearizable},
		"a refused write that is seen":       {history: ops{write(1, refused), read(1)}, want: refusedWriteRan},
		"swaps that win and lose":            {history: ops{swap(0, 1, 1, done), swap(0, 2, 1, done), swap(1, 3, 0, unknown), read(3)}},
		"two swaps that win from one value":  {history: ops{swap(0, 1, 1, done), swap(0, 2, 2, done)}, want: notLinearizable},
		"a swap that should have won":        {history: ops{swap(0, 1, 0, done)}, want: notLinearizable},
		"appends of every outcome":           {history: ops{add(5, 1, done), add(6, 0, unknown), add(7, 0, unknown), add(8, 0, refused), tail(7, 2)}, tokens: []int64{5, 7}},
		"an append that is missing":          {history: ops{add(5, 1, done)}, want: lostWrite},
		"an append in another row":           {history: ops{add(5, 1, done), add(6, 0, unknown)}, tokens: []int64{6, 5}, want: lostWrite},
		"an append that ran twice":           {history: ops{add(5, 0, unknown)}, tokens: []int64{5, 5}, want: duplicateWrite},
		"a refused append that ran":          {history: ops{add(5, 0, refused)}, tokens: []int64{5}, want: refusedWriteRan},
		"an append that nobody made":         {tokens: []int64{5}, want: phantomWrite},
		"a tail that misses an append":       {history: ops{add(5, 1, done), tail(0, 0)}, tokens: []int64{5}, want: staleRead},
		"a tail that saw what was then lost": {history: ops{add(5, 0, unknown), tail(5, 1)}, want: undoneRead},
		"an audit that is short":             {history: ops{{Kind: opAudit, Saw: 1, Outcome: done}}, want: wrongTotal},
		"a corrupt database":                 {history: ops{{Kind: opTail, Outcome: refused, Code: "SQLITE_CORRUPT"}}, want: unexpectedError},
	} {
		t.Run(name, func(t *testing.T) {
			var history []*operation
			for i, op := range c.history {
				op.Start, op.End = time.Duration(2*i), time.Duration(2*i+1)
				if op.Outcome == refused && op.Code == "" {
					op.Code = client.CodeUnavailable
				}
				history = append(history, &op)
			}
			final := state{Log: table{{0, 0, 0, 0, 0}}}
			for i, token := range c.tokens {
				final.Log = append(final.Log, []int64{int64(i + 1), token, 0, 0, 0})
			}
			found := problems{}
			found.check(history, map[string]state{"": final}, t.TempDir())
			if got := slices.Collect(maps.Keys(found)); c.want == "" && len(got) > 0 || c.want != "" && !slices.Equal(got, []string{c.want}) {
				t.Errorf("found %v, want %q", found, c.want)
			}
		})
	}
}

func TestBalancesFollowFromTheLog(t *testing.T) {
	final := state{Log: table{{1, 5, 0, 1, 30}}, Accounts: table{{0, openingBalance - 30}, {1, openingBalance + 30}}}
	found := problems{}
	if found.checkBalances("bank", final); len(found) > 0 {
		t.Errorf("found %v in a sound bank", found)
	}
	final.Log = nil
	if found.checkBalances("bank", final); len(found[wrongTotal]) != 2 {
		t.Errorf("found %v in a bank whose transfer has no row", found)
	}
}

func TestNoRoundLosesTwoDisks(t *testing.T) {
	deck := slices.Clone(faults)
	slices.SortStableFunc(deck, func(a, b fault) int { return map[bool]int{true: -1}[a.losesData && !b.losesData] })
	dealt := 0
	for d := (&dealer{deck: deck}); len(d.deck) > 0; {
		round := d.deal(3)
		dealt += len(round)
		if losses := slices.DeleteFunc(round, func(f fault) bool { return !f.losesData }); len(losses) > 1 {
			t.Errorf("one round has %s and %s", losses[0].name, losses[1].name)
		}
	}
	if dealt != len(faults) {
		t.Errorf("dealt %d of %d faults", dealt, len(faults))
	}
}

func TestARaceReportInALogFailsTheSeed(t *testing.T) {
	d, log := &drill{report: newReport()}, filepath.Join(t.TempDir(), "n1.log")
	d.described = []*cluster.Node{{Name: "n1", LogPath: log}}
	if err := os.WriteFile(log, []byte("==================\nWARNING: DATA RACE\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if d.checkLogs(); len(d.report.problems[nodeFailed]) != 1 {
		t.Fatalf("got %v", d.report.problems)
	}
}
