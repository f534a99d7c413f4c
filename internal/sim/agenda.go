package sim

import (
	"container/heap"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// maxSteps is far more than any run needs, so a run that reaches it is spinning.
const maxSteps = 100_000

// step is something that will happen.
type step struct {
	at    protocol.Time
	order uint64
	// node, if set, must be running for the step to happen; a pause delays it.
	node *node
	// life, if set, ties the step to one run of the node's process.
	life int
	do   func()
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

func (w *world) schedule(s *step) {
	w.scheduled++
	s.order = w.scheduled
	heap.Push(&w.agenda, s)
}

// after schedules something that happens outside any node.
func (w *world) after(delay time.Duration, do func()) {
	w.schedule(&step{at: w.now + delay, do: do})
}

// after schedules work in the node's process, which a crash cancels.
func (n *node) after(delay time.Duration, do func()) {
	n.w.schedule(&step{at: n.w.now + delay, node: n, life: n.life, do: do})
}

// runFor takes every step of the next stretch of time.
func (w *world) runFor(stretch time.Duration) {
	end := w.now + stretch
	for len(w.agenda) > 0 && w.agenda[0].at <= end {
		w.takeStep()
	}
	w.now = end
}

// runUntilQuiet takes steps until there are none. The simulator has no periodic
// work of its own, so only a machine can keep the agenda from emptying.
func (w *world) runUntilQuiet() {
	for end := w.now + 5*time.Minute; len(w.agenda) > 0; {
		if w.takeStep(); w.now > end {
			w.fail(Restless, "still busy five minutes after the last call")
		}
	}
}

func (w *world) takeStep() {
	s := heap.Pop(&w.agenda).(*step)
	w.now = s.at
	if n := s.node; n != nil {
		if !n.up || s.life != 0 && s.life != n.life {
			return
		}
		if n.paused() {
			s.at = n.pausedUntil + w.within(time.Millisecond)
			w.schedule(s)
			return
		}
	}
	if w.steps++; w.steps > maxSteps {
		w.fail(Restless, "more than %d steps", maxSteps)
	}
	s.do()
	for _, o := range w.objects {
		o.checkInvariant()
	}
}

// alarm gives a machine a Tick for its latest deadline and at no other time, so
// that a deadline which the machine leaves out shows as a stuck cluster.
type alarm struct {
	at     protocol.Time
	wanted bool
}

func (a *alarm) set(n *node, at protocol.Time, wanted bool, tick func()) {
	if wanted && (!a.wanted || a.at != at) {
		// Timers fire late, so other events can come between a deadline and its Tick.
		n.after(max(0, at-n.w.now)+n.w.within(2*time.Millisecond), func() {
			if a.wanted && a.at == at {
				a.wanted = false
				tick()
			}
		})
	}
	a.at, a.wanted = at, wanted
}
