// Package peer is the data plane: the links between nodes, and the suspicion
// that grows from their silence.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// The two ways in which a request can fail. Callers must tell them apart (F8).
var (
	ErrNotSent  = errors.New("the node cannot be reached")
	ErrNoAnswer = errors.New("the connection to the node broke before it answered")
)

// Lane picks one of the two links to a node, so that no forwarded result ever
// queues in front of a flight.
type Lane int

// The lanes.
const (
	ProtocolLane Lane = iota
	CallLane
	lanes
)

// Handler is the node, as its peers use it.
type Handler interface {
	// Handle takes one message. It must not block.
	Handle(from Sender, m *pb.Message)
	// Reconnected says that the link for protocol messages to a node has come up.
	Reconnected(protocol.NodeID)
	// Serve runs a forwarded call whose results stream.
	Serve(ctx context.Context, forward *pb.Forward, emit call.Emit) *pb.Forwarded
	// Unpark sends what the node has parked under an id. A *call.Failure reaches the collector.
	Unpark(ctx context.Context, id uint64, send func(piece []byte) error) error
	// Snapshot returns the node's copy of an object.
	Snapshot(ctx context.Context, object string) (wal.Snapshot, error)
}

// Sender is the Pipe that a message came on.
type Sender interface {
	Node() protocol.NodeID
	Send(*pb.Message) bool
	Answer(request, answer *pb.Message)
	Context(request *pb.Message) context.Context
}

// Requester is a Network, to those who only ask.
type Requester interface {
	Request(ctx context.Context, to protocol.NodeID, lane Lane, m *pb.Message) (*pb.Message, error)
}

// Options configure a Network.
type Options struct {
	Self     protocol.NodeID
	Listener net.Listener
	// ServerTLS and ClientTLS are nil for plain TCP.
	ServerTLS, ClientTLS *tls.Config
	// Silence is how long a node may be silent before it is suspected.
	Silence time.Duration
	// Owned, unless nil, counts the node's objects for its heartbeats.
	Owned func() int
	Log   *slog.Logger
}

// Address says where one run of a node listens.
type Address struct {
	Name, Addr string
	// Started tells runs apart, so that a restarted node is dialled at once.
	Started int64
}

// Network is one node's links to all the others.
type Network struct {
	Options
	handler Handler
	server  *grpc.Server
	ctx     context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	began   time.Time

	// setting orders calls of SetPeers; readers use the map as they find it.
	setting sync.Mutex
	peers   atomic.Pointer[map[protocol.NodeID]*remote]
	// invitations has an invitation under each token that has yet to be shown.
	invitations sync.Map
	// reconsider wakes the heartbeat when a suspicion may have changed.
	reconsider chan struct{}
}

// New returns a network that does nothing until Start.
func New(options Options) *Network {
	n := &Network{Options: options, began: time.Now(), reconsider: make(chan struct{}, 1)}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.peers.Store(&map[protocol.NodeID]*remote{})
	n.server = grpc.NewServer(serverOptions(doorman{transportCredentials(options.ServerTLS), n})...)
	pb.RegisterPeerServer(n.server, &service{network: n})
	return n
}

// Start serves peers with handler.
func (n *Network) Start(handler Handler) {
	n.handler = handler
	n.tasks.Go(func() {
		if err := n.server.Serve(n.Listener); err != nil && n.ctx.Err() == nil {
			n.Log.Error("the data plane stopped listening", "error", err)
		}
	})
	n.tasks.Go(n.beat)
}

// Close breaks every link.
func (n *Network) Close() {
	n.SetPeers(nil)
	n.stop()
	n.server.Stop()
	n.tasks.Wait()
}

// SetPeers keeps links to the given nodes, and to no others.
func (n *Network) SetPeers(addresses map[protocol.NodeID]Address) {
	n.setting.Lock()
	defer n.setting.Unlock()
	old, next := *n.peers.Load(), make(map[protocol.NodeID]*remote, len(addresses))
	for id, address := range addresses {
		if r := old[id]; r != nil && r.address == address {
			next[id] = r
		} else if id != n.Self && n.ctx.Err() == nil {
			r, err := n.dial(id, address)
			if err != nil {
				n.Log.Error("a node's address is unusable", "peer", address.Name, "address", address.Addr, "error", err)
				continue
			}
			next[id] = r
		}
	}
	n.peers.Store(&next)
	for id, r := range old {
		if next[id] != r {
			r.hangUp()
		}
	}
}

func (n *Network) remote(id protocol.NodeID) *remote { return (*n.peers.Load())[id] }

func (n *Network) pipe(to protocol.NodeID, lane Lane) *Pipe {
	if r := n.remote(to); r != nil {
		return r.pipes[lane].Load()
	}
	return nil
}

// Send queues a protocol message, and reports whether it could. It never blocks.
func (n *Network) Send(to protocol.NodeID, m *pb.Message) bool {
	p := n.pipe(to, ProtocolLane)
	return p != nil && p.Send(m)
}

// Begin queues a request. It fails only with ErrNotSent. A call needs both links:
// when one breaks the other is about to, and a write sent on it would be in doubt.
func (n *Network) Begin(to protocol.NodeID, lane Lane, m *pb.Message) (*Pending, error) {
	p := n.pipe(to, lane)
	if p == nil || lane == CallLane && !n.Linked(to) {
		return nil, ErrNotSent
	}
	return p.begin(m)
}

// Request sends a request and waits for its answer.
func (n *Network) Request(ctx context.Context, to protocol.NodeID, lane Lane, m *pb.Message) (*pb.Message, error) {
	pending, err := n.Begin(to, lane, m)
	if err != nil {
		return nil, err
	}
	select {
	case answer := <-pending.Answer:
		if answer == nil {
			return nil, ErrNoAnswer
		}
		return answer, nil
	case <-ctx.Done():
		pending.Cancel()
		return nil, ctx.Err()
	}
}
