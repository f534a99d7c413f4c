package peer

import (
	"context"
	"errors"

	"google.golang.org/grpc/metadata"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// service is the gRPC server's side of the network.
type service struct {
	pb.UnimplementedPeerServer
	network *Network
}

func (s *service) Link(stream pb.Peer_LinkServer) error {
	from, err := sender(stream.Context(), s.network.Self)
	if err != nil {
		return err
	}
	token, withdraw := s.network.invite(stream.Context(), from)
	defer withdraw()
	if err := errors.Join(stream.SetHeader(metadata.Pairs(tokenHeader, token)), stream.Send(&pb.Batch{})); err != nil {
		return err
	}
	s.network.accept(stream.Context(), from, stream)
	return nil
}

// accept runs a link that another node has dialled, until it breaks.
func (n *Network) accept(ctx context.Context, from protocol.NodeID, stream batchStream) {
	p := newPipe(ctx, n, from, stream)
	p.accepted = true
	p.run()
}

func (s *service) Cursor(forward *pb.Forward, stream pb.Peer_CursorServer) error {
	if _, err := sender(stream.Context(), s.network.Self); err != nil {
		return err
	}
	return stream.Send(s.network.handler.Serve(stream.Context(), forward, func(e *call.Entry) error {
		return stream.Send(&pb.Forwarded{Outcome: &pb.Forwarded_Entry{Entry: e}})
	}))
}

// Cursor forwards a call whose results stream, on an RPC of its own so that a
// slow reader holds up nobody else. It fails with ErrNotSent, ErrNoAnswer, or emit's error.
func (n *Network) Cursor(ctx context.Context, to protocol.NodeID, forward *pb.Forward, emit call.Emit) (*pb.Forwarded, error) {
	r := n.remote(to)
	if r == nil || !n.Linked(to) {
		return nil, ErrNotSent
	}
	ctx, cancel := context.WithCancel(addressed(ctx, n.Self, to))
	defer cancel()
	stream, err := r.bulk().Cursor(ctx, forward)
	for err == nil {
		var forwarded *pb.Forwarded
		if forwarded, err = stream.Recv(); err != nil {
			break
		}
		if forwarded.GetEntry() == nil {
			return forwarded, nil
		}
		if err := emit(forwarded.GetEntry()); err != nil {
			return nil, err
		}
	}
	return nil, errors.Join(ErrNoAnswer, err)
}
