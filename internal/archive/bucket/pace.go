package bucket

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	firstKeyPause = 100 * time.Millisecond
	lastKeyPause  = 2 * time.Second
	maxPausedKeys = 4096

	// failureBudget is how far failures may outrun answers before requests must queue.
	failureBudget = 20
	// trickleInterval is the mean time between the requests that test a failing store.
	trickleInterval = 250 * time.Millisecond
	// turnsPerAnswer above one makes the rate grow with each round trip once the store is back.
	turnsPerAnswer = 2
	// maxTurnWait bounds the queue, and lets callers learn why nothing moves.
	maxTurnWait = 3 * time.Second
)

// pacer holds requests back from a store that fails them. It spans calls,
// because a takeover, and the call that waits for it, have retries of their own.
//
// A key that failed rests for a time that doubles. Keys share a budget: once
// failures have spent it, requests queue, and leave at a trickle until answers
// come again. Keys that have not failed have a budget apart, which only their
// own failures spend, so that a few failing objects hold up no others.
type pacer struct {
	mu             sync.Mutex
	paused         *simplelru.LRU[string, keyPause]
	sound, failing lane
	// trickling is set while the timer for the next turn runs.
	trickling   bool
	lastFailure error
}

// lane is a budget, and the requests that wait because it is spent.
type lane struct {
	budget int
	queue  []chan struct{}
}

func (l *lane) giveTurn() bool {
	if len(l.queue) == 0 {
		return false
	}
	close(l.queue[0])
	l.queue = l.queue[1:]
	return true
}

func (l *lane) earn() {
	for range turnsPerAnswer {
		if !l.giveTurn() {
			l.budget = min(l.budget+1, failureBudget)
		}
	}
}

func (l *lane) spend() { l.budget = max(l.budget-1, 0) }

type keyPause struct {
	length time.Duration
	until  time.Time
}

func newPacer() *pacer {
	paused, _ := simplelru.NewLRU[string, keyPause](maxPausedKeys, nil) // Only a size below one fails.
	return &pacer{paused: paused, sound: lane{budget: failureBudget}, failing: lane{budget: failureBudget}}
}

// wait returns nil when a request for key may be sent.
func (p *pacer) wait(ctx context.Context, key string) error {
	p.mu.Lock()
	pause, hasFailed := p.paused.Peek(key)
	p.mu.Unlock()
	l := &p.sound
	if hasFailed {
		l = &p.failing
	}
	if rest := time.Until(pause.until); rest > 0 {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return p.heldBack(ctx)
		}
	}
	turn := p.enqueue(l)
	if turn == nil {
		return nil
	}
	select {
	case <-turn:
		return nil
	case <-time.After(maxTurnWait):
	case <-ctx.Done():
	}
	if !p.leave(l, turn) {
		return nil
	}
	return p.heldBack(ctx)
}

// heldBack keeps only the text of the last failure, whose outcome was another request's.
func (p *pacer) heldBack(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := fmt.Errorf("%w, so the request was not sent; the last failure was: %s", ErrThrottled, p.lastFailure.Error())
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// enqueue returns nil if there is no need to wait.
func (p *pacer) enqueue(l *lane) chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.budget > 0 {
		return nil
	}
	turn := make(chan struct{})
	l.queue = append(l.queue, turn)
	p.scheduleTrickle()
	return turn
}

// leave reports false if the turn has come meanwhile.
func (p *pacer) leave(l *lane, turn chan struct{}) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(l.queue, turn)
	if i >= 0 {
		l.queue = slices.Delete(l.queue, i, i+1)
	}
	return i >= 0
}

func (p *pacer) scheduleTrickle() {
	if p.trickling || len(p.sound.queue)+len(p.failing.queue) == 0 {
		return
	}
	p.trickling = true
	time.AfterFunc(trickleInterval/2+rand.N(trickleInterval), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.trickling = false
		_ = p.sound.giveTurn() || p.failing.giveTurn()
		p.scheduleTrickle()
	})
}

func (p *pacer) answered(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sound.earn()
	// One key's answer says nothing of others that have failed, unless it had failed too.
	if p.paused.Remove(key) || len(p.failing.queue) == 0 {
		p.failing.earn()
	}
}

func (p *pacer) failed(key string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last, hadFailed := p.paused.Peek(key)
	if !hadFailed {
		p.sound.spend()
	}
	p.failing.spend()
	p.lastFailure = err
	length := min(max(2*last.length, firstKeyPause), lastKeyPause)
	p.paused.Add(key, keyPause{length, time.Now().Add(length/2 + rand.N(length/2))})
}
