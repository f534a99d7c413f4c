package peer

import (
	"context"
	"errors"
	"io"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

func (s *service) Collect(ticket *pb.Parked, stream pb.Peer_CollectServer) error {
	if _, err := sender(stream.Context(), s.network.Self); err != nil {
		return err
	}
	err := s.network.handler.Unpark(stream.Context(), ticket.GetId(), func(piece []byte) error { return stream.Send(&pb.Piece{Data: piece}) })
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		return stream.Send(&pb.Piece{Failure: failure})
	}
	return err
}

// Collect takes, piece by piece, what a node has parked. It fails with ErrNoAnswer, that node's *call.Failure, or take's error.
func (n *Network) Collect(ctx context.Context, from protocol.NodeID, id uint64, take func(piece []byte) error) error {
	r := n.remote(from)
	if r == nil {
		return ErrNoAnswer
	}
	ctx, cancel := context.WithCancel(addressed(ctx, n.Self, from))
	defer cancel()
	stream, err := r.bulk().Collect(ctx, &pb.Parked{Id: id})
	for err == nil {
		var piece *pb.Piece
		if piece, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			break
		}
		if failure := piece.GetFailure(); failure != nil {
			return failure
		}
		if err := take(piece.GetData()); err != nil {
			return err
		}
	}
	return errors.Join(ErrNoAnswer, err)
}
