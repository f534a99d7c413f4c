package timer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/sql/method"
)

const (
	clerkStep = "keep the scheduled calls"
	// An object with a call due so soon stays awake for it, and for linger more.
	soon, linger = 30 * time.Second, 2 * time.Second
	// longestSleep bounds the delay from a step of the wall clock.
	longestSleep = time.Minute
	// maxTargets bounds the objects that one is calling at once.
	maxTargets            = 32
	firstPause, lastPause = 100 * time.Millisecond, 30 * time.Second
	blockedPause          = time.Second
)

// The outcomes of a try.
const made, waited, failed, setAside = "made", "waited", "failed", "set_aside"

// clerk makes one residency's calls. Those to one target go in order, and no target holds up another.
type clerk struct {
	s         *Service
	residency *object.Residency
	courier   method.Courier

	mu sync.Mutex
	// next is zero, or no later than any call that is not being made.
	next   time.Time
	timer  *time.Timer
	taking bool
	busy   map[string]bool
	pause  time.Duration
	// moving is set while a node that has some method is looked for.
	moving bool
}

func (s *Service) clerkOf(r *object.Residency) *clerk {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clerks[r]
	if c == nil {
		c = &clerk{s: s, residency: r, busy: map[string]bool{}}
		c.courier = method.Courier{Library: s.Library, Object: r.Name(), Epoch: r.Epoch(), Self: object.Owned{Residency: r}, Cluster: s.node, Tries: s.Tries, Tried: c.tried}
		c.timer = time.AfterFunc(longestSleep, func() { c.expect(time.Time{}) })
		s.clerks[r] = c
		r.NoteCalls()
		context.AfterFunc(r.Context(), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			c.timer.Stop()
			delete(s.clerks, r)
		})
	}
	return c
}

// expect has the clerk look no later than a time, unless that is zero.
func (c *clerk) expect(due time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expectLocked(due)
}

// expectFor spares a look while the target is being called, since one follows that anyway.
func (c *clerk) expectFor(target string, due time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.busy[target] {
		c.expectLocked(due)
	}
}

func (c *clerk) expectLocked(due time.Time) {
	if !due.IsZero() && (c.next.IsZero() || due.Before(c.next)) {
		c.next = due.Round(0)
	}
	if c.next.IsZero() || c.taking || len(c.busy) >= maxTargets || c.residency.Ended() {
		return
	}
	switch left := time.Until(c.next); {
	case left > soon:
		c.timer.Reset(min(left-soon, longestSleep))
	case c.s.Blocked(c.residency.Name()):
		c.timer.Reset(blockedPause)
	case left > 0:
		c.residency.StayAwake(left + linger)
		c.timer.Reset(left)
	default:
		c.residency.StayAwake(linger)
		c.taking, c.next = true, time.Time{}
		go c.take(slices.Collect(maps.Keys(c.busy)))
	}
}

func (c *clerk) take(busy []string) {
	ctx := c.residency.Context()
	var due method.Due
	err := c.residency.AwaitPrepared(ctx)
	if err == nil {
		err = clock.Real.Wait(ctx, c.s.takes)
	}
	if err == nil {
		err = c.contain(func() (err error) {
			due, err = c.courier.Take(ctx, busy)
			return err
		})
		c.s.takes.Free()
	}
	byTarget := map[string][]method.Call{}
	for _, taken := range due.Calls {
		byTarget[taken.Target] = append(byTarget[taken.Target], taken)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for target, taken := range byTarget {
		c.busy[target] = true
		go c.make(target, taken)
	}
	if c.taking = false; err != nil {
		due.Next = c.retryLocked(err)
	}
	c.expectLocked(due.Next)
}

func (c *clerk) make(target string, taken []method.Call) {
	err := c.contain(func() error { return c.courier.Make(c.residency.Context(), taken) })
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.busy, target)
	c.expectLocked(c.retryLocked(err))
}

func (c *clerk) contain(work func() error) error {
	return c.s.node.Failures().Contain(clerkStep, c.residency.Name(), work)
}

// retryLocked returns when to look again after some work.
func (c *clerk) retryLocked(err error) time.Time {
	if c.pause = min(max(2*c.pause, firstPause), lastPause); err == nil {
		c.pause = 0
	}
	// No takeover lasts until the longest pause, and an operator's setting is no failure.
	lasts := c.pause == lastPause && !c.residency.Ended() && !call.HasCode(err, call.CodeBlocked) && !call.HasCode(err, call.CodeRateLimited)
	if err == nil || !method.Waits(err) || lasts {
		c.s.node.Failures().Note(clerkStep, c.residency.Name(), err)
	}
	return time.Now().Add(c.pause)
}

func (c *clerk) tried(scheduled method.Call, err error, isSetAside bool) {
	outcome := failed
	switch {
	case err == nil:
		outcome = made
	case isSetAside:
		outcome = setAside
		c.s.Log.Warn("a scheduled call keeps failing, and is set aside", "object", c.residency.Name(), "id", scheduled.ID,
			"target", scheduled.Target, "method", scheduled.Method, "error", err)
	case method.Waits(err):
		outcome = waited
	}
	c.s.WithLabelValues(outcome).Inc()
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.HasCode(err, call.CodeNoMethod) && !c.moving {
		c.moving = true
		go func() {
			_ = c.contain(func() error { c.s.moveToMethod(scheduled.Target, scheduled.Method); return nil })
			c.mu.Lock()
			defer c.mu.Unlock()
			c.moving = false
		}()
	}
}
