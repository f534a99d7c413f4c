package node

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
)

// Call implements call.Caller.
func (n *Node) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	return n.router.Call(ctx, request, emit)
}

// Glance is Call for work over many objects: a read does not wake one that is sealed.
func (n *Node) Glance(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	return n.router.Glance(ctx, request, emit)
}

// Admit refuses a request that an operator has blocked.
func (n *Node) Admit(request *call.Request) error { return n.router.Policy.Admit(request) }

// CalledWithin reports whether a client has called this node so lately.
func (n *Node) CalledWithin(d time.Duration) bool { return n.router.CalledWithin(d) }

// Answer has other nodes' questions on a topic answered from now on.
func (n *Node) Answer(topic string, answerer router.Answerer) { n.router.Answer(topic, answerer) }

// Ask puts a question to a node, which may be this one, and decodes the answer into result unless that is nil.
func (n *Node) Ask(ctx context.Context, node protocol.NodeID, topic string, question, result any) error {
	return n.router.Ask(ctx, node, topic, question, result)
}

// Flush returns a manifest that holds every write acknowledged before the
// call. It does not wake an object that is sealed, or hold up its writers.
func (n *Node) Flush(ctx context.Context, name string) (*archive.Manifest, error) {
	m, err := n.archive.Manifest(ctx, name)
	if err != nil || m.Settled() {
		return m, err
	}
	if err := n.router.Flush(ctx, name); err != nil && !call.HasCode(err, call.CodeNotFound) {
		return nil, err
	}
	return n.archive.Manifest(ctx, name)
}

// Recover gives an object an owner even if too few members are left for a vote (T8).
func (n *Node) Recover(ctx context.Context, name string, how router.Recovery) error {
	return n.router.Recover(ctx, name, how)
}

// WhileSealed runs change on a settled manifest, while the object's calls wait.
func (n *Node) WhileSealed(ctx context.Context, name string, change func(*archive.Manifest) error) error {
	o, err := n.objects.Hold(name)
	if err != nil {
		return call.Fail(call.CodeUnavailable, "%v", err)
	}
	defer o.Release()
	return o.WhileSealed(ctx, change)
}

// Discard tells every node that an epoch has replaced or deleted the object, so
// that older copies can go. One that misses this finds out when it next looks over its copies.
func (n *Node) Discard(ctx context.Context, name string, epoch protocol.Epoch) {
	for _, node := range n.members.Nodes() {
		n.network.Send(node.ID, &pb.Message{Object: name, Body: &pb.Message_Forget{Forget: &pb.Forget{Before: uint64(epoch)}}})
	}
	if o, err := n.objects.Hold(name); err == nil {
		defer o.Release()
		o.Discard(ctx, epoch)
	}
}

// Purge has every node take off its disk what the object held before the epoch of its purge.
func (n *Node) Purge(ctx context.Context, name string, epoch protocol.Epoch) {
	n.objects.Purger.Announce(ctx, name, epoch)
}

// Drain hands every object over, and stops the node from claiming more. It goes on forwarding calls.
func (n *Node) Drain(ctx context.Context) error { return n.objects.Drain(ctx) }

// DrainNode has a node, which may be this one, drain.
func (n *Node) DrainNode(ctx context.Context, id protocol.NodeID) error {
	return n.router.Control(ctx, id, pb.Control_KIND_DRAIN, "", nil)
}

// TryBucket makes one small write to the bucket.
func (n *Node) TryBucket(ctx context.Context) error { return bucket.TryWrite(ctx, n.archive.bucket) }

// Move carries out an order about where an object lives, and returns the node that it was taken from, if any.
func (n *Node) Move(ctx context.Context, name string, move object.Move) (from protocol.NodeID, err error) {
	return n.router.Move(ctx, name, move)
}
