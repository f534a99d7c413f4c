package peer

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// maxQueuedBytes bounds what waits for one link. Past it, messages are
// refused as if they were lost, and the protocol sends them again (F6).
const maxQueuedBytes = 32 << 20

// maxBatchBytes keeps one batch from holding up a heartbeat for long.
const maxBatchBytes = 1 << 20

type batchStream interface {
	Send(*pb.Batch) error
	Recv() (*pb.Batch, error)
}

// Pipe is either end of one link. Messages that are queued while a batch is
// being written share the next, so an idle link adds no delay and a busy one
// makes few system calls.
type Pipe struct {
	network *Network
	node    protocol.NodeID
	stream  batchStream
	// accepted is set if the other node dialled.
	accepted bool
	ctx      context.Context
	cancel   context.CancelFunc
	wake     chan struct{}

	mu          sync.Mutex
	broken      bool
	queue       []queued
	queuedBytes int
	lastRequest uint64
	// pending has the requests sent on this pipe; serving, those received on it.
	pending map[uint64]chan *pb.Message
	serving map[uint64]context.CancelFunc
}

type queued struct {
	message *pb.Message
	bytes   int
}

func newPipe(ctx context.Context, n *Network, node protocol.NodeID, stream batchStream) *Pipe {
	p := &Pipe{
		network: n, node: node, stream: stream, wake: make(chan struct{}, 1),
		pending: map[uint64]chan *pb.Message{}, serving: map[uint64]context.CancelFunc{},
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

// Node is the node at the other end.
func (p *Pipe) Node() protocol.NodeID { return p.node }

// Send queues a message, and reports whether it could. It never blocks.
func (p *Pipe) Send(m *pb.Message) bool {
	bytes := m.SizeVT()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queuedBytes < maxQueuedBytes && p.enqueue(m, bytes)
}

// Answer answers a request. Nothing would ask again, so it ignores the queue's
// bound; the bound on calls in flight applies instead.
func (p *Pipe) Answer(request, answer *pb.Message) {
	answer.Request = request.GetRequest()
	bytes := answer.SizeVT()
	p.mu.Lock()
	defer p.mu.Unlock()
	if cancel := p.serving[answer.Request]; cancel != nil {
		cancel()
		delete(p.serving, answer.Request)
	}
	p.enqueue(answer, bytes)
}

// Context returns a context for serving a request, which must then be
// answered. It ends if the sender gives up, or the link breaks.
func (p *Pipe) Context(request *pb.Message) context.Context {
	ctx, cancel := context.WithCancel(p.ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serving[request.GetRequest()] = cancel
	return ctx
}

func (p *Pipe) enqueue(m *pb.Message, bytes int) bool {
	if p.broken {
		return false
	}
	p.queue, p.queuedBytes = append(p.queue, queued{m, bytes}), p.queuedBytes+bytes
	if len(p.queue) == 1 {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
	return true
}

// Pending is a request that has been queued.
type Pending struct {
	// Answer yields the answer, or nil if the link broke first.
	Answer  <-chan *pb.Message
	pipe    *Pipe
	request uint64
}

func (p *Pipe) begin(m *pb.Message) (*Pending, error) {
	bytes, answer := m.SizeVT(), make(chan *pb.Message, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastRequest++
	m.Request = p.lastRequest
	if p.queuedBytes >= maxQueuedBytes || !p.enqueue(m, bytes) {
		return nil, ErrNotSent
	}
	p.pending[m.Request] = answer
	return &Pending{answer, p, m.Request}, nil
}

// Cancel stops waiting, and asks the other node to stop working.
func (r *Pending) Cancel() {
	r.pipe.takePending(r.request)
	r.pipe.Send(&pb.Message{Request: r.request, Body: &pb.Message_Cancel{Cancel: &pb.Cancel{}}})
}

func (p *Pipe) takePending(request uint64) chan *pb.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	answer := p.pending[request]
	delete(p.pending, request)
	return answer
}

// run carries messages both ways until the link breaks.
func (p *Pipe) run() {
	var writer sync.WaitGroup
	writer.Go(p.write)
	p.read()

	p.mu.Lock()
	p.broken, p.queue = true, nil
	for _, answer := range p.pending {
		close(answer)
	}
	clear(p.pending)
	p.mu.Unlock()
	p.cancel()
	writer.Wait()
}

func (p *Pipe) write() {
	for {
		select {
		case <-p.wake:
		case <-p.ctx.Done():
			return
		}
		// Whoever else is about to send gets a turn first, and shares the system call.
		runtime.Gosched()
		for batch := p.nextBatch(); batch != nil; batch = p.nextBatch() {
			// A failed send breaks the stream, so the reader notices.
			if p.stream.Send(batch) != nil {
				return
			}
		}
	}
}

func (p *Pipe) nextBatch() *pb.Batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 {
		return nil
	}
	messages, bytes := make([]*pb.Message, 0, len(p.queue)), 0
	for _, q := range p.queue {
		if messages, bytes = append(messages, q.message), bytes+q.bytes; bytes >= maxBatchBytes {
			break
		}
	}
	rest := copy(p.queue, p.queue[len(messages):])
	clear(p.queue[rest:])
	p.queue, p.queuedBytes = p.queue[:rest], p.queuedBytes-bytes
	return &pb.Batch{Messages: messages}
}

func (p *Pipe) read() {
	for {
		batch, err := p.stream.Recv()
		if err != nil {
			return
		}
		r := p.network.remote(p.node)
		if r != nil {
			now := int64(p.network.clock())
			if r.heard.Store(now); p.accepted {
				r.reached.Store(now)
			}
		}
		for _, m := range batch.GetMessages() {
			p.deliver(r, m)
		}
	}
}

func (p *Pipe) deliver(from *remote, m *pb.Message) {
	switch body := m.GetBody().(type) {
	case *pb.Message_Heartbeat:
		if from != nil {
			from.said.Store(body.Heartbeat)
			from.deaf.Store(slices.Contains(body.Heartbeat.GetUnheard(), string(p.network.Self)))
		}
	case *pb.Message_Cancel:
		p.mu.Lock()
		cancel := p.serving[m.GetRequest()]
		p.mu.Unlock()
		if cancel != nil {
			cancel()
		}
	case *pb.Message_Answer, *pb.Message_Vouched, *pb.Message_Forwarded, *pb.Message_Controlled:
		if answer := p.takePending(m.GetRequest()); answer != nil {
			answer <- m
		}
	default:
		p.network.handler.Handle(p, m)
	}
}
