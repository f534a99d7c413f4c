package peer

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"google.golang.org/grpc/connectivity"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

func TestNoCallIsSentOnceEitherLinkHasBroken(t *testing.T) {
	n, r := serve(t, "sender", &echo{}), &remote{hangUp: func() {}}
	n.peers.Store(&map[protocol.NodeID]*remote{"node": r})
	for lane := range lanes {
		r.pipes[lane].Store(newPipe(t.Context(), n, "node", nil))
	}
	must(n.Begin("node", CallLane, &pb.Message{}))

	r.pipes[ProtocolLane].Store(nil)
	if _, err := n.Begin("node", CallLane, &pb.Message{}); !errors.Is(err, ErrNotSent) {
		t.Errorf("got %v, want ErrNotSent", err)
	}
}

func TestTheSecondConnectionComesUpBeforeItIsNeeded(t *testing.T) {
	n, other := serve(t, "sender", &echo{}), serve(t, "node", &echo{})
	n.SetPeers(map[protocol.NodeID]Address{"node": {Addr: other.Listener.Addr().String()}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	second := n.remote("node").second
	for state := second.GetState(); state != connectivity.Ready; state = second.GetState() {
		if !second.WaitForStateChange(ctx, state) {
			t.Fatalf("it stays %v", state)
		}
	}
}

// oneBatch is a stream that brings one batch with no heartbeat, as a busy link does, and ends.
type oneBatch struct {
	batchStream
	read bool
}

func (s *oneBatch) Recv() (*pb.Batch, error) {
	if s.read {
		return nil, io.EOF
	}
	s.read = true
	return &pb.Batch{Messages: []*pb.Message{{Object: "db"}}}, nil
}

func TestT11_ANodeReachesThisOneOnlyByItsOwnLinks(t *testing.T) {
	for _, accepted := range []bool{true, false} {
		n, r := serve(t, "node", &echo{}), &remote{hangUp: func() {}}
		n.peers.Store(&map[protocol.NodeID]*remote{"other": r})
		p := newPipe(t.Context(), n, "other", &oneBatch{})
		p.accepted = accepted
		if p.read(); r.heard.Load() == 0 || (r.reached.Load() != 0) != accepted {
			t.Errorf("on a link with accepted=%t: heard at %d, reached at %d", accepted, r.heard.Load(), r.reached.Load())
		}
	}
}
