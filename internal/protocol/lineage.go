package protocol

import "slices"

// Start is the beginning of a generation. Its base is the database as it stood
// at From. From is zero where the base continues nothing: at creation, and
// after an import, a restore or a deletion.
type Start struct {
	At   Position `json:"at"`
	From Position `json:"from"`
}

// Blank reports whether this is an object's first generation, whose base is empty.
func (s Start) Blank() bool { return s.At.Generation == 1 }

// Valid reports whether a correct owner could have begun this generation.
func (s Start) Valid() bool {
	if s.At.Epoch == 0 || s.At.Generation == 0 {
		return false
	}
	if s.Blank() {
		return s.From.IsZero() && s.At.Length == 0
	}
	return s.From.IsZero() ||
		s.From.Epoch <= s.At.Epoch && s.From.Generation+1 == s.At.Generation && s.From.Length == s.At.Length
}

// Next returns the start of the generation that continues from p under epoch.
func (p Position) Next(epoch Epoch) Start {
	return Start{At: Position{epoch, p.Generation + 1, p.Length}, From: p}
}

// Lineage says what a copy, or the bucket, holds: the base of Starts[0], and
// the WAL from there to Length. The zero Lineage holds nothing. Methods never
// change Starts in place, so lineages may share it.
type Lineage struct {
	Starts []Start `json:"starts"`
	Length uint64  `json:"length"`
}

// NewLineage returns a lineage of one base and no WAL.
func NewLineage(s Start) Lineage { return Lineage{[]Start{s}, s.At.Length} }

// Empty reports whether the lineage holds nothing.
func (l Lineage) Empty() bool { return len(l.Starts) == 0 }

// Base is the position of the stored base.
func (l Lineage) Base() Position {
	if l.Empty() {
		return Position{}
	}
	return l.Starts[0].At
}

// Head is the newest position held.
func (l Lineage) Head() Position {
	if l.Empty() {
		return Position{}
	}
	return l.end(len(l.Starts) - 1)
}

// Newest is the start of the generation that takes appends. The lineage must not be empty.
func (l Lineage) Newest() Start { return l.Starts[len(l.Starts)-1] }

// Valid reports whether each generation continues the one before.
func (l Lineage) Valid() bool {
	for i, s := range l.Starts {
		if !s.Valid() || l.end(i).Length < s.At.Length || i > 0 && s.From != l.end(i-1) {
			return false
		}
	}
	return !l.Empty() || l.Length == 0
}

// end is the last position of the i-th generation.
func (l Lineage) end(i int) Position {
	if i+1 < len(l.Starts) {
		return l.Starts[i].At.withLength(l.Starts[i+1].At.Length)
	}
	return l.Starts[i].At.withLength(l.Length)
}

// find returns the index of p's generation, or -1.
func (l Lineage) find(p Position) int {
	for i := len(l.Starts) - 1; i >= 0; i-- {
		if l.Starts[i].At.compareGeneration(p) == 0 {
			return i
		}
	}
	return -1
}

// Holds reports whether the database at p can be built from this lineage.
func (l Lineage) Holds(p Position) bool {
	i := l.find(p)
	return i >= 0 && l.Starts[i].At.Length <= p.Length && p.Length <= l.end(i).Length
}

// At is the latest position with a length, which must not be below the base's.
func (l Lineage) At(length uint64) (p Position) {
	for _, s := range l.Starts {
		if s.At.Length <= length {
			p = s.At.withLength(length)
		}
	}
	return p
}

// Until drops what follows p, which the lineage must hold.
func (l Lineage) Until(p Position) Lineage {
	return Lineage{slices.Clip(l.Starts[:l.find(p)+1]), p.Length}
}

// Since drops the generations before p's, as a fold does. The lineage must hold p.
func (l Lineage) Since(p Position) Lineage { return Lineage{l.Starts[l.find(p):], l.Length} }

// Begin continues with a new generation. Unless s is blank, the lineage must hold s.From.
func (l Lineage) Begin(s Start) Lineage {
	if s.Blank() {
		return NewLineage(s)
	}
	return Lineage{append(l.Until(s.From).Starts, s), s.At.Length}
}

// Graft works out how l can become source while keeping its own base. The
// result ends at source's head; the WAL up to keep is l's own, and the rest
// must come from source. It fails if the two share no state.
func (l Lineage) Graft(source Lineage) (grafted Lineage, keep uint64, ok bool) {
	for i := len(source.Starts) - 1; i >= 0; i-- {
		if own := l.find(source.Starts[i].At); own >= 0 {
			starts := slices.Concat(l.Starts[:own+1], source.Starts[i+1:])
			return Lineage{starts, source.Length}, min(l.end(own).Length, source.end(i).Length), true
		}
	}
	if !source.Empty() && l.Holds(source.Starts[0].From) {
		from := source.Starts[0].From
		return Lineage{slices.Concat(l.Until(from).Starts, source.Starts), source.Length}, from.Length, true
	}
	return Lineage{}, 0, false
}
