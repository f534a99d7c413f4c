package router

import (
	"context"
	"encoding/json"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// Answerer answers the questions on one topic. Its result travels as JSON.
type Answerer func(ctx context.Context, question json.RawMessage) (any, error)

// Answer has the questions on a topic answered from now on. It is how a feature talks to itself on other nodes.
func (r *Router) Answer(topic string, answerer Answerer) { r.topics.Store(topic, answerer) }

// Ask puts a question to a node, which may be this one, and decodes the answer into result unless that is nil.
func (r *Router) Ask(ctx context.Context, node protocol.NodeID, topic string, question, result any) error {
	encoded, err := json.Marshal(question)
	if err != nil {
		return err
	}
	return r.control(ctx, node, &pb.Control{Kind: pb.Control_KIND_ASK, Topic: topic, Question: encoded}, "", result)
}

func (r *Router) answer(ctx context.Context, order *pb.Control) (answer []byte, _ error) {
	answerer, known := r.topics.Load(order.GetTopic())
	if !known {
		return nil, call.Fail(call.CodeUnavailable, "node %s does not answer questions on %q", r.world.Settings.Name, order.GetTopic())
	}
	err := r.world.Failures.Contain("answer "+order.GetTopic(), "", func() (err error) {
		answer, err = encode(answerer.(Answerer)(ctx, order.GetQuestion()))
		return err
	})
	return answer, err
}
