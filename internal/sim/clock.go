package sim

import (
	"container/heap"
	"context"
	"errors"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

// maxSteps is far more than any run needs, so a run that reaches it is spinning.
const maxSteps = 200_000

// step is something that will happen.
type step struct {
	at    time.Duration
	order uint64
	// in, if set, must be alive for the step to happen; a pause delays it.
	in *process
	// do is nil once the step has been cancelled.
	do func()
}

// agenda is a heap of steps, earliest first.
type agenda []*step

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(s any)   { *a = append(*a, s.(*step)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) schedule(s *step) *step {
	w.scheduled++
	s.order = w.scheduled
	heap.Push(&w.agenda, s)
	return s
}

// after schedules something that happens outside any process.
func (w *world) after(delay time.Duration, do func()) { w.schedule(&step{at: w.now + delay, do: do}) }

// after schedules something in a process, outside any task, so it must not wait.
func (p *process) after(delay time.Duration, do func()) *step {
	return p.w.schedule(&step{at: p.w.now + max(delay, 0), in: p, do: do})
}

// runFor takes every step of the next stretch of time.
func (w *world) runFor(stretch time.Duration) {
	end := w.now + stretch
	for len(w.agenda) > 0 && w.agenda[0].at <= end {
		w.takeStep()
	}
	w.now = end
}

// runUntil takes steps until a condition holds, and reports whether it did within a limit.
func (w *world) runUntil(limit time.Duration, holds func() bool) bool {
	for end, stretch := w.now+limit, 10*time.Millisecond; !holds(); stretch = min(2*stretch, 200*time.Millisecond) {
		if w.now >= end {
			return false
		}
		w.runFor(min(stretch, end-w.now))
	}
	return true
}

func (w *world) takeStep() {
	s := heap.Pop(&w.agenda).(*step)
	w.now = s.at
	switch p := s.in; {
	case s.do == nil || p != nil && p.dead:
		return
	case p != nil && p.paused():
		s.at = p.pausedUntil + w.within(time.Millisecond)
		w.schedule(s)
		return
	}
	if w.steps++; w.steps > maxSteps {
		w.fail(Restless, "more than %d steps", maxSteps)
	}
	do := s.do
	s.do = nil
	if do(); s.in != nil {
		s.in.runTasks()
	}
	for _, db := range w.databases {
		db.checkInvariant()
	}
	w.stopIfFailed()
}

// task is a coroutine. Only one runs at a time, and the seed picks which.
type task struct {
	work   func()
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool

	// The task goes on when event yields, ctx ends, or err is set.
	ctx   context.Context
	event <-chan struct{}
	err   error
}

// errCrashed unwinds the tasks of a process that has died.
var errCrashed = errors.New("the process has crashed")

func (w *world) newTask(work func()) *task {
	if n := len(w.spareTasks); n > 0 {
		t := w.spareTasks[n-1]
		t.work, w.spareTasks = work, w.spareTasks[:n-1]
		return t
	}
	t := &task{work: work}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != any(errCrashed) {
				w.fail(Panicked, "%v\n%s", cause, debug.Stack())
			}
		}()
		for t.yield = yield; ; {
			t.work()
			if t.work = nil; !yield(struct{}{}) {
				return
			}
		}
	})
	return t
}

// runTasks runs the process's tasks, in a random order, until each has ended or waits.
func (p *process) runTasks() {
	w := p.w
	for turns := 0; !p.dead; turns++ {
		p.waiting = slices.DeleteFunc(p.waiting, func(t *task) bool {
			select {
			case <-t.event:
				t.err = nil
			default:
				if t.err == nil {
					if t.err = t.ctx.Err(); t.err == nil {
						return false
					}
				}
			}
			p.runnable = append(p.runnable, t)
			return true
		})
		if len(p.runnable) == 0 {
			return
		}
		if turns > maxSteps {
			w.fail(Restless, "a task of %s spins", p.id)
			return
		}
		i := w.rng.IntN(len(p.runnable))
		t := p.runnable[i]
		p.runnable = slices.Delete(p.runnable, i, i+1)
		w.current = t
		_, alive := t.resume()
		if w.current = nil; alive && t.work == nil {
			w.spareTasks = append(w.spareTasks, t)
		}
	}
}

// stopTasks ends the tasks of a dead process. What they do as they unwind has no effect.
func (p *process) stopTasks() {
	for _, t := range slices.Concat(p.waiting, p.runnable) {
		t.stop()
	}
	p.waiting, p.runnable = nil, nil
}

// Now implements clock.Clock. Each machine's clock has a zero of its own.
func (p *process) Now() time.Duration { return p.w.now + time.Duration(1+p.machine)*time.Hour }

// Go implements clock.Clock.
func (p *process) Go(work func()) {
	if !p.dead {
		p.runnable = append(p.runnable, p.w.newTask(work))
	}
}

// Wait implements clock.Clock.
func (p *process) Wait(ctx context.Context, event <-chan struct{}) error {
	t := p.w.current
	switch {
	case p.dead:
		panic(errCrashed)
	case t == nil:
		p.w.fail(Panicked, "a handler waits\n%s", debug.Stack())
		return context.Canceled
	}
	t.ctx, t.event, t.err, p.waiting = ctx, event, nil, append(p.waiting, t)
	if !t.yield(struct{}{}) {
		panic(errCrashed)
	}
	return t.err
}

// WithTimeout implements clock.Clock.
func (p *process) WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	expiry := p.after(timeout, cancel)
	return ctx, func() {
		expiry.do = nil
		cancel()
	}
}

// sleep passes time in a task, and fails if ctx ends first.
func (p *process) sleep(ctx context.Context, d time.Duration) error {
	p.WaitFor(ctx, d, nil)
	return ctx.Err()
}

// WaitFor implements clock.Clock.
func (p *process) WaitFor(ctx context.Context, timeout time.Duration, event <-chan struct{}) bool {
	t := p.w.current
	expiry := p.after(timeout, func() { t.err = context.DeadlineExceeded })
	err := p.Wait(ctx, event)
	expiry.do = nil
	return err == nil
}

// AfterFunc implements clock.Clock.
func (p *process) AfterFunc(delay time.Duration, work func()) clock.Timer {
	t := &timer{p: p, fire: func() { p.Go(work) }, next: new(step)}
	t.Reset(delay)
	return t
}

type timer struct {
	p    *process
	fire func()
	next *step
}

func (t *timer) Stop() (wasSet bool) {
	wasSet, t.next.do = t.next.do != nil, nil
	return wasSet
}

func (t *timer) Reset(delay time.Duration) (wasSet bool) {
	wasSet = t.Stop()
	// Timers fire late, so other events can come between a deadline and its tick.
	t.next = t.p.after(max(delay, 0)+t.p.w.within(2*time.Millisecond), t.fire)
	return wasSet
}
