package timer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
)

const (
	chore = "/alarms"
	// lead is how long before its time an object is woken, and readAhead how long before that its alarm is listed.
	lead, readAhead = 2 * time.Second, 10 * time.Second
	// step is the least time between two looks at the alarms in memory.
	step     = 10 * time.Millisecond
	pageSize = bucket.DefaultLimit
	// maxHeld bounds the alarms in memory that have had no try, and maxFailing those that wait for another.
	maxHeld, maxFailing = 4 * pageSize, 4 * pageSize
	// maxWakes bounds the objects that are being woken.
	maxWakes                 = 128
	wakePatience             = 5 * time.Second
	wakeTimeout, listTimeout = time.Minute, 30 * time.Second
	firstRetry, lastRetry    = time.Second, time.Minute
	// youth outlasts a restore between its alarm and its swap, and the difference between two clocks.
	youth = 15 * time.Minute
)

// keeper wakes sealed objects, while its node has that chore. Only run's goroutine uses it, but for mail.
type keeper struct {
	s    *Service
	mail mailbox
	held map[string]*heldAlarm
	// horizon is nil, or the last key up to which every alarm is held, or left to overflow.
	horizon  *alarm
	overflow bucket.Overflow
	// owesListing is set until the first page has been read, and listAt delays a listing after one that failed.
	owesListing bool
	listAt      time.Time
	waking      int
}

type heldAlarm struct {
	alarm
	// at is when to try, and pause is zero until a try has failed.
	at     time.Time
	pause  time.Duration
	waking bool
}

type woken struct {
	*heldAlarm
	err error
}

func (k *keeper) hear(_ context.Context, n news) (struct{}, error) {
	if !k.s.node.Responsible(chore) {
		return struct{}{}, call.Fail(call.CodeUnavailable, "this node does not keep the alarms")
	}
	k.mail.post(n)
	return struct{}{}, nil
}

func (k *keeper) run(ctx context.Context) {
	var wakes sync.WaitGroup
	defer wakes.Wait()
	results := make(chan woken, maxWakes)
	k.held, k.owesListing = map[string]*heldAlarm{}, true
	for ctx.Err() == nil {
		for len(results) > 0 {
			k.settle(<-results)
		}
		next := time.Now().Add(longestSleep)
		if n := k.mail.take(); k.s.node.Responsible(chore) {
			k.read(n)
			k.list(ctx)
			k.listOverflow(ctx)
			next = k.ring(func(a *heldAlarm) {
				wakes.Go(func() {
					results <- woken{a, k.s.answerAlarm(ctx, a.alarm)}
					k.mail.post(news{})
				})
			})
		} else {
			// The new keeper may have listed before this node, or those that told it, knew of the change.
			if len(k.held)+len(n.Added) > 0 || n.Missed || !k.owesListing {
				k.s.teller.post(news{Missed: true})
			}
			k.held, k.horizon, k.overflow, k.owesListing = map[string]*heldAlarm{}, nil, bucket.Overflow{}, true
		}
		if clock.Sleep(ctx, clock.Real, step) {
			clock.Real.WaitFor(ctx, min(time.Until(next), longestSleep), k.mail.posted)
		}
	}
}

func (k *keeper) read(n news) {
	k.owesListing = k.owesListing || n.Missed
	for _, key := range n.Added {
		if k.horizon == nil || key <= k.horizon.key {
			k.hold(key)
		}
	}
	for _, key := range n.Removed {
		delete(k.held, key)
	}
	if len(k.held) > maxHeld {
		k.shed()
	}
	if len(k.held) > maxFailing {
		k.shedFailing()
	}
}

func (k *keeper) hold(key string) {
	if a, ok := parseAlarm(key); ok && k.held[key] == nil {
		k.held[key] = &heldAlarm{alarm: a, at: a.due.Add(-lead)}
	}
}

func (k *keeper) untried() (keys []string) {
	for key, a := range k.held {
		if a.pause == 0 && !a.waking {
			keys = append(keys, key)
		}
	}
	return keys
}

// shed leaves the latest alarms to a later listing.
func (k *keeper) shed() {
	keys := k.untried()
	if len(keys) <= maxHeld {
		return
	}
	slices.Sort(keys)
	if last := k.held[keys[maxHeld/2-1]]; k.horizon == nil || last.key < k.horizon.key {
		k.horizon = &last.alarm
	}
	for _, key := range keys[maxHeld/2:] {
		delete(k.held, key)
	}
}

