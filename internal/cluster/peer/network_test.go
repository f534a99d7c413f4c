package peer

import (
	"errors"
	"testing"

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
