package peer

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// echo is a node that sends every message back, and counts what reaches it.
type echo struct {
	reached atomic.Int64
	copy    zeros
}

func (e *echo) Handle(from Sender, m *pb.Message) {
	e.reached.Add(1)
	from.Send(m)
}

func (e *echo) Serve(context.Context, *pb.Forward, call.Emit) *pb.Forwarded {
	e.reached.Add(1)
	return &pb.Forwarded{}
}

func (e *echo) Unpark(context.Context, uint64, func([]byte) error) error { return nil }

func (e *echo) Reconnected(protocol.NodeID) {}

func (e *echo) Snapshot(context.Context, string) (wal.Snapshot, error) {
	e.reached.Add(1)
	return e.copy, nil
}

// zeros is a copy that trusts its caller to stay within it.
type zeros struct {
	lineage protocol.Lineage
	base    wal.Base
}

func (z zeros) Lineage() protocol.Lineage { return z.lineage }
func (zeros) Release()                    {}
func (z zeros) Base() wal.Base            { return z.base }

func (z zeros) ReadChunk(context.Context, int) ([]byte, error) {
	return make([]byte, wal.PageSize), nil
}

func (z zeros) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	_, err := w.Write(make([]byte, min(to-from, 1024)))
	return err
}

// soundCopy has one chunk, and the WAL from 100 to 200.
func soundCopy() zeros {
	start := protocol.Position{Epoch: 1, Generation: 1, Length: 100}.Next(1)
	return zeros{protocol.Lineage{Starts: []protocol.Start{start}, Length: 200}, wal.Base{Pages: 1, Chunks: make([]wal.Hash, 1)}}
}

func serve(t *testing.T, self protocol.NodeID, handler Handler) *Network {
	t.Helper()
	return serveWith(t, Options{Self: self}, handler)
}

func serveWith(t *testing.T, options Options, handler Handler) *Network {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	options.Listener, options.Silence, options.Log = listener, time.Hour, slog.New(slog.DiscardHandler)
	n := New(options)
	n.Start(handler)
	t.Cleanup(n.Close)
	return n
}

func connect(t *testing.T, n *Network) pb.PeerClient {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+n.Listener.Addr().String(), dialOptions(nil)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return pb.NewPeerClient(conn)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tryEveryRPC returns what each RPC's first receive gives. A failed send shows there too.
func tryEveryRPC(ctx context.Context, client pb.PeerClient) map[string]error {
	link := must(client.Link(ctx))
	_ = link.Send(&pb.Batch{Messages: []*pb.Message{{Object: "db"}}})
	_, linkErr := link.Recv()
	fetch := must(client.Fetch(ctx))
	_ = fetch.Send(&pb.FetchRequest{Object: "db"})
	_, fetchErr := fetch.Recv()
	cursor, cursorErr := client.Cursor(ctx, &pb.Forward{Object: "db"})
	if cursorErr == nil {
		_, cursorErr = cursor.Recv()
	}
	return map[string]error{"Link": linkErr, "Fetch": fetchErr, "Cursor": cursorErr}
}

func TestEveryRPCRefusesANewerVersionAndAnotherNodesID(t *testing.T) {
	node := &echo{copy: soundCopy()}
	client := connect(t, serve(t, "new", node))
	current, newer := strconv.Itoa(wireVersion), strconv.Itoa(wireVersion+1)
	for name, c := range map[string]struct {
		metadata []string
		mentions string
	}{
		"a newer version": {[]string{"covey-version", newer, "covey-to", "new"}, "wire version " + current + `, not "` + newer},
		"no version":      {[]string{"covey-to", "new"}, "wire version"},
		"an old id":       {[]string{"covey-version", current, "covey-to", "old"}, "this is node new, not old"},
		"no id":           {[]string{"covey-version", current}, "this is node new"},
		"two ids":         {[]string{"covey-version", current, "covey-to", "new", "covey-to", "old"}, "this is node new"},
	} {
		for rpc, err := range tryEveryRPC(metadata.AppendToOutgoingContext(t.Context(), c.metadata...), client) {
			if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), c.mentions) {
				t.Errorf("%s with %s: got %v, want a refusal that mentions %q", rpc, name, err, c.mentions)
			}
		}
	}
	if n := node.reached.Load(); n != 0 {
		t.Errorf("%d refused messages reached the node", n)
	}
	for rpc, err := range tryEveryRPC(addressed(t.Context(), "sender", "new"), client) {
		if err != nil {
			t.Errorf("%s, rightly addressed: %v", rpc, err)
		}
	}
}

