package retire

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/health"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestADrainWaitsForAnOwnerThatHasNotCountedItsCopies(t *testing.T) {
	c := nodetest.New(t, 3, nil)
	asker, owner := c.Nodes[0], c.Nodes[1]
	owner.Exec("a", "CREATE TABLE t (x)")
	c.AwaitReplicated("a", 3)
	s := New(asker.Node, health.New(asker.Node))
	leaving, err := asker.Find("n3")
	if err != nil {
		t.Fatal(err)
	}
	failOnce := func(then func()) {
		owner.Answer("health.copies", func(context.Context, json.RawMessage) (any, error) {
			then()
			return nil, call.Fail(call.CodeUnavailable, "no")
		})
	}

	failOnce(func() { health.New(owner.Node) })
	if held, err := s.awaitCopies(t.Context(), leaving); held != 1 || err != nil {
		t.Errorf("once the owner answers, %d copies are left: %v", held, err)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	failOnce(giveUp)
	if held, err := s.awaitCopies(ctx, leaving); err == nil {
		t.Errorf("with no answer, %d copies are said to be left", held)
	}
}
