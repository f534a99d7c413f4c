package protocol

// maxGenerations bounds a lineage that grows by takeovers with few writes between.
const maxGenerations = 16

// rotation is how far the newest generation and its base have come (G1 to G3).
// A rotation only begins a generation, so
// no release waits for it. Its base is built once the bucket has the WAL
// before it; until then every member keeps that WAL.
type rotation struct {
	// since is the WAL length at the last rotation.
	since     uint64
	baseBytes uint64
	segments  int
	// forced is set by a join (S3), or ahead of a seal (Q2).
	forced bool
	asked  bool
	retry  backoff

	// begun is the start of this epoch's last rotation. The three after it are
	// the newest bases that are being built, folded and uploaded.
	begun, building, folded, uploaded Position
}

func (r *Residency) stepRotation(now Time, event Event) {
	g := &r.rotation
	switch e := event.(type) {
	case Compact:
		g.forced = g.forced || r.lineage.Length-g.since > r.settings.SealedBytes
	case Rotated:
		r.lineage = r.lineage.Begin(e.Start)
		g.asked, g.forced, g.segments = false, false, 0
		g.begun, g.since = e.Start.At, e.Start.At.Length
		r.shipment.flush = e.Start.At
		r.grew(now)
	case RotateFailed:
		g.asked = false
		g.retry.fail(now)
	case Folded:
		r.lineage = r.lineage.Since(e.At)
		g.folded, g.baseBytes = e.At, e.BaseBytes
	case BaseUploaded:
		g.building, g.uploaded, g.retry = Position{}, e.At, backoff{}
	case BaseFailed:
		g.building = Position{}
		g.retry.fail(now)
	}
}

func (r *Residency) rotate(now Time) {
	g := &r.rotation
	if r.sealing || g.retry.waiting(now) {
		return
	}
	if !g.asked && r.rotationDue() {
		g.asked = true
		r.emit(Rotate{})
	}
	// One base at a time: an upload may reuse only chunks that the current manifest names (B1).
	bucket := r.manifest.Lineage
	if g.begun.IsZero() || !g.building.IsZero() || bucket.Base().Before(g.uploaded) {
		return
	}
	if newest := bucket.Newest(); newest.From.Epoch == r.Epoch() && bucket.Base().Before(newest.At) {
		g.building = newest.At
		r.emit(BuildBase{newest.At})
	}
}

// rotationDue reports whether the WAL, the segments or the generations have grown enough, or a member has joined (G1).
func (r *Residency) rotationDue() bool {
	g := &r.rotation
	threshold := max(r.settings.RotateBytes, uint64(r.settings.RotateFraction*float64(g.baseBytes)))
	return g.forced || r.lineage.Length-g.since > threshold || g.segments >= r.settings.MaxSegments ||
		g.begun.IsZero() && len(r.manifest.Lineage.Starts) > maxGenerations
}

// Compacting reports whether the manifest has more WAL than a seal should leave, and a rotation is on its way to end that.
func (r *Residency) Compacting() bool {
	g, base := &r.rotation, r.manifest.Lineage.Base()
	return r.lineage.Length-base.Length > r.settings.SealedBytes && (g.forced || g.asked || base.Before(g.begun))
}
