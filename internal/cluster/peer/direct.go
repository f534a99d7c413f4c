package peer

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// A link begins as a gRPC stream, which settles who is at each end. Its batches then take a
// direct connection to the same port, since gRPC hands each through two more goroutines at
// each end. The stream stays open, and the connection ends with it.
const (
	// tokenHeader comes with the stream's greeting, from a node that takes direct connections.
	tokenHeader = "covey-direct"
	tokenBytes  = 26
	// directMagic and the token are the first that a direct connection carries.
	directMagic = "CVYL\x01"
	// lastBatchesTime lets answers be read that the end of their stream has overtaken.
	lastBatchesTime = 250 * time.Millisecond
)

// invitation is a stream whose batches may take a direct connection.
type invitation struct {
	ctx  context.Context
	from protocol.NodeID
}

func (n *Network) invite(ctx context.Context, from protocol.NodeID) (token string, withdraw func()) {
	token = rand.Text()[:tokenBytes]
	n.invitations.Store(token, invitation{ctx, from})
	return token, func() { n.invitations.Delete(token) }
}

// shortcut returns a direct connection in place of a stream that has been greeted, if one can be had.
func (n *Network) shortcut(ctx context.Context, r *remote, stream pb.Peer_LinkClient) batchStream {
	header, _ := stream.Header() // it came before the greeting
	token := header.Get(tokenHeader)
	if len(token) != 1 {
		return stream
	}
	direct, err := n.dialDirect(ctx, r.address.Addr, token[0])
	if err != nil {
		if ctx.Err() == nil {
			n.Log.Info("a link stays on gRPC, which is slower", "peer", r.address.Name, "address", r.address.Addr, "error", err)
		}
		return stream
	}
	n.tasks.Go(func() { direct.watch(stream.Context()) })
	n.tasks.Go(func() {
		_, _ = stream.Recv() // nothing comes but its end
		clock.Sleep(ctx, clock.Real, lastBatchesTime)
		direct.close()
	})
	return direct
}

func (n *Network) dialDirect(ctx context.Context, address, token string) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	conn, _, err := transportCredentials(n.ClientTLS).ClientHandshake(ctx, address, raw)
	if err != nil {
		return nil, err
	}
	s := newSocket(raw, conn)
	if _, err := io.WriteString(conn, directMagic+token); err != nil {
		return nil, err
	}
	if err := s.expectGreeting(); err != nil {
		return nil, err
	}
	if !keep() {
		return nil, ctx.Err()
	}
	return s, nil
}

// doorman is the server's handshake. It takes direct connections out of gRPC's hands.
type doorman struct {
	credentials.TransportCredentials
	network *Network
}

func (d doorman) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	defer context.AfterFunc(d.network.ctx, func() { raw.Close() })()
	conn, info, err := d.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	first := make([]byte, len(directMagic))
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, nil, err
	}
	if string(first) != directMagic {
		return unread{conn, io.MultiReader(bytes.NewReader(first), conn)}, info, nil
	}
	d.network.serveDirect(raw, conn)
	return nil, nil, credentials.ErrConnDispatched
}

func (n *Network) serveDirect(raw, conn net.Conn) {
	defer raw.Close()
	token := make([]byte, tokenBytes)
	if _, err := io.ReadFull(conn, token); err != nil {
		return
	}
	found, _ := n.invitations.LoadAndDelete(string(token))
	invited, ok := found.(invitation)
	if !ok {
		return
	}
	s := newSocket(raw, conn)
	defer context.AfterFunc(invited.ctx, s.close)()
	if raw.SetDeadline(time.Time{}) == nil && s.Send(&pb.Batch{}) == nil {
		go s.watch(invited.ctx)
		n.accept(invited.ctx, invited.from, s)
	}
}

// unread is a connection with its first bytes put back.
type unread struct {
	net.Conn
	whole io.Reader
}

func (u unread) Read(p []byte) (int, error) { return u.whole.Read(p) }
