package protocol

// Ask asks a node to Promise itself to Epoch. The answer is Answered, once the
// fence is durable, or Unreachable.
type Ask struct {
	To    NodeID
	Epoch Epoch
}

// Answered carries a node's answer to Ask.
type Answered struct{ Answer Answer }

// Notify asks the node to rewrite Node's notice in the bucket (P5). The answer is Notified or BucketFailed.
type Notify struct{ Node NodeID }

// Notified says that the notice has changed since Notify.
type Notified struct{}

// ReadPacks asks how far packs continue Manifest, by a listing that begins
// after now (P3). The answer is PacksRead or BucketFailed.
type ReadPacks struct{ Manifest Manifest }

// PacksRead answers ReadPacks. From then on the bucket, as a source, holds Lineage.
type PacksRead struct {
	Lineage Lineage
	// DamagedUpTo is the WAL length up to which damaged packs may have reached, or zero.
	DamagedUpTo uint64
}

// Stage asks the node to build a copy that ends at UpTo beside its own, which
// stays as it is. The answer is Staged or StageFailed.
type Stage struct {
	// From is the node to read, which may be the claimant; empty for the bucket.
	From NodeID
	UpTo Position
}

// Staged says what the staged copy holds.
type Staged struct{ Lineage Lineage }

// StageFailed says that the source could not supply the copy.
type StageFailed struct{}

// Activated ends a takeover that has won. The node installs the staged copy,
// continued by Start (or an empty one, if Start is blank), and begins a Residency.
type Activated struct {
	Manifest Manifest
	Start    Start
	Evidence *Evidence
}

// Lay is what the new owner installs its own copy under.
func (a Activated) Lay() Lay { return Lay{a.Manifest.Epoch, a.Start.From, a.Manifest.LossAccepted} }

// StandAside ends a takeover: the node gives the lease back, and sends the call to To (T5).
type StandAside struct {
	To      NodeID
	Verdict Verdict
}

// Missed ends a takeover to which too few members answered (T8).
type Missed struct {
	Verdict Verdict
	// Absent lists the members whose votes are missing.
	Absent []NodeID
}

// PacksDamaged ends a takeover that would lose more than the operator has accepted (P3).
type PacksDamaged struct{}

// GaveUp ends a takeover that could not use the bucket, or kept losing to other writers.
type GaveUp struct{ Reason string }

func (Answered) event()    {}
func (Notified) event()    {}
func (PacksRead) event()   {}
func (Staged) event()      {}
func (StageFailed) event() {}

func (Ask) effect()          {}
func (Notify) effect()       {}
func (ReadPacks) effect()    {}
func (PacksDamaged) effect() {}
func (Stage) effect()        {}
func (Activated) effect()    {}
func (StandAside) effect()   {}
func (Missed) effect()       {}
func (GaveUp) effect()       {}
