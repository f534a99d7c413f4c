package main

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

// Each history is one operation after another, on a life or on its child.
func TestLifeChecks(t *testing.T) {
	const life, child = lifePrefix + "a", lifePrefix + "a-child"
	add := func(token, after int64) operation { return operation{Kind: opEntry, Value: token, Saw: after} }
	read := func(tokens ...int64) operation {
		return operation{Kind: opEntries, Tokens: tokens, Saw: append([]int64{0}, tokens...)[len(tokens)]}
	}
	load := func(kind string, first, last int64) operation {
		return operation{Kind: kind, Tokens: []int64{first, last}, Value: last}
	}
	restore := func(last int64) operation { return operation{Kind: opRestore, Key: 100, Value: last, Past: &past{}} }
	undo := operation{Kind: opUndo, Key: 101, Old: 100, Past: &past{}}
	expired := operation{Kind: opRestore, Value: 1, Past: &past{Expired: true}}
	remove, purge := operation{Kind: opDelete}, operation{Kind: opPurge}
	fork := operation{Kind: opFork, Object: child, Source: life}
	forkPast := operation{Kind: opForkPast, Object: child, Source: life, Value: 1, Past: &past{}}
	ofChild := func(op operation) operation { op.Object = child; return op }
	failed := func(code string, op operation) operation { op.Code = code; return op }
	unsure := func(op operation) operation { return failed(client.CodeOutcomeUnknown, op) }
	denied := func(op operation) operation { return failed(client.CodeUnavailable, op) }
	type ops = []operation
	wrong := []string{wrongHistory}

	// Each begins with the entries 1 and 2.
	for name, c := range map[string]struct {
		history ops
		want    []string
	}{
		"a restore, a write and an undo":         {history: ops{restore(1), read(1), add(3, 1), undo, read(1, 2)}},
		"a restore to another state":             {history: ops{restore(1), read(1, 2)}, want: wrong},
		"an undo that lacks the last write":      {history: ops{add(3, 2), restore(1), undo, read(1, 2)}, want: wrong},
		"a write that is lost after a restore":   {history: ops{restore(1), add(3, 1), read(1)}, want: wrong},
		"an unknown restore that never lands":    {history: ops{unsure(restore(1)), read(1, 2)}},
		"an unknown restore that lands late":     {history: ops{unsure(restore(1)), add(3, 2), read(1)}},
		"an unknown restore that lands twice":    {history: ops{unsure(restore(1)), add(3, 1), read(1)}, want: wrong},
		"a refused restore that ran":             {history: ops{denied(restore(1)), read(1)}, want: wrong},
		"a restore by a wrong clock, and undone": {history: ops{restore(anyContent), read(1), undo, read(1, 2)}},
		"such a restore that does not stay":      {history: ops{restore(anyContent), read(1), read(1, 2)}, want: wrong},
		"a restore refused for no reason":        {history: ops{remove, failed(client.CodeBadRequest, restore(1))}, want: []string{unexpectedError}},
		"a restore refused after a purge":        {history: ops{purge, failed(client.CodeBadRequest, restore(1))}},
		"a restore refused past the retention":   {history: ops{failed(client.CodeBadRequest, expired)}},
		"a replacement":                          {history: ops{load(opReplace, 5, 6), add(7, 6), read(5, 6, 7)}},
		"the first half of a replacement":        {history: ops{unsure(load(opReplace, 5, 6)), read(5)}, want: wrong},
		"the second half of a replacement":       {history: ops{load(opReplace, 5, 6), read(6)}, want: []string{wrongContent}},
		"a replacement that keeps old rows":      {history: ops{load(opReplace, 5, 6), read(1, 2, 5, 6)}, want: []string{wrongContent}},
		"a refused replacement that ran":         {history: ops{denied(load(opReplace, 5, 6)), read(5, 6)}, want: []string{refusedWriteRan}},
		"an import after a deletion":             {history: ops{remove, load(opImport, 5, 6), read(5, 6)}},
		"an import over an object":               {history: ops{load(opImport, 5, 6)}, want: wrong},
		"a deletion that is restored":            {history: ops{remove, read(), restore(1), read(1)}},
		"deleted data that comes back":           {history: ops{remove, read(), read(1, 2)}, want: wrong},
		"a deletion that misses its object":      {history: ops{failed(client.CodeNotFound, remove)}, want: wrong},
		"a write that misses its object":         {history: ops{failed(client.CodeNotFound, add(3, 0))}, want: []string{unexpectedError}},
		"purged data that is restored":           {history: ops{purge, restore(1), read(1)}, want: []string{purgedDataIsBack}},
		"purged data in a fork":                  {history: ops{purge, forkPast, ofChild(read(1))}, want: []string{purgedDataIsBack}},
		"a fork that outlives its source":        {history: ops{fork, add(3, 2), purge, ofChild(read(1, 2)), ofChild(add(4, 2))}},
		"a fork that lacks a write":              {history: ops{fork, ofChild(read(1))}, want: wrong},
		"a fork that is empty":                   {history: ops{fork, ofChild(read())}, want: wrong},
		"a fork with a later write":              {history: ops{fork, add(3, 2), ofChild(read(1, 2, 3))}, want: wrong},
		"an unknown fork that never lands":       {history: ops{unsure(fork), ofChild(read())}},
		"an unknown fork that lands late":        {history: ops{unsure(fork), add(3, 2), ofChild(read(1, 2, 3))}},
		"a refused fork that ran":                {history: ops{denied(fork), ofChild(read(1, 2))}, want: wrong},
		"a fork of the past":                     {history: ops{forkPast, ofChild(read(1))}},
		"a fork of another past":                 {history: ops{forkPast, ofChild(read(1, 2))}, want: wrong},
		"unknown writes, of which one lands":     {history: ops{unsure(add(3, 0)), unsure(add(4, 0)), add(5, 4), read(1, 2, 4, 5)}},
		"an unknown write in a lost one's place": {history: ops{unsure(add(3, 0)), read(1, 3)}, want: wrong},
		"a gap":                                  {history: ops{add(3, 2), read(1, 3)}, want: []string{wrongContent}},
	} {
		t.Run(name, func(t *testing.T) {
			var history []*operation
			for i, op := range append(ops{add(1, 0), add(2, 1)}, c.history...) {
				op.Start, op.End, op.Outcome = time.Duration(2*i), time.Duration(2*i+1), done
				if op.Object == "" {
					op.Object = life
				}
				if op.Code != "" {
					op.Outcome = outcomeOf(&client.Error{Code: op.Code})
				}
				history = append(history, &op)
			}
			found := problems{}
			if found.check(history, nil, t.TempDir()); !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
				t.Errorf("found %v, want %q", found, c.want)
			}
		})
	}
}

func TestAForkMayHaveAWriteThatIsNotYetReleased(t *testing.T) {
	const life, child = lifePrefix + "a", lifePrefix + "a-child"
	found := problems{}
	found.checkLives([]*operation{
		{Start: 0, End: 9, Object: life, Kind: opEntry, Value: 1, Outcome: done},
		{Start: 1, End: 2, Object: child, Source: life, Kind: opFork, Outcome: done},
		{Start: 3, End: 4, Object: life, Kind: opEntries, Outcome: done},
		{Start: 5, End: 6, Object: child, Kind: opEntries, Tokens: []int64{1}, Saw: 1, Outcome: done},
	}, t.TempDir())
	if len(found) > 0 {
		t.Errorf("found %v", found)
	}
}
