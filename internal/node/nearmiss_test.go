package node_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// script is a peer whose every message the test writes.
type script struct {
	network  *peer.Network
	to       protocol.NodeID
	received chan *pb.Message
}

// dialAs dials the node that listens where n does, and asks it to be to.
func dialAs(t testing.TB, self, to protocol.NodeID, n *nodetest.Node) *script {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &script{to: to, received: make(chan *pb.Message, 1024)}
	s.network = peer.New(peer.Options{Self: self, Listener: listener, Silence: time.Hour, Log: slog.New(slog.DiscardHandler)})
	s.network.Start(s)
	t.Cleanup(s.network.Close)
	s.network.SetPeers(map[protocol.NodeID]peer.Address{to: {Addr: n.Inbound.Addr().String()}})
	return s
}

func linkAs(t testing.TB, cluster *nodetest.Cluster, self protocol.NodeID, n *nodetest.Node) *script {
	t.Helper()
	s := dialAs(t, self, n.ID(), n)
	cluster.Eventually("the scripted peer is linked", func() bool { return s.network.Linked(s.to) })
	return s
}

func (s *script) Handle(_ peer.Sender, m *pb.Message) {
	select {
	case s.received <- m:
	default:
	}
}

func (s *script) Unpark(context.Context, uint64, func([]byte) error) error { return nil }

func (s *script) Reconnected(protocol.NodeID) {}

func (s *script) Serve(context.Context, *pb.Forward, call.Emit) *pb.Forwarded { return nil }

func (s *script) Snapshot(context.Context, string) (wal.Snapshot, error) {
	return nil, errors.New("a script has no copies")
}

func (s *script) send(t *testing.T, m *pb.Message) {
	t.Helper()
	if !s.network.Send(s.to, m) {
		t.Fatal("the link is down")
	}
}

func (s *script) next(t *testing.T) *pb.Message {
	t.Helper()
	select {
	case m := <-s.received:
		return m
	case <-time.After(time.Minute):
		t.Fatal("the node sent nothing")
		return nil
	}
}

// barrier returns what the node sent while it handled all earlier messages about
// some objects. Each object keeps their order, and answers a confirmation at once.
func (s *script) barrier(t *testing.T, objects ...string) (before []*pb.Message) {
	t.Helper()
	const round = 1 << 50
	for _, object := range objects {
		s.send(t, &pb.Message{Object: object, Body: &pb.Message_Confirm{Confirm: &pb.Confirm{Round: round}}})
		for m := s.next(t); m.GetConfirmAnswer().GetRound() != round; m = s.next(t) {
			before = append(before, m)
		}
	}
	return before
}

