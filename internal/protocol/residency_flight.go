package protocol

import (
	"slices"
	"time"
)

// stragglerGrace is how long a member may take over a flight before the owner
// stops counting on it (F6).
const stragglerGrace = 250 * time.Millisecond

// progress is the owner's knowledge of one member. It has at most one flight
// under way, so what is queued for it is bounded, and commits made meanwhile
// share the next.
type progress struct {
	id NodeID
	// acked is the highest position that it has acknowledged.
	acked Position
	// held is where the next flight starts. It is zero until the member has
	// answered, and can be below acked if the member has forgotten its copy.
	held     Position
	needsLay bool
	toldFold Position

	waiting  bool
	awaited  Position
	resendAt Time
	grace    time.Duration
	// silent is set while the member is not counted on.
	silent bool
	// trailsUntil is the latest that its next flight waits for, and trailing is set while one does.
	trailsUntil Time
	trailing    bool

	confirmed Round
	asked     Round
}

func (r *Residency) replied(now Time, e Replied) {
	f, reply := r.progressOf(e.From), e.Reply
	if f == nil || f.id == r.self || reply.Epoch != r.Epoch() {
		return
	}
	switch reply.Kind {
	case Fenced:
		r.end(false)
	case Acknowledged, Gap:
		// A member cannot hold what this owner has not written.
		if reply.Position.Epoch != r.Epoch() || r.lineage.Head().Before(reply.Position) {
			return
		}
		f.acked = later(f.acked, reply.Position)
		// Whoever gets furthest first leads.
		slices.SortStableFunc(r.members[1:], func(x, y *progress) int { return y.acked.Compare(x.acked) })
		if reply.Kind == Gap || !reply.Position.Before(f.awaited) {
			f.held = reply.Position
			f.waiting, f.needsLay, f.silent, f.grace = false, false, false, 0
		}
	case NeedGeneration:
		// A repeat waits out the grace, so that two nodes cannot spin on it.
		if !f.needsLay {
			f.needsLay, f.waiting, f.grace = true, false, 0
		}
	case TruncationBelowAcknowledged:
		r.emit(Incident{e.From, reply})
		f.silent, f.waiting, f.resendAt = true, true, now+time.Minute
	default:
		f.silent = true
	}
}

// fly sends each member that is not busy whatever it lacks.
func (r *Residency) fly(now Time) {
	for i, f := range r.members[1:] {
		if f.waiting && now >= f.resendAt {
			f.waiting, f.silent = false, true
		}
		if base := r.rotation.folded; f.toldFold.Before(base) && !f.held.Before(base) {
			f.toldFold = base
			r.emit(SendFold{f.id, base})
		}
		due := !f.waiting && (f.held != r.lineage.Head() || f.needsLay)
		if f.trailing = due && now < f.trailsUntil && r.mayTrail(f, r.members[:i+1]); !due || f.trailing {
			continue
		}
		f.grace = min(max(2*f.grace, stragglerGrace), maxRetryDelay)
		f.waiting, f.resendAt, f.trailsUntil = true, now+f.grace, now+r.settings.TrailTime
		if a, ok := r.nextAppend(f); ok {
			f.awaited = a.Start.At.withLength(a.Offset + a.Size)
			r.emit(SendAppend{f.id, a})
		} else {
			f.needsLay, f.awaited = true, Position{}
			r.emit(SendLay{f.id, r.lay})
		}
	}
}

// mayTrail reports whether a member lacks only a few commits, which those ahead of it can release (F9).
func (r *Residency) mayTrail(f *progress, ahead []*progress) bool {
	head := r.lineage.Head()
	return !f.silent && !f.needsLay && !r.sealing && f.held.withLength(head.Length) == head &&
		head.Length-f.held.Length <= r.settings.FlightBytes/8 &&
		r.quorum(func(x *progress) bool { return !x.silent && !x.needsLay && slices.Contains(ahead, x) })
}

// hurry sends a member what it lacks without the wait of F9.
func (r *Residency) hurry(now Time, id NodeID) {
	if f := r.progressOf(id); f != nil {
		if f.trailsUntil = 0; f.trailing {
			r.fly(now)
		}
	}
}

// nextAppend plans a flight of one generation. It fails if the member is too
// far behind for one.
func (r *Residency) nextAppend(f *progress) (Append, bool) {
	l := r.lineage
	i := len(l.Starts) - 1
	offset := l.Starts[i].At.Length
	switch {
	case f.needsLay:
		return Append{}, false
	case f.held.IsZero():
	case f.held == l.Starts[0].From:
		i, offset = 0, f.held.Length
	case !l.Holds(f.held):
		return Append{}, false
	default:
		i, offset = l.find(f.held), f.held.Length
		if f.held == l.end(i) {
			i++
		}
	}
	a := Append{Start: l.Starts[i], Offset: offset, Watermark: r.watermark, LossAccepted: r.lay.LossAccepted}
	size := l.end(i).Length - offset
	// A member that may be dead is only asked where it stands.
	if f.silent || f.held.IsZero() && size > r.settings.FlightBytes {
		return a, true
	}
	a.Size = size
	return a, size <= r.settings.FlightBytes
}
