package protocol

import (
	"slices"
	"time"
)

// Beginning describes a residency as it begins.
type Beginning struct {
	Object    string
	Self      NodeID
	Settings  Settings
	Activated Activated
	// Lineage is the owner's copy, once the new epoch is installed on it.
	Lineage   Lineage
	BaseBytes uint64
	// Segments is how many the manifest names.
	Segments int
}

// Residency is the owner's side of the protocol, under one epoch: flights,
// confirmations, shipping, rotation, repair and sealing.
type Residency struct {
	outbox
	object   string
	self     NodeID
	settings Settings
	lay      Lay

	lineage   Lineage
	watermark Position
	// manifest is the newest that is known to have landed.
	manifest Manifest
	// next is the set that a change leads to, until its swap is known to have landed.
	next *Set
	// fleet is one that the set has not yet been checked against, and ordered the members that an operator wants.
	fleet   *Fleet
	ordered []NodeID
	guests  []NodeID
	// members has one entry for each guest and each member of either set, the owner first.
	members []*progress

	sealing, ended bool
	// advanced is when advance last ran. Whatever fell due since still needs a Tick.
	advanced Time

	reads    confirmations
	shipment shipment
	packing  packing
	rotation rotation
}

// NewResidency begins a residency, and returns its first effects.
func NewResidency(now Time, t Beginning) (*Residency, []Effect) {
	m := t.Activated.Manifest
	r := &Residency{
		object: t.Object, self: t.Self, settings: t.Settings, lay: t.Activated.Lay(),
		lineage: t.Lineage, watermark: m.Position(), manifest: m,
		members:  []*progress{{id: t.Self}},
		shipment: shipment{nonce: m.Nonce, offered: m.Position()},
		packing:  packing{manifestAge: t.Settings.ShipInterval * time.Duration(manifestIntervals+m.Nonce%manifestSpread)},
		rotation: rotation{since: m.Lineage.Base().Length, baseBytes: t.BaseBytes, segments: t.Segments},
	}
	r.track()
	r.emit(Sync{r.lineage.Head()})
	r.advance(now)
	return r, r.take()
}

// Step takes one event.
func (r *Residency) Step(now Time, event Event) []Effect {
	if r.ended {
		return nil
	}
	switch e := event.(type) {
	case Committed:
		r.lineage.Length = e.Length
		r.grew(now)
	case Synced:
		r.members[0].acked = later(r.members[0].acked, e.Position)
	case Replied:
		r.replied(now, e)
	case Unreachable:
		if f := r.progressOf(e.Node); f != nil {
			f.silent = true
		}
	case Reconnected:
		// Whatever was sent on the old link is lost, so there is nothing to wait for.
		if f := r.progressOf(e.Node); f != nil && f.waiting {
			f.waiting, f.grace = false, 0
		}
	case ConfirmAnswered:
		r.confirmAnswered(e)
	case BucketFenceChecked:
		r.bucketFenceChecked(now, e)
	case MembershipChanged:
		r.fleet = &e.Fleet
	case Invite:
		r.guests = e.Guests
		r.track()
	case Rearrange:
		r.fleet, r.ordered = &e.Fleet, e.Members
	case Seal:
		r.sealing = true
	case LevelRose:
		r.settings.Packed = true
	case Packed:
		r.packed(e.Entry)
	case Noticed:
		r.shipment.doubted = true
	case Flush, Swapped, SwapConflicted, BucketFailed, ManifestRead:
		r.stepShipment(now, event)
	case Compact, Rotated, RotateFailed, Folded, BaseUploaded, BaseFailed:
		r.stepRotation(now, event)
	}
	r.advance(now)
	return r.take()
}

// advance does whatever the state now calls for.
func (r *Residency) advance(now Time) {
	if r.ended {
		return
	}
	r.advanced = now
	released := r.release()
	if r.manifest.Sealed {
		r.end(true)
		return
	}
	// Repair waits for an answer, so that it never delays one (S3).
	if released || r.watermark.Length == r.lineage.Length {
		r.repair()
	}
	r.fly(now)
	r.confirm(now)
	r.rotate(now)
	r.ship(now)
	r.askForPack(now)
}

func (r *Residency) grew(now Time) {
	r.shipment.grew(now)
	r.emit(Sync{r.lineage.Head()})
}

func (r *Residency) end(sealed bool) {
	r.ended = true
	r.emit(Ended{sealed})
}

// quorum reports whether the members that count are a quorum. During a change
// either manifest may be the one that a takeover votes on, so they must be a
// quorum of both sets (S4).
func (r *Residency) quorum(counts func(*progress) bool) bool {
	byID := func(id NodeID) bool { return counts(r.progressOf(id)) }
	set := r.manifest.Set
	return set.count(byID) >= set.Quorum && (r.next == nil || r.next.count(byID) >= r.next.Quorum)
}

