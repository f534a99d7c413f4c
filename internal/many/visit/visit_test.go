package visit

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestF8_NoRefusalFollowsAWriteThatMayHaveRun(t *testing.T) {
	v := New(nodetest.New(t, 1, nil).Nodes[0].Node)
	for _, c := range []struct {
		writes             bool
		first, later, want string
	}{
		{true, call.CodeOutcomeUnknown, call.CodeUnavailable, call.CodeOutcomeUnknown},
		{true, call.CodeOutcomeUnknown, call.CodeBlocked, call.CodeOutcomeUnknown},
		{true, call.CodeOutcomeUnknown, "SQLITE_CONSTRAINT", "SQLITE_CONSTRAINT"},
		{true, call.CodeUnavailable, call.CodeUnavailable, call.CodeUnavailable},
		{false, call.CodeOutcomeUnknown, call.CodeUnavailable, call.CodeUnavailable},
	} {
		code := c.first
		job := NewJob(v, "test", lastPause, func(context.Context, string, int) (int, error) {
			defer func() { code = c.later }()
			return 0, call.Fail(code, "no")
		})
		if c.writes {
			job = job.Writing()
		}
		if _, err := job.Do(t.Context(), "a", 0); !call.HasCode(err, c.want) {
			t.Errorf("%+v: %s", c, call.AsFailure(err).GetCode())
		}
	}
}

func TestF8_AWriteWhoseAnswerIsLostHasAnUnknownOutcome(t *testing.T) {
	c := nodetest.New(t, 2, nil)
	leader, other := New(c.Nodes[0].Node), New(c.Nodes[1].Node)
	name := "a"
	for leader.First(name) != other.node.ID() {
		name += "a"
	}
	job := NewJob(leader, "test", 0, func(context.Context, string, int) (int, error) { return 0, call.Fail(call.CodeUnavailable, "no") })
	arrived, done := make(chan struct{}), make(chan error)
	NewJob(other, "test", 0, func(context.Context, string, int) (int, error) {
		close(arrived)
		<-t.Context().Done()
		return 0, nil
	})
	go func() {
		_, err := job.Writing().Do(t.Context(), name, 0)
		done <- err
	}()
	<-arrived
	c.Nodes[1].Crash()
	if err := <-done; !call.HasCode(err, call.CodeOutcomeUnknown) {
		t.Errorf("%s: %v", call.AsFailure(err).GetCode(), err)
	}
}

func TestF8_ATourOfWritesThatGivesUpHasAnUnknownOutcome(t *testing.T) {
	var names []string
	for i := range 2 * maxUnavailable {
		names = append(names, fmt.Sprint("a", i))
	}
	var visits atomic.Int64
	err := Tour[int]{
		Pace: New(nodetest.New(t, 1, nil).Nodes[0].Node).NewPace(rate.Inf, rate.Inf), Writes: true,
		Visit: func(context.Context, string) (int, error) {
			return 0, call.Fail([]string{call.CodeUnavailable, call.CodeOutcomeUnknown}[visits.Add(1)%2], "no")
		},
		Take: func(string, int, error) error { return nil },
	}.Run(t.Context(), names)
	if !call.HasCode(err, call.CodeOutcomeUnknown) {
		t.Errorf("the tour ended with %v", err)
	}
}

func TestAPanicFailsOnlyItsVisit(t *testing.T) {
	n := nodetest.New(t, 1, nil).Nodes[0]
	v := New(n.Node)
	job := NewJob(v, "test", 0, func(context.Context, string, int) (int, error) { panic("a bug") })
	if _, err := job.Do(t.Context(), "a", 0); !call.HasCode(err, call.CodeInternal) {
		t.Errorf("the job ended with %v", err)
	}
	failed := 0
	err := Tour[int]{
		Pace:  v.NewPace(rate.Inf, rate.Inf),
		Visit: func(context.Context, string) (int, error) { panic("a bug") },
		Take: func(_ string, _ int, err error) error {
			if call.HasCode(err, call.CodeInternal) {
				failed++
			}
			return nil
		},
	}.Run(t.Context(), []string{"a", "b"})
	if panics := n.Metric("covey_panics_total"); err != nil || failed != 2 || panics != 3 {
		t.Errorf("%d visits failed, and %v panics were counted: %v", failed, panics, err)
	}
}
