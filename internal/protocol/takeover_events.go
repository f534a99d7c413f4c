package protocol

// Ask asks a node to Promise itself to Epoch. The answer is Answered, once the
// fence is durable, or Unreachable.
type Ask struct {
	To    NodeID
	Epoch Epoch
}

// Answered carries a node's answer to Ask.
type Answered struct{ Answer Answer }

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

// GaveUp ends a takeover that could not use the bucket, or kept losing to other writers.
type GaveUp struct{ Reason string }

func (Answered) event()    {}
func (Staged) event()      {}
func (StageFailed) event() {}

func (Ask) effect()        {}
func (Stage) effect()      {}
func (Activated) effect()  {}
func (StandAside) effect() {}
func (Missed) effect()     {}
func (GaveUp) effect()     {}
