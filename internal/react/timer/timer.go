// Package timer has scheduled calls made when they are due. Package method makes them.
//
// An object that has an owner has a clerk there, with one timer in memory. One that
// is sealed has an alarm in the bucket, which was written before the seal, and costs no
// memory. An object that has neither is an orphan, and is given an owner (T12).
//
// One node is the keeper. It has the earliest alarms in memory, and has each object woken
// just before its time. The others tell it of theirs, so it lists the bucket only when a node may
// have left without telling, or to read on. An alarm says only when to look: the object's rows decide.
package timer

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/sql/method"
)

// maxTakes bounds the clerks that look for calls at once, as after a failover.
const maxTakes = 128

// Options configure a Service.
type Options struct {
	Library *method.Library
	// Tries is how often a call may fail before it is set aside.
	Tries int
	// Blocked reports whether an operator has stopped an object's writes.
	Blocked func(object string) bool
	Log     *slog.Logger
}

// Service is one node's part. It is an object.Timers, and a prometheus.Collector.
type Service struct {
	Options
	*prometheus.CounterVec

	// joined closes once the rest is set. A node takes calls before that.
	joined  chan struct{}
	node    *node.Node
	bucket  bucket.Bucket
	visitor *visit.Visitor
	wake    visit.Job[struct{}, struct{}]

	keeper keeper
	teller mailbox
	takes  clock.Slots

	mu     sync.Mutex
	clerks map[*object.Residency]*clerk
}

// New returns a Service, which does nothing until Join.
func New(o Options) *Service {
	s := &Service{Options: o, joined: make(chan struct{}), takes: clock.NewSlots(maxTakes), clerks: map[*object.Residency]*clerk{}, teller: newMailbox()}
	s.keeper = keeper{s: s, mail: newMailbox()}
	s.CounterVec = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "covey_scheduled_calls_total", Help: "Tries at scheduled calls, by their outcome.",
	}, []string{"outcome"})
	for _, outcome := range []string{made, waited, failed, setAside} {
		s.WithLabelValues(outcome)
	}
	o.Library.Scheduled = s.scheduled
	return s
}

// Join gives the Service its node, and returns the work to run for as long as that does.
func (s *Service) Join(n *node.Node, v *visit.Visitor) (run func(context.Context)) {
	s.node, s.bucket, s.visitor = n, n.Bucket(), v
	s.wake = visit.NewJob(v, "timer.wake", wakePatience, s.look)
	n.Answer(newsTopic, node.Answering(s.keeper.hear))
	n.Answer(hasTopic, node.Answering(func(_ context.Context, name string) (bool, error) { return s.Library.Has(name), nil }))
	close(s.joined)
	return func(ctx context.Context) {
		ctx = bucket.For(ctx, bucket.Scheduling)
		var running sync.WaitGroup
		running.Go(func() { node.WatchChore(ctx, n, chore, func() { s.keeper.mail.post(news{Missed: true}) }) })
		running.Go(func() { s.tell(ctx) })
		s.keeper.run(ctx)
		running.Wait()
	}
}

// whenJoined never waits.
func (s *Service) whenJoined(do func()) {
	select {
	case <-s.joined:
		do()
	default:
		go func() {
			<-s.joined
			do()
		}()
	}
}

// Inherited implements object.Timers.
func (s *Service) Inherited(r *object.Residency) {
	s.whenJoined(func() { s.clerkOf(r).expect(time.Now()) })
}

func (s *Service) scheduled(name, target string, due time.Time) {
	s.whenJoined(func() {
		// With none, the residency has ended: its seal, or its heir, finds the call.
		if r := s.node.Objects().Residency(name); r != nil {
			s.clerkOf(r).expectFor(target, due)
		}
	})
}

// look is what an alarm brings about. Once it has succeeded, the alarm may go (C3).
func (s *Service) look(ctx context.Context, name string, _ struct{}) (struct{}, error) {
	return struct{}{}, s.visitor.OnOwner(ctx, name, func(r *object.Residency) error {
		// An owner that has begun the seal which wrote the alarm confirms nothing.
		_, err := r.Watermark(ctx)
		if err == nil {
			s.clerkOf(r).expect(time.Now())
		}
		return err
	})
}