func (r *Residency) quorumAtHand() bool {
	return r.quorum(func(f *progress) bool { return !f.silent })
}

// quorumTakesFlights leaves out the members that are being laid, which may take long (Q2).
func (r *Residency) quorumTakesFlights() bool {
	return r.quorum(func(f *progress) bool { return !f.silent && !f.needsLay })
}

// release moves the watermark to what a quorum, or the bucket, now holds (F4).
func (r *Residency) release() (advanced bool) {
	reached := later(r.watermark, r.manifest.Position())
	for _, candidate := range r.members {
		if reached.Before(candidate.acked) && r.quorum(func(f *progress) bool { return !f.acked.Before(candidate.acked) }) {
			reached = candidate.acked
		}
	}
	if reached == r.watermark {
		return false
	}
	r.watermark = reached
	r.emit(Released{reached})
	return true
}

// repair replaces the members that are not live, fills a short set (S3), and carries out an order (S5).
// The next swap names the new set, and covers the head (S4).
func (r *Residency) repair() {
	if r.fleet == nil || r.next != nil || r.sealing {
		return
	}
	set := r.manifest.Set
	if r.ordered != nil {
		set = Set{Members: r.ordered}
	}
	set = set.Repaired(r.object, r.self, *r.fleet, r.settings.Replicas)
	r.fleet, r.ordered = nil, nil
	if set.Equal(r.manifest.Set) {
		return
	}
	r.next = &set
	if set.count(r.manifest.Set.Has) < len(set.Members) {
		r.rotation.forced = true
	}
	r.track()
}

// track keeps the progress of each guest, and each member of either set.
func (r *Residency) track() {
	members := slices.Concat(r.manifest.Set.Members, r.guests)
	if r.next != nil {
		members = slices.Concat(members, r.next.Members)
	}
	r.members = slices.DeleteFunc(r.members, func(f *progress) bool { return !slices.Contains(members, f.id) })
	for _, id := range members {
		if r.progressOf(id) == nil {
			r.members = append(r.members, &progress{id: id})
		}
	}
}

func (r *Residency) progressOf(id NodeID) *progress {
	for _, f := range r.members {
		if f.id == id {
			return f
		}
	}
	return nil
}

// Deadline is when the residency next needs a Tick: now, if one is overdue.
func (r *Residency) Deadline(now Time) (at Time, wanted bool) {
	if r.ended {
		return 0, false
	}
	var d deadline
	for _, f := range r.members {
		d.include(f.resendAt, f.waiting)
		d.include(f.trailsUntil, f.trailing)
	}
	d.include(r.reads.askAt, r.reads.running())
	shipAt := r.shipAt()
	d.include(shipAt, r.shipment.dirty && r.advanced < shipAt)
	for _, retry := range []backoff{r.shipment.retry, r.rotation.retry, r.reads.retry} {
		d.include(retry.until, retry.waiting(r.advanced))
	}
	return max(d.at, now), d.set
}

// Epoch is the residency's epoch.
func (r *Residency) Epoch() Epoch { return r.lay.Epoch }

// Head is the newest position that the owner has committed.
func (r *Residency) Head() Position { return r.lineage.Head() }

// Watermark is the newest released position.
func (r *Residency) Watermark() Position { return r.watermark }

// Manifest is the newest manifest that is known to have landed.
func (r *Residency) Manifest() Manifest { return r.manifest }

// Acknowledged is the newest position that a member has acknowledged.
func (r *Residency) Acknowledged(id NodeID) Position {
	if f := r.progressOf(id); f != nil {
		return f.acked
	}
	return Position{}
}

// InStep reports whether a member or a guest has a copy of this epoch, and takes flights or lacks none.
// One that has everything may count as silent until the next flight, after a late failure of an earlier one.
func (r *Residency) InStep(id NodeID) bool {
	f := r.progressOf(id)
	return f != nil && !f.needsLay && f.acked.Epoch == r.Epoch() && (!f.silent || f.acked == r.Head())
}

// Changing reports whether a change of the set is under way, or may be about to begin.
func (r *Residency) Changing() bool { return r.next != nil || r.fleet != nil }

// Serving reports whether the residency may still run calls (T10).
func (r *Residency) Serving() bool { return !r.sealing && !r.ended }

// Backlogged reports whether too much is missing from the bucket for a writer to run (F1).
func (r *Residency) Backlogged() bool {
	return r.lineage.Length-r.manifest.Lineage.Length >= r.settings.BacklogBytes
}

// MayWrite reports whether a writer may run now (F1).
func (r *Residency) MayWrite() bool {
	return !r.Backlogged() && r.lineage.Length-r.watermark.Length < r.settings.UnreleasedBytes
}
