package protocol

// Member is what one node knows of one object. The owner's own copy is a
// Member too.
//
// Each method changes the Member and returns the Change that the node must
// store. Whatever else it returns may leave the node only once that Change,
// and every one before it, is durable (F3).
type Member struct {
	Fence   Epoch
	Lineage Lineage
	// Watermark is the newest released position that an owner has told of (T7).
	Watermark Position
	// Damaged is set when the copy has failed a checksum (M3).
	Damaged bool
}

// Change is what a step of a Member asks the node to store, in this order.
type Change struct {
	// Fence: the fence rose.
	Fence bool
	// Begin: the append's generation began. WAL beyond its start is dropped,
	// and a blank start replaces the base with an empty one.
	Begin bool
	// Write is how many bytes from the end of the append's data are new.
	Write uint64
	// Install: the staged copy replaces the current one.
	Install bool
}

// Append offers the WAL bytes [Offset, Offset+Size) of one generation, which
// are whole transactions. With no bytes it only begins the generation.
type Append struct {
	Start        Start
	Offset, Size uint64
	Watermark    Position
	LossAccepted bool
}

// Epoch is the epoch of the owner that sent the append.
func (a Append) Epoch() Epoch { return a.Start.At.Epoch }

// Lay tells a member to copy whatever it lacks from the owner.
type Lay struct {
	Epoch Epoch
	// Continues is the position at which the owner's epoch took up the object.
	Continues    Position
	LossAccepted bool
}

// ReplyKind says what became of an Append or a Lay.
type ReplyKind uint8

// The kinds of Reply. Their values travel between nodes.
const (
	// Acknowledged: the member holds everything up to Position.
	Acknowledged ReplyKind = iota + 1
	// Fenced: the member has promised itself to a higher epoch.
	Fenced
	// NeedGeneration: the member has no copy that the append continues.
	NeedGeneration
	// Gap: the member holds only up to Position, under the sender's epoch.
	Gap
	// TruncationBelowAcknowledged: the new epoch lacks a released write (T7).
	TruncationBelowAcknowledged
	// Failed: the message was malformed, or the member could not store it.
	Failed
)

func (k ReplyKind) String() string {
	names := [...]string{"Unknown", "Acknowledged", "Fenced", "NeedGeneration", "Gap", "TruncationBelowAcknowledged", "Failed"}
	if int(k) >= len(names) {
		return names[0]
	}
	return names[k]
}

// Reply answers an Append or a Lay that was sent under Epoch.
type Reply struct {
	Kind     ReplyKind
	Epoch    Epoch
	Position Position
}

// Answer is a member's part in a takeover's vote (T3).
type Answer struct {
	Node  NodeID `json:"node"`
	Epoch Epoch  `json:"epoch"`
	// Fence is above Epoch if the member refuses.
	Fence    Epoch   `json:"fence"`
	Abstains bool    `json:"abstains,omitempty"`
	Lineage  Lineage `json:"lineage"`
}

// Append applies the three checks of F2.
func (m *Member) Append(a Append) (Change, Reply) {
	epoch := a.Epoch()
	if !a.Start.Valid() || a.Offset < a.Start.At.Length || a.Offset+a.Size < a.Offset {
		return Change{}, m.reply(Failed, epoch)
	}
	if epoch < m.Fence {
		return Change{}, m.reply(Fenced, epoch)
	}
	change := m.raiseFence(epoch)
	if m.Damaged {
		return change, m.reply(NeedGeneration, epoch)
	}

	head := m.Lineage.Head()
	switch order := head.compareGeneration(a.Start.At); {
	case order > 0:
		return change, m.reply(Acknowledged, epoch)
	case order == 0:
	case head.Epoch == epoch && head != a.Start.From:
		return change, m.reply(Gap, epoch)
	case m.wouldTruncate(Lay{epoch, a.Start.From, a.LossAccepted}):
		return change, m.reply(TruncationBelowAcknowledged, epoch)
	case a.Start.Blank() || m.Lineage.Holds(a.Start.From):
		m.Lineage = m.Lineage.Begin(a.Start)
		change.Begin = true
	default:
		return change, m.reply(NeedGeneration, epoch)
	}

	m.Watermark = later(m.Watermark, a.Watermark)
	if a.Offset > m.Lineage.Length {
		return change, m.reply(Gap, epoch)
	}
	if end := a.Offset + a.Size; end > m.Lineage.Length {
		change.Write = end - m.Lineage.Length
		m.Lineage.Length = end
	}
	return change, m.reply(Acknowledged, epoch)
}

