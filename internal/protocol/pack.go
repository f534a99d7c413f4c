package protocol

import "slices"

// PackEntry says what a pack holds of one object: the released WAL from From
// to the end of Lineage, all of one epoch (P1).
type PackEntry struct {
	From uint64 `json:"from"`
	// Excused is set if the WAL before From was left to a swap, which may never have landed.
	Excused bool `json:"excused,omitempty"`
	// Lineage begins at a generation that a landed manifest has.
	Lineage Lineage `json:"lineage"`
}

// Head is the newest position in the entry.
func (e PackEntry) Head() Position { return e.Lineage.Head() }

// Valid reports whether a correct owner could have written the entry.
func (e PackEntry) Valid() bool {
	l := e.Lineage
	return l.Valid() && !l.Empty() && l.Base().Epoch == l.Head().Epoch && l.Base().Length <= e.From && e.From < l.Length
}

// Covers reports whether the manifest has made an entry needless (P6). Once true, that stays so.
func (m Manifest) Covers(e PackEntry) bool { return !m.Position().Before(e.Head()) }

// MayBePacked reports whether packs can hold WAL beyond the manifest.
func (m Manifest) MayBePacked() bool { return !m.Settled() && m.Packer != "" }

// Continued returns the manifest's lineage, continued by the entries of its epoch
// for as long as there is no gap (P3), and the indexes of those that it used, in order.
func (m Manifest) Continued(entries []PackEntry) (l Lineage, used []int) {
	for l = m.Lineage; ; {
		i := slices.IndexFunc(entries, func(e PackEntry) bool {
			return e.Head().Epoch == m.Epoch && e.From <= l.Length && l.Length < e.Lineage.Length
		})
		if i < 0 {
			return l, used
		}
		longer, _, ok := l.Graft(entries[i].Lineage)
		if !ok {
			return l, used
		}
		l, used = longer, append(used, i)
	}
}

// Stranded returns how far the entries of the manifest's epoch reach beyond a gap that
// follows length, if the first of them shows that a pack had landed there. Otherwise it is zero.
func (m Manifest) Stranded(entries []PackEntry, length uint64) (upTo uint64) {
	var first *PackEntry
	for i, e := range entries {
		if e.Head().Epoch != m.Epoch || e.From <= length {
			continue
		}
		if upTo = max(upTo, e.Lineage.Length); first == nil || e.From < first.From || e.From == first.From && e.Excused {
			first = &entries[i]
		}
	}
	if first == nil || first.Excused {
		return 0
	}
	return upTo
}
