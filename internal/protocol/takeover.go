package protocol

import (
	"slices"
	"time"
)

const (
	// voteTimeout is how long members have to answer before a quorum miss.
	voteTimeout = 2 * time.Second
	// voteGrace is how long a claimant that cannot win with its own copy waits
	// for the other answers, which may promote it or offer a better source.
	voteGrace = 50 * time.Millisecond
	// askInterval spaces out questions to a member that could not be reached.
	askInterval = 100 * time.Millisecond
	// askAllInterval spaces out questions to a member that is only silent. One
	// lost message must not become a quorum miss, which may accept a loss.
	askAllInterval = 500 * time.Millisecond
	// maxTakeoverAttempts bounds the returns to T1.
	maxTakeoverAttempts = 8
)

// Claim describes one try at owning an object, by a node that has its lease.
type Claim struct {
	Object   string
	Self     NodeID
	Settings Settings
	// Fleet is what the new set is picked from, and Members are those that a move wants in it (S6).
	Fleet   Fleet
	Members []NodeID
	// Unable lists nodes that cannot take the object in this one's stead.
	Unable []NodeID
	// AcceptLoss goes on after a quorum miss (T8).
	AcceptLoss bool
	// AcceptDamage goes on even if a damaged pack may hold later writes (P3).
	AcceptDamage bool
	// Nonce is random, and makes this claimant's manifest writes unique.
	Nonce uint64
}

type takeoverPhase uint8

const (
	reading takeoverPhase = iota
	fencingBucket
	voting
	notifying
	readingPacks
	staging
	activating
	finished
)

// Takeover carries a claimant from T1 to T6. It ends with one of the effects
// Activated, StandAside, Missed, PacksDamaged and GaveUp.
type Takeover struct {
	outbox
	claim    Claim
	phase    takeoverPhase
	attempts int
	// lostRace is set once a swap has failed, so that T2 applies.
	lostRace bool
	// proposed is the last activation that was swapped, and may yet be read back.
	proposed *Activated

	attempt
}

// attempt is the state of one pass from T1.
type attempt struct {
	manifest  Manifest
	baseBytes uint64
	epoch     Epoch
	// fenced is set once the manifest's fence is at epoch.
	fenced bool
	// missed is the vote that too few answered, if the takeover goes on after it.
	missed *Verdict
	// kept is what the bucket holds: the manifest's lineage, and after a missed vote its packs too.
	kept Lineage

	answers     []Answer
	unreachable []NodeID
	voteEnds    Time
	nextAsk     Time
	nextAskAll  Time

	evidence Evidence
	target   Position
	sources  []NodeID
}

// NewTakeover starts a takeover, and returns its first effects.
func NewTakeover(claim Claim) (*Takeover, []Effect) {
	t := &Takeover{claim: claim}
	t.restart()
	return t, t.take()
}

// Step takes one event. One that does not fit the phase is late, and is dropped.
func (t *Takeover) Step(now Time, event Event) []Effect {
	switch e := event.(type) {
	case ManifestRead:
		if t.phase == reading {
			t.mint(now, e)
		}
	case Swapped:
		t.swapped(now)
	case SwapConflicted, BucketFailed:
		t.bucketRefused()
	case Answered:
		if t.phase == voting && e.Answer.Epoch == t.epoch {
			t.answered(now, e.Answer)
		}
	case Unreachable:
		if t.phase == voting && !slices.Contains(t.unreachable, e.Node) {
			t.unreachable = append(t.unreachable, e.Node)
			t.count(now)
		}
	case Tick:
		if t.phase == voting {
			t.askAgain(now)
			t.count(now)
		}
	case Notified:
		if t.phase == notifying {
			t.phase = readingPacks
			t.emit(ReadPacks{t.manifest})
		}
	case PacksRead:
		if t.phase == readingPacks {
			t.acceptLoss(e)
		}
	case Staged:
		if t.phase == staging {
			t.activate(e.Lineage)
		}
	case StageFailed:
		if t.phase == staging {
			t.sources = t.sources[1:]
			t.stage()
		}
	}
	return t.take()
}

// Deadline is when the takeover next needs a Tick.
func (t *Takeover) Deadline() (at Time, wanted bool) {
	return min(t.voteEnds, t.nextAsk), t.phase == voting
}