// shedFailing lets the oldest go, so that one which has only just failed is still tried again soon.
func (k *keeper) shedFailing() {
	var keys []string
	for key, a := range k.held {
		if a.pause > 0 && !a.waking {
			keys = append(keys, key)
		}
	}
	if len(keys) <= maxFailing {
		return
	}
	slices.Sort(keys)
	for _, key := range keys[:len(keys)-maxFailing/2] {
		delete(k.held, key)
		k.overflow.Add(key)
	}
}

// listOverflow takes a page of failed alarms back, while few others wait for their first try.
func (k *keeper) listOverflow(ctx context.Context) {
	now := time.Now().Round(0)
	if at, pending := k.overflow.Due(); !pending || at.After(time.Now()) {
		return
	}
	if waiting := slices.DeleteFunc(k.untried(), func(key string) bool { return k.held[key].at.After(now) }); len(waiting) >= maxWakes {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	keys, err := k.overflow.Page(ctx, k.s.bucket, alarmPrefix)
	k.s.node.Failures().Note("list the alarms", "", err)
	for _, key := range keys {
		// Behind those that are due already.
		if a, ok := parseAlarm(key); ok && k.held[key] == nil {
			k.held[key] = &heldAlarm{alarm: a, at: now}
		}
	}
}

// list reads the first page if that is owed, or else the next if its time nears and there is room.
func (k *keeper) list(ctx context.Context) {
	query := bucket.Query{Prefix: alarmPrefix, Limit: pageSize}
	switch {
	case time.Now().Before(k.listAt):
		return
	case k.owesListing:
	case k.horizon == nil || time.Until(k.horizon.due) > lead+readAhead || k.untriedBefore(k.horizon.key) > maxHeld/2:
		return
	default:
		query.After = k.horizon.key
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	items, more, err := k.s.bucket.List(ctx, query)
	if k.s.node.Failures().Note("list the alarms", "", err); err != nil {
		k.listAt = time.Now().Add(firstRetry)
		return
	}
	k.horizon, k.owesListing = nil, false
	for _, item := range items {
		k.hold(item.Key)
	}
	if more && len(items) > 0 {
		last, _ := parseAlarm(items[len(items)-1].Key)
		last.key = items[len(items)-1].Key
		k.horizon = &last
	}
}

func (k *keeper) untriedBefore(last string) int {
	return len(slices.DeleteFunc(k.untried(), func(key string) bool { return key > last }))
}

// ring starts on the alarms whose time has come, and returns when to look again.
func (k *keeper) ring(start func(*heldAlarm)) (next time.Time) {
	now := time.Now().Round(0)
	next = now.Add(longestSleep)
	sooner := func(t time.Time) {
		if t.Before(next) {
			next = t
		}
	}
	var due []*heldAlarm
	for _, a := range k.held {
		if a.at.After(now) {
			sooner(a.at)
		} else if !a.waking {
			due = append(due, a)
		}
	}
	slices.SortFunc(due, func(a, b *heldAlarm) int { return a.at.Compare(b.at) })
	for _, a := range due[:min(len(due), maxWakes-k.waking)] {
		a.waking = true
		k.waking++
		start(a)
	}
	if at, pending := k.overflow.Due(); pending {
		sooner(at)
	}
	if k.owesListing {
		sooner(k.listAt)
	} else if k.horizon != nil {
		sooner(k.horizon.due.Add(-lead - readAhead))
	}
	return next
}

func (k *keeper) settle(w woken) {
	if k.waking--; w.err == nil {
		delete(k.held, w.key)
		return
	}
	w.waking, w.pause = false, min(max(2*w.pause, firstRetry), lastRetry)
	w.at = time.Now().Add(w.pause).Round(0)
}

// answerAlarm has the object's owner look at its calls, and then removes the alarm (C3).
func (s *Service) answerAlarm(ctx context.Context, a alarm) error {
	if s.Blocked(a.object) {
		return call.Fail(call.CodeBlocked, "%s is blocked", a.object)
	}
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	_, err := s.wake.Do(ctx, a.object, struct{}{})
	switch absent := call.HasCode(err, call.CodeNotFound); {
	case absent && time.Since(a.due) < youth:
		return err
	case absent, err == nil:
		err = s.bucket.Delete(ctx, a.key)
	}
	s.node.Failures().Note("wake an object for its scheduled calls", a.object, err)
	return err
}