func (s *script) request(t *testing.T, m *pb.Message) *pb.Message {
	t.Helper()
	answer, err := s.network.Request(t.Context(), s.to, peer.ProtocolLane, m)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func (s *script) offer(t *testing.T, m *pb.Message) protocol.Reply {
	t.Helper()
	s.send(t, m)
	return s.next(t).GetReply().Value()
}

func question(object string, epoch uint64) *pb.Message {
	return &pb.Message{Object: object, Body: &pb.Message_Ask{Ask: &pb.Ask{Epoch: epoch}}}
}

// firstFlight carries an object's WAL from its creation.
func firstFlight(object string, data []byte) *pb.Message {
	start := protocol.Start{At: protocol.Position{Epoch: 1, Generation: 1}}
	return &pb.Message{Object: object, Body: pb.NewAppend(protocol.Append{Start: start}, data)}
}

// heldBy returns a node's state of an object, and its WAL.
func heldBy(t testing.TB, n *nodetest.Node, object string) (protocol.Member, []byte) {
	t.Helper()
	c, err := n.Store.Copy(object)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Release()
	member := c.Member()
	if member.Lineage.Empty() {
		return member, nil
	}
	data, err := c.ReadWAL(member.Lineage.Base().Length, member.Lineage.Length)
	if err != nil {
		t.Fatal(err)
	}
	return member, data
}

// stallingDisk holds every fsync back while it is locked.
type stallingDisk struct {
	disk.FS
	sync.RWMutex
}

type stallingFile struct {
	disk.File
	disk *stallingDisk
}

func (d *stallingDisk) Open(path string, flag int) (disk.File, error) {
	f, err := d.FS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return stallingFile{f, d}, nil
}

func (f stallingFile) Sync() error {
	f.disk.RLock()
	defer f.disk.RUnlock()
	return f.File.Sync()
}

func (d *stallingDisk) stall(t *testing.T) (resume func()) {
	d.Lock()
	resume = sync.OnceFunc(d.Unlock)
	t.Cleanup(resume)
	return resume
}

func restartOnStallingDisk(n *nodetest.Node) *stallingDisk {
	d := &stallingDisk{FS: disk.OS}
	n.Crash()
	n.FS = d
	n.Start()
	return d
}

// holdSwaps keeps every CAS from landing, and notes that one was tried.
func holdSwaps(cluster *nodetest.Cluster) (tried *atomic.Bool) {
	tried = new(atomic.Bool)
	cluster.Bucket.SetFaults(func(op, _ string) buckettest.Fault {
		if op != bucket.OpSwap {
			return buckettest.Healthy
		}
		tried.Store(true)
		return buckettest.Freeze
	})
	return tried
}

// wantNoAnswer can only pass wrongly on a slow machine, never fail wrongly.
func wantNoAnswer(t *testing.T, n *nodetest.Node, sql string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
	defer cancel()
	request := nodetest.Request("db", sql)
	request.Close = true
	if response, err := n.Send(ctx, request); err == nil {
		t.Errorf("%s got an answer to %q: %v", n.Name, sql, response)
	}
}

func TestT3_QuestionFencesTheCopyAndCutsNothing(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, bucketFarBehind)
	n := cluster.Nodes[0]
	n.Exec("db", create, insert)
	_, data := heldBy(t, n, "db")
	s := linkAs(t, cluster, "claimant", n)
	// No watermark covers this WAL and no bucket holds it, so only T3 keeps it.
	acknowledged := s.offer(t, firstFlight("other", data))

	answer := s.request(t, question("other", 2)).GetAnswer().Value(n.ID())
	if answer.Fence != 2 || answer.Abstains || answer.Lineage.Head() != acknowledged.Position {
		t.Errorf("the answer is %+v, want fence 2 and position %s", answer, acknowledged.Position)
	}
	if member, kept := heldBy(t, n, "other"); member.Lineage.Head() != acknowledged.Position || !bytes.Equal(kept, data) {
		t.Errorf("the question left the copy at %s, with %d of %d bytes", member.Lineage.Head(), len(kept), len(data))
	}
	if reply := s.offer(t, firstFlight("other", data)); reply.Kind != protocol.Fenced {
		t.Errorf("the old owner's flight got %s, want Fenced", reply.Kind)
	}
}

func TestF3_T3_NothingIsPromisedBeforeTheSync(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, bucketFarBehind)
	n := cluster.Nodes[0]
	slow := restartOnStallingDisk(n)
	n.Exec("db", create)
	_, data := heldBy(t, n, "db")
	s := linkAs(t, cluster, "other node", n)

	resume := slow.stall(t)
	// A repeat changes nothing, and must wait for the first one's sync all the same.
	var questions []*peer.Pending
	for range 2 {
		s.send(t, firstFlight("appended", data))
		pending, err := s.network.Begin(s.to, peer.ProtocolLane, question("asked", 2))
		if err != nil {
			t.Fatal(err)
		}
		questions = append(questions, pending)
	}
	if early := s.barrier(t, "appended", "asked"); len(early) > 0 {
		t.Fatalf("F3: the node replied before its sync: %v", early)
	}
	if len(questions[0].Answer)+len(questions[1].Answer) > 0 {
		t.Fatal("T3: the node answered before its sync")
	}

	resume()
	for _, pending := range questions {
		if reply := s.next(t).GetReply().Value(); reply.Kind != protocol.Acknowledged || reply.Position.Length != uint64(len(data)) {
			t.Errorf("after the sync the reply is %+v", reply)
		}
		if answer := (<-pending.Answer).GetAnswer(); answer.GetFence() != 2 {
			t.Errorf("after the sync the answer is %v", answer)
		}
	}
}

