package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/internal/protocol"
)

// caller is a node that passes on what reaches it.
type caller struct {
	echo
	linked   chan struct{}
	received chan *pb.Message
}

func (c *caller) Handle(_ Sender, m *pb.Message) { c.received <- m }
func (c *caller) Reconnected(protocol.NodeID)    { c.linked <- struct{}{} }

func linkTo(t *testing.T, listener net.Listener, secure *tls.Config) (*Network, *caller) {
	c := &caller{linked: make(chan struct{}, 16), received: make(chan *pb.Message, 16)}
	n := serveWith(t, Options{Self: "sender", ClientTLS: secure}, c)
	n.SetPeers(map[protocol.NodeID]Address{"node": {Addr: listener.Addr().String()}})
	<-c.linked
	return n, c
}

// firstRelease greets with no token.
type firstRelease struct{ *service }

func (f firstRelease) Link(stream pb.Peer_LinkServer) error {
	err := stream.Send(&pb.Batch{})
	f.network.accept(stream.Context(), "sender", stream)
	return err
}

func TestALinkCarriesTheSameWhicheverWayItGoes(t *testing.T) {
	onlyGRPC := func(wrap func(*service) pb.PeerServer) net.Listener {
		n := New(Options{Self: "node", Log: slog.New(slog.DiscardHandler)})
		n.handler = &echo{}
		server, listener := grpc.NewServer(serverOptions(insecure.NewCredentials())...), must(net.Listen("tcp", "127.0.0.1:0"))
		pb.RegisterPeerServer(server, wrap(&service{network: n}))
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return listener
	}
	dir := t.TempDir()
	if err := must(pki.OpenCA(t.TempDir())).Issue(dir, []string{"127.0.0.1"}, time.Hour); err != nil {
		t.Fatal(err)
	}
	secure := must(pki.LoadPeer(dir))
	for name, c := range map[string]struct {
		listener net.Listener
		tls      *tls.Config
		direct   bool
	}{
		"to this release":      {serve(t, "node", &echo{}).Listener, nil, true},
		"with mutual TLS":      {serveWith(t, Options{Self: "node", ServerTLS: secure.Server}, &echo{}).Listener, secure.Client, true},
		"to the first release": {onlyGRPC(func(s *service) pb.PeerServer { return firstRelease{s} }), nil, false},
		"through HTTP/2 alone": {onlyGRPC(func(s *service) pb.PeerServer { return s }), nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			n, caller := linkTo(t, c.listener, c.tls)
			if _, direct := n.pipe("node", ProtocolLane).stream.(*socket); direct != c.direct {
				t.Errorf("the link is direct: %t", direct)
			}
			sizes := []int{0, 1, bufferBytes - 20, bufferBytes, 3 << 20, 2}
			for i, size := range sizes {
				n.Send("node", &pb.Message{Body: pb.NewAppend(protocol.Append{}, bytes.Repeat([]byte{byte(i)}, size))})
			}
			var echoed []*pb.Message
			for range sizes {
				echoed = append(echoed, <-caller.received)
			}
			for i, m := range echoed {
				if !bytes.Equal(m.GetAppend().GetData(), bytes.Repeat([]byte{byte(i)}, sizes[i])) {
					t.Errorf("message %d came back changed", i)
				}
			}
		})
	}
}

func TestALinkComesBackWhenOnlyItsDirectConnectionBreaks(t *testing.T) {
	n, caller := linkTo(t, serve(t, "node", &echo{}).Listener, nil)
	first := n.pipe("node", ProtocolLane)
	pending := must(first.begin(&pb.Message{Body: &pb.Message_Cancel{Cancel: &pb.Cancel{}}}))
	first.stream.(*socket).close()
	if answer := <-pending.Answer; answer != nil {
		t.Errorf("a broken link answered %v", answer)
	}
	<-caller.linked
	if n.Send("node", &pb.Message{Object: "db"}); (<-caller.received).GetObject() != "db" {
		t.Error("the new link changed a message")
	}
}

func TestADirectConnectionNeedsAnUnusedTokenAndEndsWithItsStream(t *testing.T) {
	node := &echo{}
	n, dialler := serve(t, "node", node), serve(t, "sender", &echo{})
	address := n.Listener.Addr().String()
	invite := func() (pb.Peer_LinkClient, string) {
		stream := must(connect(t, n).Link(addressed(t.Context(), "sender", "node")))
		return stream, must(stream.Header()).Get(tokenHeader)[0]
	}
	expectEnd := func(why string, s *socket) {
		t.Helper()
		_ = s.raw.SetReadDeadline(time.Now().Add(time.Minute))
		if _, err := s.Recv(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the connection outlived %s: %v", why, err)
		}
	}

	stream, token := invite()
	direct := must(dialler.dialDirect(t.Context(), address, token))
	for _, bad := range []string{token, strings.Repeat("A", tokenBytes)} {
		if _, err := dialler.dialDirect(t.Context(), address, bad); !errors.Is(err, io.EOF) {
			t.Errorf("a used or unknown token got %v", err)
		}
	}
	_ = stream.CloseSend()
	expectEnd("its stream", direct)

	for why, frame := range map[string]string{"bytes that are no batch": "\x00\x00\x00\x03\x0a\xff\xff", "an impossible size": "\xff\xff\xff\xff"} {
		_, token = invite()
		direct = must(dialler.dialDirect(t.Context(), address, token))
		must(io.WriteString(direct.conn, frame))
		expectEnd(why, direct)
	}
	if reached := node.reached.Load(); reached != 0 {
		t.Errorf("%d messages reached the node", reached)
	}
}

func TestASocketLastsWhileIdleAndEndsWhenSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		ours, theirs := newSocket(near, near), newSocket(far, far)
		pinging, stall := context.WithCancel(t.Context())
		go ours.watch(t.Context())
		go theirs.watch(pinging)
		go func() { _, _ = theirs.Recv() }()
		time.AfterFunc(time.Hour+time.Second, stall)

		began := time.Now()
		batch, err := ours.Recv()
		if silence := time.Since(began) - time.Hour; err == nil || silence < deadConnectionTime || silence > 2*deadConnectionTime {
			t.Errorf("got %v and %v, %s after the last ping", batch, err, silence)
		}
	})
}
