package node

import (
	"context"
	"encoding/json"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// control asks a node, which may be this one, to do something, and decodes its
// result into result unless that is nil.
func (n *Node) control(ctx context.Context, node protocol.NodeID, kind pb.Control_Kind, object string, result any) error {
	var answer *pb.Controlled
	if node == n.id {
		answer = n.serveControl(ctx, kind, object)
	} else {
		request := &pb.Message{Object: object, Body: &pb.Message_Control{Control: &pb.Control{Kind: kind}}}
		m, err := n.network.Request(ctx, node, peer.CallLane, request)
		if err != nil {
			return call.Fail(call.CodeUnavailable, "node %s: %v", n.members.NodeName(node), err)
		}
		answer = m.GetControlled()
	}
	if failure := answer.GetFailure(); failure != nil {
		return failure
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(answer.GetJson(), result)
}

func (n *Node) serveControl(ctx context.Context, kind pb.Control_Kind, object string) *pb.Controlled {
	result, err := n.obey(ctx, kind, object)
	answer := new(pb.Controlled)
	if err == nil {
		answer.Json, err = json.Marshal(result)
	}
	if err != nil {
		answer.Failure = call.AsFailure(err)
	}
	return answer
}

func (n *Node) obey(ctx context.Context, kind pb.Control_Kind, object string) (any, error) {
	switch {
	case kind == pb.Control_KIND_LOAD:
		return n.load(), nil
	case kind == pb.Control_KIND_DRAIN:
		return nil, n.Drain(ctx)
	case !validName(object):
		return nil, call.Fail(call.CodeInvalidName, "%q is no object's name", object)
	case kind == pb.Control_KIND_SEAL:
		return nil, n.evict(ctx, n.slots.get(object))
	case kind == pb.Control_KIND_ADOPT:
		_, err := n.adoptHere(ctx, object)
		return nil, err
	case kind == pb.Control_KIND_INSPECT:
		if resident := n.slots.get(object).owned(); resident != nil {
			return resident.Status(), nil
		}
		return nil, call.Fail(call.CodeNotFound, "%s is not resident on %s", object, n.settings.Name)
	default:
		return nil, call.Fail(call.CodeBadRequest, "this node does not know control message %d", kind)
	}
}
