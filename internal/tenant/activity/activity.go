// Package activity shows an operator what a cluster's objects are doing.
//
// It keeps no state, and costs nothing until somebody looks. Each node cuts its
// own list to size, so that an answer does not grow with the number of objects.
package activity

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/node"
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
	n.Answer(topicTop, node.Answering(s.localTop))
	n.Answer(topicQueries, node.Answering(s.localQueries))
	n.Answer(topicCancel, node.Answering(s.localCancel))
	return s
}

// askAll returns the answers in the order of the nodes' names.
func askAll[A any](ctx context.Context, s *Service, wait time.Duration, topic string, question any) (answers []A, silent []client.SilentNode) {
	silent = []client.SilentNode{}
	for _, reply := range node.AskAll[A](ctx, s.node, wait, topic, question) {
		if reply.Err == nil {
			answers = append(answers, reply.Answer)
		} else {
			silent = append(silent, client.SilentNode{Name: reply.Name, Problem: reply.Err.Error()})
		}
	}
	return answers, silent
}

func (s *Service) name() string { return s.node.NodeName(s.node.ID()) }

// first sorts a list, and cuts it to a limit.
func first[T any](list []T, limit int, order func(a, b T) int) []T {
	slices.SortFunc(list, order)
	return list[:max(0, min(limit, len(list)))]
}
