package protocol

import "time"

// confirmPatience is how long a round waits for the fewest members that could
// confirm it, before it asks all the others.
const confirmPatience = 20 * time.Millisecond

// confirmations is how an owner makes sure of its ownership before a read (R3).
// One round runs at a time, and serves every
// read that arrived before it started.
type confirmations struct {
	started, done Round
	// wanted is set if a read waits for the round after started.
	wanted bool
	// askAt is when the running round next widens its search.
	askAt Time
	tries int
	// quickest confirmed the last round, and is asked first.
	quickest NodeID
	checking bool
	retry    backoff
}

func (c *confirmations) running() bool { return c.done < c.started }

// Read admits a read that has just arrived, or a member's request to vouch for
// one. It may be answered, as of the watermark or any later released position,
// once round is Confirmed; at once if round is 0. ownFence is the owner's
// fence, taken after the read arrived. asker is empty, or a node that had no
// fence above this epoch after its read arrived.
func (r *Residency) Read(now Time, ownFence Epoch, asker NodeID) (round Round, effects []Effect, admitted bool) {
	if !r.Serving() {
		return 0, nil, false
	}
	if ownFence > r.Epoch() {
		r.end(false)
		return 0, r.take(), false
	}
	r.hurry(now, asker)
	if r.quorum(func(f *progress) bool { return f.id == r.self || f.id == asker }) {
		return 0, r.take(), true
	}
	// Not the running round: its answers may predate this read.
	round, r.reads.wanted = r.reads.started+1, true
	r.confirm(now)
	return round, r.take(), true
}

func (r *Residency) confirmAnswered(e ConfirmAnswered) {
	f := r.progressOf(e.From)
	if f == nil || e.Epoch != r.Epoch() || e.Round > r.reads.started {
		return
	}
	if e.Fence > r.Epoch() {
		r.end(false)
		return
	}
	if e.Round > r.reads.done {
		r.reads.quickest = f.id
	}
	f.confirmed = max(f.confirmed, e.Round)
	// With a flight under way, the flight tells whether it can be counted on.
	f.silent = f.silent && f.waiting
}

func (r *Residency) bucketFenceChecked(now Time, e BucketFenceChecked) {
	r.reads.checking = false
	switch {
	case e.Fence > r.Epoch():
		r.end(false)
	case e.Fence == r.Epoch():
		r.reads.retry = backoff{}
		r.finishRound(e.Round)
	default:
		r.reads.retry.fail(now)
	}
}

func (r *Residency) finishRound(round Round) {
	if round > r.reads.done {
		r.reads.done = round
		r.emit(Confirmed{round})
	}
}

// confirm finishes the running round, starts the next, or asks further.
func (r *Residency) confirm(now Time) {
	c := &r.reads
	if c.running() && r.quorum(func(f *progress) bool { return f.confirmed == c.started }) {
		r.finishRound(c.started)
	}
	if !c.running() && c.wanted {
		c.started, c.wanted, c.tries, c.askAt = c.started+1, false, 0, now+confirmPatience
		// Each read has checked the owner's own fence on arrival.
		r.members[0].confirmed, r.members[0].asked = c.started, c.started
		if r.quorum(func(f *progress) bool { return f.id == r.self }) {
			r.finishRound(c.started)
		}
	}
	if !c.running() {
		return
	}
	if now >= c.askAt {
		r.askEveryone(now)
	}
	r.askEnough()
	if !r.quorumAtHand() && !c.checking && !c.retry.waiting(now) {
		c.checking = true
		r.emit(CheckBucketFence{c.started})
	}
}

// askEnough asks members until those asked could confirm the round. If they
// cannot, it asks the silent ones too, to notice when they are back.
func (r *Residency) askEnough() {
	round := r.reads.started
	for _, suits := range []func(*progress) bool{
		func(f *progress) bool { return !f.silent && f.id == r.reads.quickest },
		func(f *progress) bool { return !f.silent },
		func(*progress) bool { return true },
	} {
		for _, f := range r.members {
			if r.quorum(func(f *progress) bool { return f.asked == round && !f.silent }) {
				return
			}
			if f.asked < round && suits(f) {
				r.askToConfirm(f)
			}
		}
	}
}

func (r *Residency) askEveryone(now Time) {
	c := &r.reads
	for _, f := range r.members {
		if f.confirmed < c.started {
			f.silent = f.silent || c.tries > 0
			r.askToConfirm(f)
		}
	}
	c.tries, c.askAt = c.tries+1, now+stragglerGrace
}

func (r *Residency) askToConfirm(f *progress) {
	f.asked = r.reads.started
	r.emit(SendConfirm{f.id, r.Epoch(), f.asked})
}
