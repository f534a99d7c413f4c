package sim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// link is the way from one machine to another.
type link struct {
	trouble
	// refuses is set if, while it hangs, the sender knows that the link is down.
	refuses bool
}

// network is one process's end of the links. It is an object.Peers and a membership.Links.
type network struct {
	p     *process
	peers map[protocol.NodeID]peer.Address
	// serving has the requests that have been sent to this process, and not answered.
	serving []*exchange
}

// exchange is the way back for one message: a peer.Sender.
type exchange struct {
	from, to *process
	// done is nil unless the message is a request.
	done   chan struct{}
	answer *pb.Message
	over   bool
	cancel context.CancelFunc
}

func (n *network) SetPeers(peers map[protocol.NodeID]peer.Address) { n.peers = peers }

// reach returns the process at the other end of a link that is up.
func (n *network) reach(id protocol.NodeID) *process {
	if _, known := n.peers[id]; !known || n.p.dead || id == n.p.id {
		return nil
	}
	to := n.p.w.byID[id]
	if l := &n.p.w.links[n.p.machine][to.machine]; l.refuses && l.hangs(n.p.w.now) {
		return nil
	}
	return to.process
}

func (n *network) Refused(id protocol.NodeID) bool {
	_, known := n.peers[id]
	return known && id != n.p.id && n.reach(id) == nil
}

func (n *network) Suspects(id protocol.NodeID) bool {
	w, other := n.p.w, n.reach(id)
	if other == nil {
		return id != n.p.id
	}
	silent := func(l *link) bool { return l.hangs(w.now) && w.now-l.since > silence }
	return silent(&w.links[other.machine][n.p.machine]) || silent(&w.links[n.p.machine][other.machine]) || other.paused() && w.now-other.pausedSince > silence
}

func (n *network) Accuses(witness, id protocol.NodeID) bool {
	return !n.Suspects(witness) && n.p.w.byID[witness].process.network.Suspects(id)
}

func (n *network) Owns(id protocol.NodeID) (objects int, known bool) {
	if other := n.reach(id); other != nil {
		return other.objects.Owned(), true
	}
	return 0, false
}

// carry has something happen in another process, once a message has reached it.
func (p *process) carry(to *process, arrive func()) {
	w := p.w
	w.requests++
	w.heldMessages++
	w.links[p.machine][to.machine].delay(w, func() {
		latency := w.latency(time.Millisecond, w.weather.late)
		w.heldMessages--
		w.lastArrival = max(w.lastArrival, w.now+latency)
		to.after(latency, arrive)
	})
}

// linksAreEmpty reports whether every message that was sent has arrived.
func (w *world) linksAreEmpty() bool { return w.heldMessages == 0 && w.lastArrival <= w.now }

// post carries a message that needs no answer: late, twice or never.
func (p *process) post(to *process, m *pb.Message) {
	w := p.w
	p.observeMessage(to.id, m)
	deliver := func() { to.router.Handle(&exchange{from: p, to: to}, m) }
	if !w.chance(w.weather.lost) {
		p.carry(to, deliver)
	}
	if w.chance(w.weather.repeated) {
		w.after(w.aWhile(), func() { p.carry(to, deliver) })
	}
}

func (n *network) Send(id protocol.NodeID, m *pb.Message) bool {
	to := n.reach(id)
	if to != nil {
		n.p.post(to, m)
	}
	return to != nil
}

func (n *network) Request(ctx context.Context, id protocol.NodeID, _ peer.Lane, m *pb.Message) (*pb.Message, error) {
	n.p.observeMessage(id, m)
	return n.request(ctx, id, func(x *exchange) { x.to.router.Handle(x, m) })
}

// request has serve run in another process, at most once, and waits until that ends the exchange.
func (n *network) request(ctx context.Context, id protocol.NodeID, serve func(*exchange)) (*pb.Message, error) {
	p, to := n.p, n.reach(id)
	if to == nil {
		return nil, peer.ErrNotSent
	}
	x := &exchange{from: p, to: to, done: make(chan struct{})}
	to.network.serving = append(to.network.serving, x)
	if p.w.chance(p.w.weather.lost) {
		x.breakSoon()
	} else {
		p.carry(to, func() { serve(x) })
	}
	if err := p.Wait(ctx, x.done); err != nil {
		p.carry(to, x.stopServing)
		return nil, err
	}
	if x.answer == nil {
		return nil, peer.ErrNoAnswer
	}
	return x.answer, nil
}

// breakLinks fails the requests that a process which has died was serving.
func (n *network) breakLinks() {
	for _, x := range n.serving {
		x.breakSoon()
	}
}

func (x *exchange) breakSoon() { x.from.after(x.from.w.aWhile()/16, func() { x.end(nil) }) }

func (x *exchange) end(answer *pb.Message) {
	if !x.over {
		x.over, x.answer = true, answer
		close(x.done)
		x.to.network.serving = slices.DeleteFunc(x.to.network.serving, func(other *exchange) bool { return other == x })
	}
}

func (x *exchange) stopServing() {
	if x.cancel != nil {
		x.cancel()
	}
}

func (x *exchange) Node() protocol.NodeID { return x.from.id }

func (x *exchange) Send(m *pb.Message) bool {
	if !x.to.dead {
		x.to.post(x.from, m)
	}
	return true
}

func (x *exchange) Answer(_, answer *pb.Message) {
	switch w := x.to.w; {
	case x.to.dead:
	case w.chance(w.weather.lost):
		x.breakSoon()
	default:
		x.to.observeMessage(x.from.id, answer)
		x.to.carry(x.from, func() { x.end(answer) })
	}
}

func (x *exchange) Context(*pb.Message) (ctx context.Context) {
	ctx, x.cancel = context.WithCancel(context.Background())
	return ctx
}

// Fetch brings the whole of a peer's snapshot at once.
func (n *network) Fetch(ctx context.Context, from protocol.NodeID, name string) (wal.Snapshot, error) {
	if n.Suspects(from) {
		return nil, peer.ErrNotSent
	}
	var fetched snapshot
	var failure error
	_, err := n.request(ctx, from, func(x *exchange) {
		serving := x.Context(nil)
		x.to.Go(func() {
			defer x.Answer(nil, &pb.Message{})
			source, err := x.to.router.Snapshot(serving, name)
			if failure = err; err == nil {
				defer source.Release()
				fetched, failure = readWhole(serving, source)
			}
		})
	})
	if err = cmp.Or(err, failure); err != nil {
		return nil, err
	}
	n.p.reach(fetchedFromPeer)
	return fetched, nil
}
