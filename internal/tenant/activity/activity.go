// Package activity shows an operator what a cluster's objects are doing.
//
// It keeps no state, and costs nothing until somebody looks. Each node cuts its
// own list to size, so that an answer does not grow with the number of objects.
package activity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/router"
)

// patience keeps a frozen node from holding up a look at the others.
const patience = 2 * time.Second

const (
	topicTop     = "activity.top"
	topicQueries = "activity.queries"
	topicCancel  = "activity.cancel"
)

// Service asks every node, and answers the others for this one.
type Service struct{ node *node.Node }

// New returns the service of a node.
func New(n *node.Node) *Service {
	s := &Service{n}
	n.Answer(topicTop, answerer(s.localTop))
	n.Answer(topicQueries, answerer(s.localQueries))
	n.Answer(topicCancel, answerer(s.localCancel))
	return s
}

func answerer[Q, A any](answer func(context.Context, Q) (A, error)) router.Answerer {
	return func(ctx context.Context, encoded json.RawMessage) (any, error) {
		var question Q
		if err := json.Unmarshal(encoded, &question); err != nil {
			return nil, call.Fail(call.CodeBadRequest, "the question cannot be read: %v", err)
		}
		return answer(ctx, question)
	}
}

// askAll asks every live node at once, and returns the answers in the order of the nodes' names.
// A suspected node is asked too, since it may only be busy, which is when an operator looks.
func askAll[A any](ctx context.Context, s *Service, wait time.Duration, topic string, question any) (answers []A, silent []client.SilentNode) {
	nodes := s.node.Nodes()
	slices.SortFunc(nodes, func(a, b node.NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	all, failures := make([]A, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, n := range nodes {
		asking.Go(func() { failures[i] = s.ask(ctx, n, wait, topic, question, &all[i]) })
	}
	asking.Wait()
	silent = []client.SilentNode{}
	for i, err := range failures {
		if err == nil {
			answers = append(answers, all[i])
		} else {
			silent = append(silent, client.SilentNode{Name: nodes[i].Name, Problem: err.Error()})
		}
	}
	return answers, silent
}

func (s *Service) ask(ctx context.Context, n node.NodeStatus, wait time.Duration, topic string, question, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err := s.node.Ask(ctx, n.ID, topic, question, answer)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it was silent for %s", wait)
	}
	return err
}

func (s *Service) name() string { return s.node.NodeName(s.node.ID()) }

// first sorts a list, and cuts it to a limit.
func first[T any](list []T, limit int, order func(a, b T) int) []T {
	slices.SortFunc(list, order)
	return list[:max(0, min(limit, len(list)))]
}