// Lay decides whether to start copying from the owner. If not, it returns the refusal.
func (m *Member) Lay(l Lay) (change Change, refusal Reply, proceed bool) {
	if l.Epoch < m.Fence {
		return Change{}, m.reply(Fenced, l.Epoch), false
	}
	change = m.raiseFence(l.Epoch)
	if m.wouldTruncate(l) {
		return change, m.reply(TruncationBelowAcknowledged, l.Epoch), false
	}
	return change, Reply{}, true
}

// Install decides whether a copy that was staged for l, and is whole and
// durable, replaces the current one. Staging takes time, so every check is
// made again (G4).
func (m *Member) Install(l Lay, staged Lineage) (Change, Reply) {
	if !staged.Valid() || staged.Empty() || staged.Head().Epoch != l.Epoch {
		return Change{}, m.reply(Failed, l.Epoch)
	}
	change, refusal, proceed := m.Lay(l)
	if !proceed {
		return change, refusal
	}
	order := staged.Head().Compare(m.Lineage.Head())
	if order > 0 || order == 0 && m.Damaged {
		m.Lineage, m.Damaged = staged, false
		change.Install = true
	}
	if m.Damaged {
		return change, m.reply(NeedGeneration, l.Epoch)
	}
	return change, m.reply(Acknowledged, l.Epoch)
}

// Promise raises the fence for a claimant and reports the copy, which it
// leaves as it is (T3). The caller fills in Answer.Node.
func (m *Member) Promise(epoch Epoch) (Change, Answer) {
	change := m.raiseFence(epoch)
	return change, Answer{Epoch: epoch, Fence: m.Fence, Abstains: m.Damaged, Lineage: m.Lineage}
}

// Confirms reports whether the member has no fence above epoch (R3).
func (m *Member) Confirms(epoch Epoch) bool { return m.Fence <= epoch }

// ReadPoint returns the WAL length at which a read that was vouched for at
// watermark is served, once the copy has reached it (R2). A base that has
// passed the watermark is in the bucket, and so is released too.
func (m *Member) ReadPoint(watermark Position) (length uint64, reached bool) {
	head := m.Lineage.Head()
	if m.Damaged || head.Epoch != watermark.Epoch || head.Length < watermark.Length {
		return 0, false
	}
	return max(watermark.Length, m.Lineage.Base().Length), true
}

// Fold drops the generations before the one that starts at, once the node has
// built that generation's base. The owner names only starts that the bucket
// has reached, so no WAL goes that the bucket lacks (G3).
func (m *Member) Fold(at Position) (folded bool) {
	if !m.CanFold(at) {
		return false
	}
	m.Lineage = m.Lineage.Since(at)
	return true
}

// CanFold reports whether at starts one of the copy's generations, other than its first.
func (m *Member) CanFold(at Position) bool {
	i := m.Lineage.find(at)
	return !m.Damaged && i > 0 && m.Lineage.Starts[i].At == at
}

// Forget drops the copy if the bucket, which was seen at the given position,
// covers it (M1). The fence stays: without it an old owner could come back (M2).
func (m *Member) Forget(bucket Position) (forgotten bool) {
	if bucket.Before(m.Lineage.Head()) {
		return false
	}
	*m = Member{Fence: m.Fence}
	return true
}

func (m *Member) raiseFence(epoch Epoch) Change {
	if epoch <= m.Fence {
		return Change{}
	}
	m.Fence = epoch
	return Change{Fence: true}
}

func (m *Member) wouldTruncate(l Lay) bool {
	return !l.LossAccepted && m.Watermark.Epoch < l.Epoch && l.Continues.Before(m.Watermark)
}

func (m *Member) reply(kind ReplyKind, epoch Epoch) Reply {
	return Reply{kind, epoch, m.Lineage.Head()}
}
