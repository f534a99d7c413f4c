package peer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	redialDelay = 25 * time.Millisecond
	// complaintDelay lets word arrive that a node has left on purpose.
	complaintDelay = time.Second
)

// remote is another node, as this one dials it.
type remote struct {
	id      protocol.NodeID
	address Address
	client  pb.PeerClient
	// second is a connection for tenants' megabytes, which nothing on a link must queue behind.
	second *grpc.ClientConn
	hangUp context.CancelFunc
	// pipes are nil while their link is down.
	pipes [lanes]atomic.Pointer[Pipe]

	// heard is when the node last sent anything, on the network's clock.
	heard atomic.Int64
	// reached is when anything last came on a link that it dialled, as its heartbeats and requests do.
	reached atomic.Int64
	// deaf is set while its heartbeats say that this node's messages do not reach it.
	deaf atomic.Bool
	// refused is set while dialling it fails, and complained once the log has said so.
	refused, complained atomic.Bool
	// said is its last heartbeat, which came on a link that it dialled.
	said atomic.Pointer[pb.Heartbeat]
}

func (n *Network) dial(id protocol.NodeID, address Address) (*remote, error) {
	conn, err := grpc.NewClient("passthrough:///"+address.Addr, dialOptions(n.ClientTLS)...)
	if err != nil {
		return nil, err
	}
	second, err := grpc.NewClient(conn.Target(), append(dialOptions(n.ClientTLS), grpc.WithIdleTimeout(0))...)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	ctx, hangUp := context.WithCancel(addressed(n.ctx, n.Self, id))
	r := &remote{id: id, address: address, client: pb.NewPeerClient(conn), second: second, hangUp: hangUp}
	r.forgive(n.clock())
	n.tasks.Go(func() {
		var links sync.WaitGroup
		for lane := range lanes {
			links.Go(func() { n.keepLinked(ctx, r, lane) })
		}
		links.Wait()
		conn.Close()
		second.Close()
	})
	return r, nil
}

// bulk returns the second connection, or else has that dialled, and makes do with the links'.
func (r *remote) bulk() pb.PeerClient {
	if r.second.GetState() == connectivity.Ready {
		return pb.NewPeerClient(r.second)
	}
	r.second.Connect()
	return r.client
}

// forgive counts the node's silence from now.
func (r *remote) forgive(now time.Duration) {
	r.heard.Store(int64(now))
	r.reached.Store(int64(now))
}

func (n *Network) keepLinked(ctx context.Context, r *remote, lane Lane) {
	for worked := n.clock(); ctx.Err() == nil; {
		err := n.link(ctx, r, lane)
		if err == nil {
			worked = n.clock()
			continue
		}
		if lane == ProtocolLane && ctx.Err() == nil {
			if !r.refused.Swap(true) {
				n.opinionChanged()
			}
			if n.clock()-worked >= complaintDelay && !r.complained.Swap(true) {
				n.Log.Warn("a node cannot be reached", "peer", r.address.Name, "address", r.address.Addr, "error", err)
			}
		}
		select {
		case <-time.After(redialDelay):
		case <-ctx.Done():
		}
	}
}

// link runs one link until it breaks. It returns an error if it never came up.
func (n *Network) link(ctx context.Context, r *remote, lane Lane) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.client.Link(ctx)
	if err != nil {
		return err
	}
	// The other end greets only if it is the node that was asked for.
	if _, err := stream.Recv(); err != nil {
		return err
	}
	p := newPipe(ctx, n, r.id, n.shortcut(ctx, r, stream))
	r.heard.Store(int64(n.clock()))
	r.pipes[lane].Store(p)
	if lane == ProtocolLane {
		r.second.Connect()
		if r.refused.Store(false); r.complained.Swap(false) {
			n.Log.Info("a node can be reached again", "peer", r.address.Name)
		}
		// A node that is starting waits for this heartbeat.
		n.opinionChanged()
		n.tasks.Go(func() { n.handler.Reconnected(r.id) })
	}
	p.run()
	r.pipes[lane].Store(nil)
	return nil
}
