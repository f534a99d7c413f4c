package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/coveydb/covey/internal/clock"
)

const (
	// A request that went to a dead leader gets no answer, so the first attempts
	// are soon overdue. Later ones are further apart, to spare an etcd that is slow.
	firstAttemptTimeout = 300 * time.Millisecond
	callTimeout         = 6 * time.Second
	retryPause          = 25 * time.Millisecond
	loginTimeout        = 2 * time.Second
	maxCallsInFlight    = 128
)

// pool stays with one endpoint until it fails to answer. etcd's own balancer
// would go on sending a share of all calls to a frozen member.
type pool struct {
	config   clientv3.Config
	inFlight *semaphore.Weighted
	progress progress

	mu        sync.Mutex
	endpoints []*endpoint
	current   int
}

// localAddress stands for the member in this process.
const localAddress = ""

type endpoint struct {
	address string
	// cause is why gRPC last failed, which etcd's client reports as a mere timeout.
	cause atomic.Pointer[string]

	mu     sync.Mutex
	client *clientv3.Client
	closed bool
}

func newPool(config clientv3.Config) *pool {
	config.Logger = zap.NewNop()
	if config.Username != "" {
		config.DialTimeout = loginTimeout
	}
	return &pool{config: config, inFlight: semaphore.NewWeighted(maxCallsInFlight)}
}

func (p *pool) useLocal(client *clientv3.Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replace([]*endpoint{{client: client}})
}

func (p *pool) useRemote(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var next []*endpoint
	for _, address := range addresses {
		if i := slices.IndexFunc(p.endpoints, func(e *endpoint) bool { return e.address == address }); i >= 0 {
			next = append(next, p.endpoints[i])
		} else {
			next = append(next, &endpoint{address: address})
		}
	}
	p.replace(next)
}

func (p *pool) close() { p.useRemote(nil) }

func (p *pool) replace(next []*endpoint) {
	current := 0
	for i, old := range p.endpoints {
		if kept := slices.Index(next, old); kept < 0 {
			go old.close()
		} else if i == p.current {
			current = kept
		}
	}
	p.endpoints, p.current = next, current
}

func (p *pool) pick() (*endpoint, *clientv3.Client, error) {
	p.mu.Lock()
	if len(p.endpoints) == 0 {
		p.mu.Unlock()
		return nil, nil, errors.New("no etcd member is known")
	}
	e := p.endpoints[p.current]
	p.mu.Unlock()
	client, err := e.connect(p.config)
	return e, client, err
}

func (p *pool) all() []*endpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.endpoints
}

func (p *pool) moveOn(from *endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.endpoints) > 0 && p.endpoints[p.current] == from {
		p.current = (p.current + 1) % len(p.endpoints)
	}
}

// outcome is how one attempt at a call ended.
type outcome[T any] struct {
	value T
	err   error
}

// ask runs call, which must be safe to repeat, until etcd answers it. An attempt
// that is overdue goes on beside the next. Were it cut off, an etcd that is merely
// slow would carry out every attempt, and never be heard.
func ask[T any](ctx context.Context, p *pool, call func(context.Context, *clientv3.Client) (T, error)) (none T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := p.inFlight.Acquire(ctx, 1); err != nil {
		return none, fmt.Errorf("placement store: %w", err)
	}
	defer p.inFlight.Release(1)
	return askFirst(ctx, p, call)
}

// askFirst is ask that does not queue behind the node's other calls.
func askFirst[T any](ctx context.Context, p *pool, call func(context.Context, *clientv3.Client) (T, error)) (none T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answers := make(chan outcome[T], 1)
	for attempt := 0; ; attempt++ {
		e, client, unreachable := p.pick()
		failed, number := make(chan error, 1), p.progress.attempts.Add(1)
		go func() {
			o := outcome[T]{err: unreachable}
			if o.err == nil {
				o.value, o.err = call(ctx, client)
			}
			if o.err != nil && !answered(o.err) {
				clock.Sleep(ctx, clock.Real, retryPause)
				failed <- o.err
				return
			}
			p.progress.noteAnswer(number)
			select {
			case answers <- o:
			default:
			}
		}()
		for queued := true; queued; {
			answersBefore := p.progress.answers.Load()
			select {
			case o := <-answers:
				return o.value, o.err
			case err = <-failed:
				queued = false
			case <-time.After(firstAttemptTimeout << min(attempt/3, 4)):
				err, queued = context.DeadlineExceeded, ctx.Err() == nil && p.progress.isQueued(number, answersBefore)
			}
		}
		if ctx.Err() != nil {
			return none, fmt.Errorf("placement store: %w (%s)", ctx.Err(), e.explain(err))
		}
		p.moveOn(e)
	}
}

// progress tells an attempt that is in a long queue from one that is lost. To repeat
// the first kind would lengthen the queue, until no call were answered in time.
type progress struct {
	attempts, answers, newestAnswered atomic.Uint64
}

func (p *progress) noteAnswer(attempt uint64) {
	p.answers.Add(1)
	for newest := p.newestAnswered.Load(); newest < attempt && !p.newestAnswered.CompareAndSwap(newest, attempt); {
		newest = p.newestAnswered.Load()
	}
}

// isQueued reports whether etcd has been answering, and only attempts that came before this one.
func (p *progress) isQueued(attempt, answersBefore uint64) bool {
	return p.answers.Load() > answersBefore && p.newestAnswered.Load() < attempt
}

// answered tells etcd's own verdicts from its failures to give one.
func answered(err error) bool {
	verdict, ok := errors.AsType[rpctypes.EtcdError](err)
	return ok && !errors.Is(err, rpctypes.ErrTooManyRequests) &&
		!slices.Contains([]codes.Code{codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Unknown, codes.Unauthenticated}, verdict.Code())
}

func (e *endpoint) explain(err error) string {
	if e == nil {
		return err.Error()
	}
	if e.address == localAddress {
		return "this node's etcd member is slow, or has no quorum: " + err.Error()
	}
	return e.address + ": " + e.causeOf(err).Error()
}

func (e *endpoint) causeOf(err error) error {
	if cause := e.cause.Load(); cause != nil {
		return errors.New(*cause)
	}
	return err
}

func (e *endpoint) connect(config clientv3.Config) (_ *clientv3.Client, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, errors.New("the endpoint was dropped")
	}
	if e.client != nil {
		return e.client, nil
	}
	config.Endpoints = []string{e.address}
	config.DialOptions = []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(e.noteCause),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
	}
	e.client, err = clientv3.New(config)
	return e.client, err
}

func (e *endpoint) noteCause(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, conn, opts...)
	if err == nil {
		e.cause.Store(nil)
	} else {
		e.cause.Store(new(status.Convert(err).Message()))
	}
	return err
}

func (e *endpoint) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed = true; e.client != nil {
		e.client.Close()
	}
}
