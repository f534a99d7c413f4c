package policy

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	// meterLifetime is how often the meters that are full, and so say nothing, are dropped.
	meterLifetime = time.Minute
	// maxWriterWait bounds the wait of the one transaction that holds the writer, which would
	// otherwise time out behind the object's readers. Its call is charged all the same.
	maxWriterWait = time.Second
)

// meter is one object's token bucket, which holds a second's calls.
type meter struct {
	*rate.Limiter
	waiting atomic.Int64
	// retired closes when the meter is dropped, and those who wait must look again.
	retired chan struct{}
}

// Metered implements router.Policy.
func (s *Store) Metered(object string) bool { return or(s.resolve(object).MaxCallsPerSec, 0) > 0 }

// Meter implements router.Policy. A call past the rate is refused, unless its stream holds a
// transaction or TEMP objects, which a refusal would cost it: that one waits.
func (s *Store) Meter(ctx context.Context, request *call.Request) error {
	for object := request.GetObject(); ; {
		// A block may have come while the call looked for the owner, or waited here.
		v := s.resolve(object)
		perSec := or(v.MaxCallsPerSec, 0)
		if err := admit(request, v); err != nil || perSec == 0 || request.OnlyCloses() {
			return err
		}
		m := s.meterOf(object, int(perSec))
		if m.Allow() {
			return nil
		}
		if request.GetStream().GetNode() == "" {
			return m.refusal(object)
		}
		if retired, err := s.wait(ctx, m, request); !retired {
			return err
		}
	}
}

func (m *meter) refusal(object string) error {
	return call.Fail(call.CodeRateLimited, "%s is past its limit of %d calls a second (max_calls_per_sec); try again shortly", object, m.Burst())
}

func (s *Store) meterOf(object string, perSec int) *meter {
	for {
		found, ok := s.meters.Load(object)
		if !ok {
			found, _ = s.meters.LoadOrStore(object, &meter{Limiter: rate.NewLimiter(rate.Limit(perSec), perSec), retired: make(chan struct{})})
		}
		m := found.(*meter)
		if m.Burst() == perSec {
			return m
		}
		s.retire(object, m)
	}
}

func (s *Store) wait(ctx context.Context, m *meter, request *call.Request) (retired bool, err error) {
	defer m.waiting.Add(-1)
	// A stream has one request at a time, and perhaps its retry. Any more repeat a baton.
	if m.waiting.Add(1) > 2*int64(s.options.Limits.Streams) {
		return false, m.refusal(request.GetObject())
	}
	turn := m.Reserve()
	delay := turn.Delay()
	if most := min(maxWriterWait, s.options.Limits.TransactionIdle/2); delay > most && s.holdsWriter(request) {
		delay = most
	}
	select {
	case <-time.After(delay):
		return false, nil
	case <-m.retired:
		return true, nil
	case <-ctx.Done():
		turn.Cancel()
		return false, call.Fail(call.CodeUnavailable, "the call was given up while it waited for its turn (max_calls_per_sec)")
	}
}

func (s *Store) holdsWriter(request *call.Request) bool {
	n := s.node.Load()
	return n != nil && slices.ContainsFunc(n.Engine.Activities(request.GetObject()), func(a engine.Activity) bool {
		return a.HoldsWriter && a.ID == request.GetStream().GetSession()
	})
}

func (s *Store) retire(object string, m *meter) {
	if s.meters.CompareAndDelete(object, m) {
		close(m.retired)
	}
}

func (s *Store) retireMeters(due func(object string, m *meter) bool) {
	for object, m := range s.meters.Range {
		if due(object.(string), m.(*meter)) {
			s.retire(object.(string), m.(*meter))
		}
	}
}

// reviewMeters wakes the calls that wait under settings which no longer hold.
func (s *Store) reviewMeters() {
	s.retireMeters(func(object string, m *meter) bool {
		if m.waiting.Load() == 0 {
			return false
		}
		v := s.resolve(object)
		return v.block() == client.BlockAll || or(v.MaxCallsPerSec, 0) != int64(m.Burst())
	})
}

func (s *Store) forgetIdleMeters() {
	s.retireMeters(func(_ string, m *meter) bool { return m.Tokens() >= float64(m.Burst()) })
}