func TestF3_OwnersCopyCountsOnlyOnceSynced(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	slow := restartOnStallingDisk(a)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	holdSwaps(cluster)
	c.Inbound.Shut()
	resume := slow.stall(t)

	var writer errgroup.Group
	writer.Go(func() error { _, err := a.Try("db", insert); return err })
	cluster.Eventually("b has acknowledged a write that is not released", func() bool {
		progress := cluster.Status("db").Progress
		for i := 0; progress != nil && i < len(progress.Members); i++ {
			if member := progress.Members[i]; member.ID == b.ID() {
				return progress.Watermark.Before(member.Position)
			}
		}
		return false
	})
	resume()
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestT6_ClaimantNeitherServesNorRelabelsBeforeTheCAS(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	before, _ := heldBy(t, a, "db")
	tried := holdSwaps(cluster)
	a.Crash()
	var reader errgroup.Group
	reader.Go(func() error { _, err := b.Try("db", count); return err })
	cluster.Eventually("a claimant has reached its CAS", tried.Load)

	for _, n := range []*nodetest.Node{b, c} {
		wantNoAnswer(t, n, count)
		if member, _ := heldBy(t, n, "db"); !reflect.DeepEqual(member.Lineage, before.Lineage) {
			t.Errorf("before the CAS the copy on %s went from %s to %s", n.Name, before.Lineage.Head(), member.Lineage.Head())
		}
	}
	cluster.Bucket.SetFault(buckettest.Healthy)
	if err := reader.Wait(); err != nil {
		t.Fatal(err)
	}
	c.Want("db", count, "1")
}

func TestT10_SealingOwnerNeitherReadsNorVouches(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	s := linkAs(t, cluster, b.ID(), a)
	vouch := func() protocol.Position {
		return s.request(t, &pb.Message{Object: "db", Body: &pb.Message_Vouch{Vouch: &pb.Vouch{Epoch: 1}}}).GetVouched().GetWatermark().Value()
	}
	if vouch().IsZero() {
		t.Fatal("the owner does not vouch even before the seal")
	}

	tried := holdSwaps(cluster)
	var drain errgroup.Group
	drain.Go(func() error { return a.Drain(t.Context()) })
	// The drain's first CAS may be a change of set; an owner that still serves vouches.
	cluster.Eventually("the owner has begun a CAS, and no longer vouches", func() bool { return tried.Load() && vouch().IsZero() })
	wantNoAnswer(t, a, count)
	wantNoAnswer(t, b, count)
	if status := cluster.Status("db"); status.Manifest.Sealed || status.Owner != a.ID() {
		t.Errorf("the residency was over before the reads were tried: %+v", status)
	}

	cluster.Bucket.SetFault(buckettest.Healthy)
	if err := drain.Wait(); err != nil {
		t.Fatal(err)
	}
	b.Want("db", count, "1")
}

func TestM2_FenceSurvivesEvictionAndRestart(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("cold", create)
	_, data := heldBy(t, a, "cold")
	seal(t, a, "cold")
	a.Exec("cold", insert)
	cluster.AwaitReplicated("cold", 3)
	seal(t, a, "cold")
	cluster.Eventually("the copy leaves", func() bool {
		a.Discard(t.Context(), "cold", 3)
		return !hasCopy(t, b, "cold")
	})

	for _, when := range []string{"eviction", "a restart"} {
		if reply := linkAs(t, cluster, a.ID(), b).offer(t, firstFlight("cold", data)); reply.Kind != protocol.Fenced || hasCopy(t, b, "cold") {
			t.Errorf("after %s a flight of the first epoch got %s, want Fenced and no copy", when, reply.Kind)
		}
		b.Crash()
		b.Start()
	}
}

func TestWipedNodeRefusesMessagesForItsOldID(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, bucketFarBehind)
	n := cluster.Nodes[0]
	old := n.ID()
	n.Wipe()
	n.Start()
	if n.ID() == old {
		t.Fatal("the node kept its id")
	}

	s := dialAs(t, "claimant", old, n)
	cluster.Eventually("the link is refused", func() bool { return s.network.Refused(old) })
	if answer, err := s.network.Request(t.Context(), old, peer.ProtocolLane, question("db", 2)); !errors.Is(err, peer.ErrNotSent) {
		t.Errorf("got %v, %v; want no vote in the old node's name", answer, err)
	}
	if linkAs(t, cluster, "claimant", n).request(t, question("db", 2)).GetAnswer().GetFence() != 2 {
		t.Error("the node does not answer under its new id either")
	}
}

