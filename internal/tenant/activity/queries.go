package activity

import (
	"cmp"
	"context"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/sql/engine"
)

// QueriesQuestion says what to list. An empty Object means all.
type QueriesQuestion struct {
	Object string `json:"object"`
	Limit  int    `json:"limit"`
}

// Queries lists what is under way on every node, oldest first.
func (s *Service) Queries(ctx context.Context, q QueriesQuestion) client.Queries {
	answers, silent := askAll[client.Queries](ctx, s, patience, topicQueries, q)
	all := client.Queries{Queries: []client.Query{}, Unanswered: silent}
	for _, answer := range answers {
		all.Queries, all.Total = append(all.Queries, answer.Queries...), all.Total+answer.Total
	}
	all.Queries = first(all.Queries, q.Limit, func(a, b client.Query) int {
		return cmp.Compare(max(b.Seconds, b.TransactionSeconds), max(a.Seconds, a.TransactionSeconds))
	})
	return all
}

func (s *Service) localQueries(_ context.Context, q QueriesQuestion) (client.Queries, error) {
	activities := s.node.Engine().Activities(q.Object)
	answer, name := client.Queries{Total: len(activities)}, s.name()
	for _, a := range first(activities, q.Limit, oldestFirst) {
		role := "owner"
		if a.OnReplica {
			role = "replica"
		}
		answer.Queries = append(answer.Queries, client.Query{
			ID: formatID(s.node.ID(), a.ID), Object: a.Object, Node: name, Role: role, State: string(a.State),
			Seconds: a.Age.Seconds(), TransactionSeconds: a.TransactionAge.Seconds(), HoldsWriter: a.HoldsWriter, SQL: a.SQL,
		})
	}
	return answer, nil
}

// oldestFirst takes a statement to be as old as its transaction, which is what others wait for.
func oldestFirst(a, b engine.Activity) int {
	return cmp.Compare(max(b.Age, b.TransactionAge), max(a.Age, a.TransactionAge))
}