// garbage passes for a message, and encodes as bytes that are none.
type garbage struct{ pb.Batch }

func (*garbage) MarshalVT() ([]byte, error) { return []byte{0x0a, 0xff, 0xff}, nil }

func TestBadInputBreaksAtMostItsOwnLink(t *testing.T) {
	client, ctx := connect(t, serve(t, "node", &echo{})), addressed(t.Context(), "sender", "node")
	broken, sound := must(client.Link(ctx)), must(client.Link(ctx))
	must(broken.Recv())
	must(sound.Recv())

	if err := broken.SendMsg(&garbage{}); err != nil {
		t.Fatal(err)
	}
	if batch, err := broken.Recv(); err == nil {
		t.Errorf("bytes that are no batch got %v", batch)
	}

	// Nobody asked for any of these but the last.
	err := sound.Send(&pb.Batch{Messages: []*pb.Message{
		{Request: 1, Body: &pb.Message_Answer{Answer: &pb.Answer{}}},
		{Request: 1, Body: &pb.Message_Vouched{Vouched: &pb.Vouched{}}},
		{Request: 2, Body: &pb.Message_Forwarded{Forwarded: &pb.Forwarded{}}},
		{Request: 3, Body: &pb.Message_Controlled{Controlled: &pb.Controlled{}}},
		{Request: 4, Body: &pb.Message_Cancel{Cancel: &pb.Cancel{}}},
		{Body: &pb.Message_Heartbeat{Heartbeat: &pb.Heartbeat{Suspects: []string{"node"}}}},
		{Object: "last"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if first := must(sound.Recv()).GetMessages()[0]; first.GetObject() != "last" {
		t.Errorf("%v reached the node", first)
	}
}

func TestFetchRefusesWhatTheCopyLacks(t *testing.T) {
	client, ctx := connect(t, serve(t, "node", &echo{copy: soundCopy()})), addressed(t.Context(), "sender", "node")
	for _, request := range []*pb.FetchRequest{
		{Chunk: new(uint32(1))}, {Chunk: new(uint32(1<<32 - 1))}, {From: 99, To: 200}, {From: 100, To: 201}, {From: 150, To: 120},
	} {
		stream := must(client.Fetch(ctx))
		_ = stream.Send(&pb.FetchRequest{Object: "db"})
		must(stream.Recv())
		_ = stream.Send(request)
		if _, err := stream.Recv(); err == nil || !strings.Contains(err.Error(), "the copy") {
			t.Errorf("%v: got %v, want a refusal", request, err)
		}
	}
}

func TestFetchRefusesAMalformedDescription(t *testing.T) {
	fetch := func(spoil func(*zeros)) (wal.Snapshot, error) {
		node := &echo{copy: soundCopy()}
		spoil(&node.copy)
		source, reader := serve(t, "source", node), serve(t, "reader", &echo{})
		reader.SetPeers(map[protocol.NodeID]Address{"source": {Addr: source.Listener.Addr().String()}})
		return reader.Fetch(t.Context(), "source", "db")
	}
	for name, spoil := range map[string]func(*zeros){
		"no lineage":             func(z *zeros) { z.lineage = protocol.Lineage{} },
		"an end before the base": func(z *zeros) { z.lineage.Length = 99 },
		"too few hashes":         func(z *zeros) { z.base.Pages = 1<<32 - 1 },
		"too many hashes":        func(z *zeros) { z.base.Pages = 0 },
	} {
		if _, err := fetch(spoil); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
	sound := must(fetch(func(*zeros) {}))
	defer sound.Release()
	var data bytes.Buffer
	if err := sound.WriteWAL(t.Context(), &data, 100, 200); err != nil || data.Len() != 100 {
		t.Errorf("a sound copy gave %d bytes, %v", data.Len(), err)
	}
}
