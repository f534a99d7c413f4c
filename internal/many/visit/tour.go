package visit

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/call"
)

const (
	// visitsPerNode may be under way at once. That hides the bucket's latency.
	visitsPerNode = 16
	maxVisits     = 256
	// A tour begins with one visit at a time, and adds one after every so many, so that work which fails has touched little.
	rampVisits = 4
	// maxUnavailable objects in a row end a tour: it is the cluster that is failing.
	maxUnavailable = 32
)

// Pace bounds the visits that a node leads, over all tours that share it.
type Pace struct {
	visitor *Visitor
	// busy and idle are visits a second for each node, with and without users' calls.
	busy, idle rate.Limit
	limiter    *rate.Limiter
}

// NewPace returns a Pace of so many visits a second for each node.
func (v *Visitor) NewPace(busy, idle rate.Limit) *Pace {
	// A burst makes up for a timer that fires late.
	return &Pace{v, busy, idle, rate.NewLimiter(busy, 2)}
}

func (p *Pace) nodes() int { return max(1, len(p.visitor.node.Objects().Members.Live())) }

func (p *Pace) wait(ctx context.Context) error {
	limit := p.idle
	if p.visitor.busy() {
		limit = p.busy
	}
	p.limiter.SetLimit(limit * rate.Limit(p.nodes()))
	return p.limiter.Wait(ctx)
}

// Tour visits objects side by side, and takes their outcomes in order.
type Tour[A any] struct {
	Pace *Pace
	// Rate is a lower bound than the Pace's, in visits a second, unless it is zero.
	Rate float64
	// Window is how far the visits may be ahead of Take.
	Window int
	// Writes is set if the visits do. A tour that gives up then cannot say that nothing was written.
	Writes bool
	Visit  func(ctx context.Context, object string) (A, error)
	// Take is not given an object that has been deleted meanwhile. Its error ends the tour at once.
	Take func(object string, answer A, err error) error
	// Enough, unless nil, ends the tour once the visits that are under way have been taken.
	Enough func() bool
}

type outcome[A any] struct {
	object string
	done   chan struct{}
	answer A
	err    error
}

// Run returns once no visit is under way.
func (t Tour[A]) Run(ctx context.Context, objects []string) error {
	var visits sync.WaitGroup
	defer visits.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan *outcome[A], t.Window)
	var stopped error
	visits.Go(func() {
		defer close(outcomes)
		stopped = t.dispatch(ctx, objects, outcomes, &visits)
	})
	unavailable := 0
	for o := range outcomes {
		<-o.done
		if unavailable++; !call.HasCode(o.err, call.CodeUnavailable) && !call.HasCode(o.err, call.CodeOutcomeUnknown) {
			unavailable = 0
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case unavailable == maxUnavailable:
			code := call.CodeUnavailable
			if t.Writes {
				code = call.CodeOutcomeUnknown
			}
			return call.Fail(code, "%d objects in a row were unavailable, up to %s: %v", unavailable, o.object, o.err)
		case call.HasCode(o.err, call.CodeNotFound):
		default:
			if err := t.Take(o.object, o.answer, o.err); err != nil {
				return err
			}
		}
	}
	return stopped
}

func (t Tour[A]) dispatch(ctx context.Context, objects []string, outcomes chan<- *outcome[A], visits *sync.WaitGroup) error {
	own := rate.NewLimiter(rate.Inf, 1)
	if t.Rate > 0 {
		own.SetLimit(rate.Limit(t.Rate))
	}
	slots := make(chan struct{}, min(visitsPerNode*t.Pace.nodes(), maxVisits))
	slots <- struct{}{}
	var finished atomic.Int64
	for _, object := range objects {
		select {
		case <-slots:
		case <-ctx.Done():
		}
		if err := own.Wait(ctx); err != nil {
			return err
		}
		if err := t.Pace.wait(ctx); err != nil || t.Enough != nil && t.Enough() {
			return err
		}
		o := &outcome[A]{object: object, done: make(chan struct{})}
		select {
		case outcomes <- o:
		case <-ctx.Done():
			return ctx.Err()
		}
		visits.Go(func() {
			defer close(o.done)
			o.err = t.Pace.visitor.node.Failures().Contain("visit an object", object, func() (err error) {
				o.answer, err = t.Visit(ctx, object)
				return err
			})
			slots <- struct{}{}
			if n := finished.Add(1); n%rampVisits == 0 && n/rampVisits < int64(cap(slots)) {
				slots <- struct{}{}
			}
		})
	}
	return nil
}
