package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/router"
)

// Answering makes an answerer of a function with a typed question.
func Answering[Q, A any](answer func(context.Context, Q) (A, error)) router.Answerer {
	return func(ctx context.Context, encoded json.RawMessage) (any, error) {
		var question Q
		if err := json.Unmarshal(encoded, &question); err != nil {
			return nil, call.Fail(call.CodeBadRequest, "the question cannot be read: %v", err)
		}
		return answer(ctx, question)
	}
}

// Reply is one node's answer, or why it gave none.
type Reply[A any] struct {
	NodeStatus
	Answer A
	Err    error
}

// AskAll asks every live node at once, and returns the replies in the order of the nodes' names.
// A suspected node is asked too, since it may only be busy, which is when an operator looks.
func AskAll[A any](ctx context.Context, n *Node, wait time.Duration, topic string, question any) []Reply[A] {
	nodes := n.Nodes()
	slices.SortFunc(nodes, func(a, b NodeStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	replies := make([]Reply[A], len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() { replies[i] = AskOne[A](ctx, n, node, wait, topic, question) })
	}
	asking.Wait()
	return replies
}

// AskOne gives a node so long to answer.
func AskOne[A any](ctx context.Context, n *Node, node NodeStatus, wait time.Duration, topic string, question any) Reply[A] {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	reply := Reply[A]{NodeStatus: node}
	if reply.Err = n.Ask(ctx, node.ID, topic, question, &reply.Answer); reply.Err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		reply.Err = fmt.Errorf("it was silent for %s", wait)
	}
	return reply
}
