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
// A key that failed rests for a time that doubles. All keys share a budget:
// once failures have spent it, requests queue, and leave at a trickle until
// answers come again.
type pacer struct {
	mu     sync.Mutex
	paused *simplelru.LRU[string, keyPause]
	budget int
	queue  []chan struct{}
	// trickling is set while the timer for the next turn runs.
	trickling   bool
	lastFailure error
}

type keyPause struct {
	length time.Duration
	until  time.Time
}

func newPacer() *pacer {
	paused, _ := simplelru.NewLRU[string, keyPause](maxPausedKeys, nil) // Only a size below one fails.
	return &pacer{paused: paused, budget: failureBudget}
}

// wait returns nil when a request for key may be sent.
func (p *pacer) wait(ctx context.Context, key string) error {
	p.mu.Lock()
	pause, _ := p.paused.Peek(key)
	p.mu.Unlock()
	if rest := time.Until(pause.until); rest > 0 {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return p.heldBack(ctx)
		}
	}
	turn := p.enqueue()
	if turn == nil {
		return nil
	}
	select {
	case <-turn:
		return nil
	case <-time.After(maxTurnWait):
	case <-ctx.Done():
	}
	if !p.leave(turn) {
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
func (p *pacer) enqueue() chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.budget > 0 {
		return nil
	}
	turn := make(chan struct{})
	p.queue = append(p.queue, turn)
	p.scheduleTrickle()
	return turn
}

// leave reports false if the turn has come meanwhile.
func (p *pacer) leave(turn chan struct{}) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.queue, turn)
	if i >= 0 {
		p.queue = slices.Delete(p.queue, i, i+1)
	}
	return i >= 0
}

func (p *pacer) scheduleTrickle() {
	if p.trickling || len(p.queue) == 0 {
		return
	}
	p.trickling = true
	time.AfterFunc(trickleInterval/2+rand.N(trickleInterval), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.trickling = false
		p.giveTurn()
		p.scheduleTrickle()
	})
}

func (p *pacer) giveTurn() bool {
	if len(p.queue) == 0 {
		return false
	}
	close(p.queue[0])
	p.queue = p.queue[1:]
	return true
}

func (p *pacer) answered(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused.Remove(key)
	for range turnsPerAnswer {
		if !p.giveTurn() {
			p.budget = min(p.budget+1, failureBudget)
		}
	}
}

func (p *pacer) failed(key string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.budget, p.lastFailure = max(p.budget-1, 0), err
	last, _ := p.paused.Peek(key)
	length := min(max(2*last.length, firstKeyPause), lastKeyPause)
	p.paused.Add(key, keyPause{length, time.Now().Add(length/2 + rand.N(length/2))})
}