func (t *Takeover) restart() {
	if t.attempts++; t.attempts > maxTakeoverAttempts {
		t.finish(GaveUp{"the manifest kept changing, or no copy could be read"})
		return
	}
	t.phase, t.attempt = reading, attempt{}
	t.emit(ReadManifest{})
}

func (t *Takeover) finish(last Effect) {
	t.phase = finished
	t.emit(last)
}

// mint picks the epoch after the manifest's fence (T1). After a lost race it first raises that fence (T2).
func (t *Takeover) mint(now Time, read ManifestRead) {
	m := read.Manifest
	if p := t.proposed; p != nil && m.Writer == p.Manifest.Writer && m.Nonce == p.Manifest.Nonce {
		t.finish(*p)
		return
	}
	// The staged copy is about to be replaced, so a late landing is no longer ours to use.
	t.proposed = nil
	t.manifest, t.kept, t.baseBytes, t.epoch = m, m.Lineage, read.BaseBytes, m.Fence+1
	switch {
	case m.Lineage.Empty():
		t.propose(NewLineage(Start{At: Position{t.epoch, 1, 0}}))
	case t.lostRace && !m.Sealed:
		t.fenceBucket()
	default:
		t.ask(now)
	}
}

func (t *Takeover) fenceBucket() {
	m := t.manifest
	t.phase, m.Fence = fencingBucket, t.epoch
	t.emit(Swap{Manifest: t.stamped(m)})
}

func (t *Takeover) swapped(now Time) {
	switch t.phase {
	case fencingBucket:
		if t.fenced = true; t.missed == nil {
			t.ask(now)
		} else {
			t.salvage()
		}
	case activating:
		t.finish(*t.proposed)
	default:
	}
}

func (t *Takeover) bucketRefused() {
	switch t.phase {
	case reading:
		t.finish(GaveUp{"the manifest could not be read"})
	case notifying, readingPacks:
		t.finish(GaveUp{"the old owner's packs could not be read"})
	case fencingBucket, activating:
		t.lostRace = true
		t.restart()
	default:
	}
}

func (t *Takeover) stamped(m Manifest) Manifest {
	t.claim.Nonce++
	m.Writer, m.Nonce = t.claim.Self, t.claim.Nonce
	return m
}

// stage tries the nearest source that is left (T6).
func (t *Takeover) stage() {
	if len(t.sources) == 0 {
		t.restart()
		return
	}
	t.phase = staging
	t.emit(Stage{From: t.sources[0], UpTo: t.target})
}

// activate proposes the manifest of the new epoch, holding all of the staged copy (T6).
func (t *Takeover) activate(staged Lineage) {
	bucket, keep, ok := t.manifest.Lineage.Graft(staged)
	if !ok || keep != t.manifest.Lineage.Length || staged.Head() != t.target {
		// The copy was folded past this manifest, so there is a newer one.
		t.lostRace = true
		t.restart()
		return
	}
	t.evidence.Source = t.sources[0]
	t.propose(bucket.Begin(t.target.Next(t.epoch)))
}

func (t *Takeover) propose(bucket Lineage) {
	c := t.claim
	t.proposed = &Activated{Start: bucket.Newest(), Manifest: t.stamped(Manifest{
		Fence:        t.epoch,
		Epoch:        t.epoch,
		Set:          Set{Members: t.preferred()}.Repaired(c.Object, c.Self, c.Fleet, c.Settings.Replicas),
		Lineage:      bucket,
		LossAccepted: t.evidence.Verdict.Outcome == QuorumMiss,
	})}
	if c.Settings.Packed {
		t.proposed.Manifest.Packer = c.Self
	}
	if !t.manifest.Settled() {
		evidence := t.evidence
		t.proposed.Evidence = &evidence
	}
	t.phase = activating
	t.emit(Swap{t.proposed.Manifest, t.proposed.Evidence})
}

// preferred lists those that the new set keeps if it can (S1). The replicas of an
// object that was not sealed have its bytes, and its owner has just failed it.
func (t *Takeover) preferred() []NodeID {
	if old := t.manifest.Set.Members; t.claim.Members == nil && !t.manifest.Settled() && len(old) > 0 {
		return old[1:]
	}
	return t.claim.Members
}