// strayMessages are malformed, or make no sense from a node outside the set.
// data is the WAL of object, which is in its first generation.
func strayMessages(object string, data []byte) []*pb.Message {
	first := protocol.Start{At: protocol.Position{Epoch: 1, Generation: 1}}
	far := protocol.Position{Epoch: 1, Generation: 1, Length: 1 << 62}
	forward := func(f *pb.Forward) *pb.Message { return &pb.Message{Body: &pb.Message_Forward{Forward: f}} }
	messages := []*pb.Message{
		{},
		{Body: &pb.Message_Append{Append: &pb.Append{}}},
		firstFlight(object, data[:len(data)-1]),
		{Body: pb.NewAppend(protocol.Append{Start: first, Offset: uint64(len(data))}, data)},
		{Body: pb.NewAppend(protocol.Append{Start: first, Offset: 1<<64 - 1}, nil)},
		{Body: pb.NewAppend(protocol.Append{Start: protocol.Start{At: protocol.Position{Epoch: 9, Generation: 1, Length: 7}}, Offset: 7}, nil)},
		{Body: pb.NewLay(protocol.Lay{})},
		{Body: pb.NewLay(protocol.Lay{Epoch: 1})},
		{Body: &pb.Message_Fold{Fold: &pb.Fold{At: pb.NewPosition(first.At), Digest: []byte("short")}}},
		{Body: &pb.Message_Fold{Fold: &pb.Fold{At: pb.NewPosition(far), Digest: make([]byte, 32)}}},
		{Body: &pb.Message_Forget{Forget: &pb.Forget{}}},
		{Body: pb.NewReply(protocol.Reply{Kind: protocol.Fenced, Epoch: 1})},
		{Body: pb.NewReply(protocol.Reply{Kind: protocol.Acknowledged, Epoch: 1, Position: far})},
		{Body: &pb.Message_ConfirmAnswer{ConfirmAnswer: &pb.ConfirmAnswer{Epoch: 1, Fence: 9}}},
		{Body: &pb.Message_Vouch{Vouch: &pb.Vouch{Epoch: 1}}},
		question(object, 0),
		{Body: &pb.Message_Control{Control: &pb.Control{Kind: 99}}},
		forward(&pb.Forward{}),
		forward(&pb.Forward{Object: object}),
		forward(&pb.Forward{Object: "elsewhere", Call: nodetest.Request(object, insert)}),
		forward(&pb.Forward{Object: object, Call: &call.Request{Object: object, Ops: []*call.Op{{}}}}),
	}
	for _, m := range messages {
		m.Object = object
	}
	return append(messages, firstFlight("", data), firstFlight("../escape", data), firstFlight("UPPER", data), question("a/b", 2))
}

func refuses(answer *pb.Message) bool {
	forwarded, vouched := answer.GetForwarded(), answer.GetVouched()
	return forwarded.GetFailure() != nil || forwarded.GetElsewhere() != nil ||
		answer.GetControlled().GetFailure() != nil || vouched != nil && vouched.GetWatermark() == nil
}

func TestStrayPeerMessagesAreRefusedAndChangeNothing(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	for _, n := range []*nodetest.Node{a, b} {
		s := linkAs(t, cluster, "stranger", n)
		before, data := heldBy(t, n, "db")
		for _, m := range strayMessages("db", data) {
			if m.GetForward() == nil && m.GetControl() == nil && m.GetVouch() == nil {
				s.send(t, m)
			} else if answer := s.request(t, m); !refuses(answer) {
				t.Errorf("%s answered %v with %v", n.Name, m, answer)
			}
		}
		// An answer to a question follows every reply that waits for the disk.
		s.request(t, question("db", 0))
		for _, m := range s.barrier(t, "db") {
			if m.GetReply().Value().Kind == protocol.Acknowledged {
				t.Errorf("%s acknowledged a stray message: %v", n.Name, m)
			}
		}
		if after, kept := heldBy(t, n, "db"); !reflect.DeepEqual(after, before) || !bytes.Equal(kept, data) {
			t.Errorf("the copy on %s went from %+v to %+v", n.Name, before, after)
		}
		if names, err := n.Store.Names(); err != nil || len(names) != 1 {
			t.Errorf("%s now has copies of %q (%v)", n.Name, names, err)
		}
	}
	b.Exec("db", insert)
	b.Want("db", count, "2")
	if epoch := cluster.Status("db").Manifest.Epoch; epoch != 1 {
		t.Errorf("the residency ended: the object is in epoch %d", epoch)
	}
}

// FuzzPeerMessage lets a message do what it will to one object. The node and its other objects must go on.
func FuzzPeerMessage(f *testing.F) {
	cluster := nodetest.New(f, 1, bucketFarBehind)
	n := cluster.Nodes[0]
	n.Exec("bystander", create, insert)
	n.Exec("db", create)
	_, data := heldBy(f, n, "db")
	s := linkAs(f, cluster, "stranger", n)
	for _, m := range append(strayMessages("db", data), firstFlight("new", data), question("db", 2)) {
		seed, err := m.MarshalVT()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, encoded []byte) {
		m := new(pb.Message)
		if m.UnmarshalVT(encoded) != nil || bytes.Contains(encoded, []byte("bystander")) ||
			m.GetControl().GetKind() == pb.Control_KIND_DRAIN {
			t.Skip()
		}
		s.send(t, m)
		if s.barrier(t, "db"); call.IsObjectName(m.GetObject()) {
			s.barrier(t, m.GetObject())
		}
		request := nodetest.Request("bystander", count)
		request.Close = true
		if response, err := n.Send(t.Context(), request); err != nil || nodetest.Text(response) != "1" {
			t.Fatalf("after %v the other object gave %v, %v", m, response, err)
		}
	})
}
