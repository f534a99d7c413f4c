package live

import (
	"context"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	followStep = "follow an object for its live queries"
	// blindPause is the time between runs while the object's commits cannot be followed.
	blindPause = time.Second
	// SQLite's header has its counts of pages here, which change whenever any table grows.
	countsFrom, countsTo = 24, 40
)

// watched is an object with its queries.
type watched struct {
	s    *Service
	name string
	stop context.CancelFunc
	// placed closes once the trail has its start. A run before that could miss a commit.
	placed chan struct{}

	// mu also guards the queries.
	mu      sync.Mutex
	queries map[string]*query
	// at is how far the queries have been told, or zero.
	at follow.Mark

	// touched is the trail's own, and has the pages that the queries have not been told of yet.
	touched pageSet
	// failing is the trail's too, and is set from a failure until it has caught up again.
	failing bool
}

func newWatched(s *Service, name string) *watched {
	ctx, stop := context.WithCancel(context.Background())
	w := &watched{s: s, name: name, stop: stop, placed: make(chan struct{}), queries: map[string]*query{}}
	go w.follow(ctx)
	return w
}

func (w *watched) follow(ctx context.Context) {
	for first := true; ctx.Err() == nil; first = false {
		start := w.s.Follower.Look(ctx, w.name)
		if w.tell(start, pageSet{all: !first}); first {
			close(w.placed)
		}
		if start != (follow.Mark{}) {
			trail := w.s.Follower.Trail(w.name, start, follow.Visitor{Frame: w.frame, Commit: w.commit, Reset: w.reset, Pause: w.pause})
			trail.Memory = w.s.Memory.Lease(w.name, nil)
			err := w.s.Follower.Failures().Contain(followStep, w.name, func() error { return trail.Follow(ctx) })
			// A trail outlasts a takeover. A run meets any other cause too, if it concerns the watchers.
			if call.HasCode(err, call.CodeUnavailable) || call.HasCode(err, call.CodeDamaged) {
				w.failing = true
				w.s.Follower.Failures().Note(followStep, w.name, err)
			}
			w.tell(follow.Mark{}, pageSet{all: true})
		}
		clock.Sleep(ctx, clock.Real, blindPause)
	}
}

func (w *watched) frame(f wal.Frame) error {
	if f.Page != 1 || !f.Within(countsFrom, countsTo) {
		w.touched.add(f.Page)
	}
	return nil
}

// commit leaves the telling to the next pause, unless so much has changed that none may be near.
// A run before the pause may not see the commit, so no result is fresh until that has told again.
func (w *watched) commit(follow.Mark, time.Time) error {
	if w.touched.all {
		w.tell(follow.Mark{}, w.touched)
	}
	return nil
}

func (w *watched) reset(r follow.Reset) error {
	w.touched.all = true
	return w.pause(r.At)
}

func (w *watched) pause(at follow.Mark) error {
	w.tell(at, w.touched)
	if w.touched = (pageSet{}); w.failing {
		w.failing = false
		w.s.Follower.Failures().Note(followStep, w.name, nil)
	}
	return nil
}

func (w *watched) tell(at follow.Mark, touched pageSet) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.at = at; touched.empty() {
		return
	}
	for _, q := range w.queries {
		q.touchLocked(touched)
	}
}
