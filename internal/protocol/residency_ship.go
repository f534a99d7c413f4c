package protocol

// shipment is how far the bucket has been written (F5). One request to the bucket runs at a time.
type shipment struct {
	busy bool
	// swapping is the manifest that is being written.
	swapping *Manifest
	// unsure is set after a failed swap, until the manifest has been read (B3).
	unsure bool
	// doubted is set from a notice until a read of the manifest has begun (P5).
	doubted bool
	retry   backoff
	nonce   uint64

	// offered is the position of the last swap, landed or not.
	offered Position
	// dirty is set if there have been commits since that swap, the first at since.
	dirty bool
	since Time
	// flush is a position that must reach the bucket without waiting for the interval.
	flush Position
}

func (s *shipment) grew(now Time) {
	if !s.dirty {
		s.dirty, s.since = true, now
	}
}

func (r *Residency) stepShipment(now Time, event Event) {
	s := &r.shipment
	if _, ok := event.(Flush); ok {
		s.flush = r.lineage.Head()
		return
	}
	swapped := s.swapping
	s.busy, s.swapping = false, nil
	switch e := event.(type) {
	case Swapped:
		if swapped != nil {
			s.retry = backoff{}
			r.landed(*swapped, e.Merged)
		}
	case SwapConflicted:
		s.unsure = true
		r.repack(now)
	case BucketFailed:
		s.unsure = true
		s.retry.fail(now)
		r.repack(now)
	case ManifestRead:
		// No other node writes a manifest with this fence.
		if e.Manifest.Fence != r.Epoch() || e.Manifest.Writer != r.self {
			r.end(false)
			return
		}
		landedUnheard := s.unsure && !e.Manifest.Position().Before(s.offered)
		s.unsure = false
		r.landed(e.Manifest, false)
		// No swap follows, and the pack after the failure may have found the WAL too large.
		if landedUnheard {
			r.repack(now)
		}
	}
}

func (r *Residency) landed(m Manifest, merged bool) {
	if !merged && m.Lineage.Length > max(r.manifest.Lineage.Length, r.rotation.since) {
		r.rotation.segments++
	}
	r.manifest = m
	if r.next != nil && m.Set.Equal(*r.next) {
		r.next = nil
		r.track()
	}
	r.emit(Shipped{m})
}

func (r *Residency) ship(now Time) {
	s := &r.shipment
	switch {
	case s.busy || s.retry.waiting(now):
	case s.unsure || s.doubted:
		s.busy, s.doubted = true, false
		r.emit(ReadManifest{})
	case r.shipDue(now):
		bucket, _, ok := r.manifest.Lineage.Graft(r.lineage)
		if !ok {
			r.end(false)
			return
		}
		m := r.manifest
		if base := r.rotation.uploaded; bucket.Base().Before(base) {
			bucket = bucket.Since(base)
		}
		if r.next != nil {
			m.Set = *r.next
		}
		if r.settings.Packed {
			m.Packer = r.self
		}
		s.nonce++
		m.Lineage, m.Sealed, m.Nonce = bucket, r.sealDue(), s.nonce
		s.busy, s.swapping, s.offered, s.dirty = true, &m, m.Position(), false
		r.emit(Swap{Manifest: m})
	}
}

// sealDue waits for a rotation that is under way. Begun after the seal, it would
// be released at a position that the bucket never holds, and members that were
// told of it would refuse the next epoch (T7).
func (r *Residency) sealDue() bool { return r.sealing && !r.rotation.asked }

func (r *Residency) shipDue(now Time) bool {
	s, bucket := &r.shipment, r.manifest.Position()
	return r.sealDue() || r.next != nil ||
		bucket.Before(s.offered) || bucket.Before(s.flush) ||
		r.manifest.Lineage.Base().Before(r.rotation.uploaded) ||
		s.dirty && now >= r.shipAt() ||
		r.lineage.Length-bucket.Length > r.settings.BacklogBytes/2 ||
		r.watermark.Length < r.lineage.Length && !r.quorumTakesFlights()
}
