package protocol

// Round numbers a confirmation of ownership (R3).
type Round uint64

// Committed says that the owner's copy has grown to Length.
type Committed struct{ Length uint64 }

// Sync asks for Synced once the owner's own copy is durable up to Position.
type Sync struct{ Position Position }

// Synced answers Sync.
type Synced struct{ Position Position }

// SendAppend sends an Append, with its bytes from the owner's copy. It may be lost.
type SendAppend struct {
	To     NodeID
	Append Append
}

// SendLay sends a Lay. It may be lost.
type SendLay struct {
	To  NodeID
	Lay Lay
}

// SendFold tells a member to fold its WAL into the base at At. It may be lost.
type SendFold struct {
	To NodeID
	At Position
}

// Replied carries a member's reply to an append or a lay.
type Replied struct {
	From  NodeID
	Reply Reply
}

// Released says that every state up to Watermark may be shown.
type Released struct{ Watermark Position }

// SendConfirm asks a member for its fence. It may be lost.
type SendConfirm struct {
	To    NodeID
	Epoch Epoch
	Round Round
}

// ConfirmAnswered carries the fence that a member had when SendConfirm reached it.
type ConfirmAnswered struct {
	From  NodeID
	Epoch Epoch
	Round Round
	Fence Epoch
}

// CheckBucketFence asks for the manifest's fence, apart from any swap. The
// answer is BucketFenceChecked.
type CheckBucketFence struct{ Round Round }

// BucketFenceChecked answers CheckBucketFence. Fence is 0 if the read failed.
type BucketFenceChecked struct {
	Round Round
	Fence Epoch
}

// Confirmed says that reads which wait for a round up to Round may be answered.
type Confirmed struct{ Round Round }

// Rotate asks the node to begin a generation on the owner's copy, between two
// commits. The answer is Rotated, or RotateFailed; a seal waits for it.
type Rotate struct{}

// Rotated says that the owner's copy has begun a generation.
type Rotated struct{ Start Start }

// RotateFailed says that it could not.
type RotateFailed struct{}

// BuildBase asks the node to fold the owner's copy up to At, answering Folded,
// and then to put the chunks that the bucket lacks, answering BaseUploaded.
// BaseFailed comes in place of either.
type BuildBase struct{ At Position }

// Folded says that the owner's base is now the one at At.
type Folded struct {
	At        Position
	BaseBytes uint64
}

// BaseUploaded says that a manifest may name the base at At.
type BaseUploaded struct{ At Position }

// BaseFailed says that BuildBase did not finish.
type BaseFailed struct{}

// MembershipChanged carries the nodes that a set may hold.
type MembershipChanged struct{ Fleet Fleet }

// Invite names the guests: nodes that are sent what a member is, and count for nothing (S5).
type Invite struct{ Guests []NodeID }

// Rearrange is an operator's order to change the set to Members, as far as Fleet allows (S5).
type Rearrange struct {
	Members []NodeID
	Fleet   Fleet
}

// Reconnected says that the link to Node has just come up.
type Reconnected struct{ Node NodeID }

// Flush asks for everything committed so far to be shipped now.
type Flush struct{}

// Shipped says that the bucket is known to hold Manifest.
type Shipped struct{ Manifest Manifest }

// PackDue asks the node to write a pack no later than At, with what Residency.Unpacked then returns (P1).
type PackDue struct{ At Time }

// Packed says that a pack has landed with Entry in it.
type Packed struct{ Entry PackEntry }

// Noticed says that a claimant has accepted the loss of one of this node's objects, which may be this one (P5).
type Noticed struct{}

// LevelRose says that the cluster's format level now allows packs.
type LevelRose struct{}

// Compact asks for a rotation if the next owner would otherwise have much WAL to fetch (Q2).
type Compact struct{}

// Seal begins the end of a residency (T10). The node has stopped running calls.
type Seal struct{}

// Incident reports a member's loud refusal (T7).
type Incident struct {
	From  NodeID
	Reply Reply
}

// Ended ends the residency, because it was sealed or else fenced (F7). Tickets
// that are still waiting have an unknown outcome.
type Ended struct{ Sealed bool }

func (Committed) event()          {}
func (Synced) event()             {}
func (Replied) event()            {}
func (ConfirmAnswered) event()    {}
func (BucketFenceChecked) event() {}
func (Rotated) event()            {}
func (RotateFailed) event()       {}
func (Folded) event()             {}
func (BaseUploaded) event()       {}
func (BaseFailed) event()         {}
func (MembershipChanged) event()  {}
func (Invite) event()             {}
func (Rearrange) event()          {}
func (Reconnected) event()        {}
func (Flush) event()              {}
func (Packed) event()             {}
func (Noticed) event()            {}
func (LevelRose) event()          {}
func (Compact) event()            {}
func (Seal) event()               {}

func (Sync) effect()             {}
func (SendAppend) effect()       {}
func (SendLay) effect()          {}
func (SendFold) effect()         {}
func (Released) effect()         {}
func (SendConfirm) effect()      {}
func (CheckBucketFence) effect() {}
func (Confirmed) effect()        {}
func (Rotate) effect()           {}
func (BuildBase) effect()        {}
func (Shipped) effect()          {}
func (PackDue) effect()          {}
func (Incident) effect()         {}
func (Ended) effect()            {}
