package follow

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// listenTick is how often the membership is looked at, which costs no request.
	listenTick = 250 * time.Millisecond
	// listenLinger keeps the cursors of a node whose trails come and go.
	listenLinger = 10 * time.Second
	// newsPause lets a busy node's swaps gather, while they are of no object that is followed.
	newsPause = 20 * time.Millisecond
	// deafInterval is how often every trail looks for itself, while some node gives no news.
	deafInterval = 15 * time.Second
)

// listener asks every node for its swaps, for as long as a trail on this node wants to hear of them.
type listener struct {
	node *node.Node

	mu sync.Mutex
	// waiting is nil while the listener is not running.
	waiting  map[string]map[*context.CancelFunc]struct{}
	lastUsed time.Time
}

// until returns a context that ends once the object's manifest may have been swapped. Cancel it after use.
func (l *listener) until(ctx context.Context, object string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[string]map[*context.CancelFunc]struct{}{}
		go l.run()
	}
	if l.waiting[object] == nil {
		l.waiting[object] = map[*context.CancelFunc]struct{}{}
	}
	l.waiting[object][&cancel] = struct{}{}
	return ctx, func() {
		cancel()
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.waiting[object], &cancel); len(l.waiting[object]) == 0 {
			delete(l.waiting, object)
		}
		l.lastUsed = time.Now()
	}
}

// tell reports whether anyone was waiting for the news.
func (l *listener) tell(news swapNews) (wanted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wake := func(waiting map[*context.CancelFunc]struct{}) {
		for cancel := range waiting {
			wanted = true
			(*cancel)()
		}
	}
	for _, object := range news.Objects {
		wake(l.waiting[object])
	}
	if news.Gap {
		for _, waiting := range l.waiting {
			wake(waiting)
		}
	}
	return wanted
}

func (l *listener) run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for asking := (map[protocol.NodeID]context.CancelFunc{}); !l.stopIfUnused(); time.Sleep(listenTick) {
		gone := maps.Clone(asking)
		for _, n := range l.node.Nodes() {
			if delete(gone, n.ID); asking[n.ID] == nil {
				ctx, stop := context.WithCancel(ctx)
				asking[n.ID] = stop
				go l.listenTo(ctx, n)
			}
		}
		for id, stop := range gone {
			stop()
			delete(asking, id)
			l.tell(swapNews{Gap: true}) // it cannot tell of its last swaps
		}
	}
}

func (l *listener) stopIfUnused() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 && time.Since(l.lastUsed) > listenLinger {
		l.waiting = nil
	}
	return l.waiting == nil
}

// listenTo begins with a gap, which covers what a trail has missed before the first answer.
func (l *listener) listenTo(ctx context.Context, other node.NodeStatus) {
	var cursor swapCursor
	id, step := other.ID, "hear which objects "+other.Name+" has changed"
	for heard := time.Now(); ctx.Err() == nil; {
		var news swapNews
		asking, cancel := context.WithTimeout(ctx, longestWait+answerTime)
		err := l.node.Ask(asking, id, swapsTopic, cursor, &news)
		if cancel(); err == nil {
			l.node.Failures().Note(step, "", nil)
			if cursor, heard = news.Next, time.Now(); !l.tell(news) {
				clock.Sleep(ctx, clock.Real, newsPause)
			}
		} else if clock.Sleep(ctx, clock.Real, listenTick) && time.Since(heard) > deafInterval {
			heard = time.Now()
			l.tell(swapNews{Gap: true})
			// A node that is down is reported as such, and the first release has no news to give.
			if other.Format != 0 && !l.node.Objects().Members.Suspects(id) {
				l.node.Failures().Note(step, "", err)
			}
		}
	}
}
