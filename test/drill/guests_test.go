package main

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// The log has the token 5.
func TestGuestChecks(t *testing.T) {
	final := map[string]state{guestObject: {Log: table{{0, 0, 0, 0, 0}, {1, 5, 0, 0, 0}}}}
	write := operation{Kind: opAppend, Value: 5, Row: 1, Outcome: done}
	for name, c := range map[string]struct {
		history []operation
		want    []string
	}{
		"a refusal":                  {history: []operation{write, {Kind: opAppend, Value: 6, Guest: true, Barred: "so", Outcome: refused, Code: client.CodeForbidden}}},
		"a refusal of the admin":     {history: []operation{write, {Kind: opTail, Outcome: refused, Code: client.CodeUnauthorized}}, want: []string{unexpectedError}},
		"a read before a revocation": {history: []operation{write, {Kind: opTail, Guest: true, Outcome: done}}},
		"a read that is barred":      {history: []operation{write, {Kind: opTail, Guest: true, Barred: "so", Outcome: done}}, want: []string{notRefused}},
		"a barred write that ran with no answer": {
			history: []operation{{Kind: opAppend, Value: 5, Guest: true, Barred: "so", Outcome: unknown}}, want: []string{notRefused},
		},
	} {
		var history []*operation
		for _, op := range c.history {
			op.Object, history = guestObject, append(history, &op)
		}
		found := problems{}
		if found.check(history, final, t.TempDir()); !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
			t.Errorf("%s: found %v, want %q", name, found, c.want)
		}
	}
}

func TestOnlyANodeThatStayedAndIsNotPendingHasConfirmed(t *testing.T) {
	node := func(name string, started int64) client.NodeInfo {
		return client.NodeInfo{Name: name, ID: name, Started: time.Unix(started, 0), Reachable: true}
	}
	before := []client.NodeInfo{node("stayed", 1), node("pending", 1), node("left", 1), node("restarted", 1)}
	after := []client.NodeInfo{node("stayed", 1), node("pending", 1), node("came", 1), node("restarted", 2)}
	if got := confirmers(before, after, []string{"pending"}); !slices.Equal(got, []string{"stayed"}) {
		t.Errorf("got %v", got)
	}
}

func TestANodeThatStartsAfterARevocationMustRefuse(t *testing.T) {
	g, h := &guest{revoked: time.Unix(10, 0)}, &host{Node: &cluster.Node{}}
	for launched, barred := range map[int64]bool{9: false, 11: true} {
		if h.launched.Store(new(time.Unix(launched, 0))); barred != (g.barredAt(h) != "") {
			t.Errorf("a node launched at %d: %q", launched, g.barredAt(h))
		}
	}
}
