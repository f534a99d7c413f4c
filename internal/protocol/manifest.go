package protocol

// Manifest is the part of an object's record in the bucket that decisions rest
// on. The zero Manifest stands for an object that does not exist.
type Manifest struct {
	Fence Epoch `json:"fence"`
	Epoch Epoch `json:"epoch"`
	Set   Set   `json:"set"`
	// Lineage is what the bucket holds.
	Lineage Lineage `json:"lineage"`
	Sealed  bool    `json:"sealed"`
	// LossAccepted is set if this epoch began without a vote (T8).
	LossAccepted bool `json:"loss_accepted,omitempty"`
	// Packer is the node whose packs may continue this epoch. Unlike Writer, a fence leaves it alone (P3).
	Packer NodeID `json:"packer,omitempty"`
	// Writer and Nonce make each write unique, so that only its writer can
	// read it back as its own (B2).
	Writer NodeID `json:"writer"`
	Nonce  uint64 `json:"nonce"`
}

// Position is the newest position that the bucket holds.
func (m Manifest) Position() Position { return m.Lineage.Head() }

// Settled reports whether the bucket alone holds every released write, so that
// a claimant needs no vote.
func (m Manifest) Settled() bool { return m.Sealed || m.Lineage.Empty() }

// Replaced returns the manifest that follows a settled one when the object's
// content is replaced by a new base: an import, a restore or a deletion. It
// takes an epoch of its own, so no earlier copy or owner can continue it (B2).
func (m Manifest) Replaced(writer NodeID, nonce uint64) Manifest {
	epoch, old := m.Fence+1, m.Position()
	// Generation 1 is reserved for a base that is known to be empty.
	at := Position{epoch, max(old.Generation+1, 2), old.Length}
	return Manifest{Fence: epoch, Epoch: epoch, Lineage: NewLineage(Start{At: at}), Sealed: true, Writer: writer, Nonce: nonce}
}

// Amendable reports whether the object is sealed, and has room for a generation with no rotation (Q5).
func (m Manifest) Amendable() bool { return m.Sealed && len(m.Lineage.Starts) <= maxGenerations }

// Amended returns the manifest that follows a sealed one when its WAL grows to a length with no owner (Q5). It is
// what a takeover, those commits and a seal would leave. It takes an epoch of its own, which no copy has seen.
func (m Manifest) Amended(length uint64, writer NodeID, nonce uint64) Manifest {
	epoch := m.Fence + 1
	lineage := m.Lineage.Begin(m.Position().Next(epoch))
	lineage.Length = length
	return Manifest{Fence: epoch, Epoch: epoch, Set: m.Set, Lineage: lineage, Sealed: true, Writer: writer, Nonce: nonce}
}
