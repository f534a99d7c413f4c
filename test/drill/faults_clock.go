package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// longestJump outlasts an operation's hold on the bucket's data. It is less than the 15 minutes
// that S3 allows a signature, and two of them are less than the life of an idempotency key.
const longestJump = 12 * time.Minute

// The counts of jumps that a node was seen to have made.
const (
	clockAhead  = "clock-ahead"
	clockBehind = "clock-behind"
)

// keepJumping sets the victim's clock, or now and then another's, wrong and right again until stop ends.
func (s *strike) keepJumping(stop context.Context) {
	for sleep(stop, s.between(0, time.Second)); stop.Err() == nil; sleep(stop, s.between(0, 2*time.Second)) {
		h, offset, name := s.victim, s.between(300*time.Millisecond, 10*time.Second), clockAhead
		if s.rand.IntN(3) == 0 {
			h = s.others(nil)[0]
		}
		behind := s.rand.IntN(2) == 0
		// After a long jump ahead no commit has its true time, so that waits for the second half of the run.
		if s.rand.IntN(2) == 0 && (behind || time.Until(s.faultsEnd) < s.duration/2) {
			offset = s.between(time.Minute, longestJump)
		}
		if behind {
			offset, name = -offset, clockBehind
		}
		s.note("the clock of %s jumps by %s", h.Name, offset.Round(time.Millisecond))
		undo := s.jumps.make(h.clock, offset)
		s.favoured.Store(h)
		lasting, cancel := context.WithTimeout(stop, s.between(time.Second, 12*time.Second))
		if s.seesJump(lasting, h, offset) {
			s.tally(s.report.faults, name, 1)
		}
		<-lasting.Done()
		cancel()
		undo()
		s.favoured.Store(nil)
		s.note("the clock of %s is right again", h.Name)
	}
}

func (d *drill) seesJump(ctx context.Context, h *host, offset time.Duration) bool {
	for ; ctx.Err() == nil; sleep(ctx, 200*time.Millisecond) {
		if h.showsOffset(ctx, offset) == nil {
			return true
		}
	}
	return false
}

// showsOffset goes by the Date of an answer, which has whole seconds.
func (h *host) showsOffset(ctx context.Context, offset time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.URL+"/healthz", nil)
	if err != nil {
		return err
	}
	earliest := time.Now().Add(offset - time.Second)
	response, err := h.HTTP.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	shown, err := http.ParseTime(response.Header.Get("Date"))
	if err == nil && (shown.Before(earliest) || shown.After(time.Now().Add(offset))) {
		err = fmt.Errorf("the clock of %s does not jump: a --binary needs --without %s", h.Name, withClocks)
	}
	return err
}

// tryClocks fails for a binary whose clock is the machine's, with which every check would pass.
func (d *drill) tryClocks(ctx context.Context) error {
	if !d.profile.has(withClocks) {
		return nil
	}
	const offset = -2 * time.Second
	h := d.hosts[0]
	defer d.jumps.make(h.clock, offset)()
	return h.showsOffset(ctx, offset)
}

// reachHorizon moves every clock on to the latest time that any has shown. A call that was
// scheduled by a clock that was ahead is not due before then.
func (d *drill) reachHorizon() {
	if offset := time.Until(d.jumps.horizon()); offset > 0 {
		d.note("every clock jumps by %s", offset.Round(time.Millisecond))
		for _, h := range d.hosts {
			d.jumps.make(h.clock, offset)
		}
	}
}
