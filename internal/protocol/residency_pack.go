package protocol

import "time"

const (
	// A manifest that packs stand in for is written after this many ship intervals, and up to
	// manifestSpread more, so that objects which began together do not come due together (P4).
	manifestIntervals, manifestSpread = 270, 180
	// maxEntryFactor times Settings.PackedBytes is the most of one object that a pack takes.
	maxEntryFactor = 4
)

// packing is how far the node's packs hold the WAL that the manifest lacks (P1).
// Nothing but the choice of what to write next may rest on it (P2).
type packing struct {
	// Landed packs hold the WAL from the length from to the position to.
	from uint64
	to   Position
	// asked is set from PackDue until Unpacked, and offered is the watermark at the last Unpacked.
	asked   bool
	offered uint64
	// manifestAge is how long WAL may be in packs alone.
	manifestAge time.Duration
}

// packs reports whether a manifest has landed that tells readers to look in this node's packs.
func (r *Residency) packs() bool { return r.manifest.Packer == r.self }

func (r *Residency) packed(e PackEntry) {
	p := &r.packing
	if e.From < p.from || e.From > p.to.Length {
		p.from = e.From
	}
	p.to = e.Head()
}

// unpackedFrom is where the WAL begins that neither the manifest, nor a swap that is under way, nor a pack holds.
func (r *Residency) unpackedFrom() uint64 {
	from := r.manifest.Lineage.Length
	if swapping := r.shipment.swapping; swapping != nil {
		from = swapping.Lineage.Length
	}
	if r.packing.from <= from {
		return max(from, r.packing.to.Length)
	}
	return from
}

// askForPack has the node write a pack within an interval of a release.
func (r *Residency) askForPack(now Time) {
	if p := &r.packing; r.packs() && !p.asked && r.watermark.Length > max(p.offered, r.unpackedFrom()) {
		p.asked = true
		r.emit(PackDue{now + r.settings.ShipInterval})
	}
}

// repack asks for a pack at once. It follows a swap that had no good answer, as the last pack may have left WAL out on its account.
func (r *Residency) repack(now Time) {
	if r.packs() && r.watermark.Length > r.unpackedFrom() {
		r.packing.asked = true
		r.emit(PackDue{now})
	}
}

// Unpacked returns what the pack that is being written must hold of the object, if anything.
func (r *Residency) Unpacked() (PackEntry, bool) {
	s, from, to := &r.shipment, r.unpackedFrom(), r.watermark
	r.packing.asked, r.packing.offered = false, to.Length
	// A manifest that is due within the interval makes a pack needless, unless the bucket is holding it up.
	leftToManifest := r.manifestIsDue() && !s.busy && !s.unsure && !s.doubted && !r.manifest.Position().Before(s.offered)
	if r.ended || !r.packs() || to.Length <= from || leftToManifest || to.Length-from > maxEntryFactor*r.settings.PackedBytes {
		return PackEntry{}, false
	}
	return PackEntry{From: from, Excused: from > r.Kept().Length, Lineage: r.lineage.Since(r.manifest.Position()).Until(to)}, true
}

// manifestIsDue reports whether the next manifest is written within a ship interval of the first commit that it lacks (P4).
func (r *Residency) manifestIsDue() bool {
	return !r.packs() || r.lineage.Length-r.shipment.offered.Length >= r.settings.PackedBytes
}

// shipAt is when the commits since the last swap go into a manifest, if nothing calls for one sooner.
func (r *Residency) shipAt() Time {
	if r.manifestIsDue() {
		return r.shipment.since + r.settings.ShipInterval
	}
	return r.shipment.since + r.packing.manifestAge
}

// Kept is the newest position that would outlive every member: the manifest's, as packs continue it.
// It is for operators.
func (r *Residency) Kept() Position {
	if r.packing.from <= r.manifest.Lineage.Length {
		return later(r.manifest.Position(), r.packing.to)
	}
	return r.manifest.Position()
}
