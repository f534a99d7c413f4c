package sim

import (
	"strings"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// Path is something that a run may reach. Seeds that pass say nothing about a
// path that none of them reached.
type Path int

// pathNames lists every Path.
var pathNames []string

func newPath(name string) Path {
	pathNames = append(pathNames, name)
	return Path(len(pathNames) - 1)
}

var (
	writeAcknowledged       = newPath("a write is acknowledged")
	replicaRead             = newPath("a replica answers a read")
	forwarded               = newPath("a call is forwarded")
	declined                = newPath("a node declines an object")
	readPastFold            = newPath("a fold passes a read's watermark")
	releasedByBucket        = newPath("the bucket releases a write")
	writerRefused           = newPath("a writer is held back, and then refused")
	flightReadFromDisk      = newPath("a flight is read from the disk")
	promotedByVote          = newPath("a vote promotes a claimant")
	promotedWithMemberAhead = newPath("a claimant is promoted with a member ahead")
	leaderBehind            = newPath("a claimant is below the bucket")
	voteRefused             = newPath("a vote refuses a claimant")
	caughtUp                = newPath("a refused claimant catches up")
	incident                = newPath("a quorum miss, or another incident")
	lossAccepted            = newPath("a loss is accepted")
	bucketFenced            = newPath("a claimant fences the bucket")
	fetchedFromPeer         = newPath("a copy is fetched from a peer")
	stagedFromBucket        = newPath("a claimant stages from the bucket")
	leaseTakenEarly         = newPath("a lease is taken from its holder")
	orphanPassedOn          = newPath("an orphan is passed to another node")
	bucketProbed            = newPath("a node asks another about the bucket")
	swapConflicted          = newPath("a CAS loses a race")
	swapAnswerLost          = newPath("a CAS lands and its answer is lost")
	swapLandedLate          = newPath("a CAS lands after it was given up")
	setChanged              = newPath("a set changes")
	appendFenced            = newPath("an append is refused as fenced")
	appendGap               = newPath("an append leaves a gap")
	copyGrafted             = newPath("a staged copy reuses the old one")
	installFenced           = newPath("the fence rises while a copy is staged")
	installOutdated         = newPath("a staged copy is outdated")
	tailCut                 = newPath("a new epoch cuts an unreleased tail")
	rotated                 = newPath("a rotation")
	baseShipped             = newPath("a new base reaches the bucket")
	foldFailed              = newPath("a fold fails")
	sealed                  = newPath("an object is sealed")
	replaced                = newPath("an object's content is replaced")
	copyEvicted             = newPath("a copy is evicted")
	abstained               = newPath("a damaged copy abstains")
	damageMended            = newPath("a damaged copy is replaced")
	unsyncedLost            = newPath("a crash loses unsynced writes")
	diskWiped               = newPath("a disk is wiped")
	packWritten             = newPath("a pack lands")
	packFailed              = newPath("a pack's write fails")
	packDeleted             = newPath("a pack is deleted")
	packCollected           = newPath("collection deletes a pack")
	salvagedFromPacks       = newPath("an accepted loss keeps what packs hold")
	exportedFromPacks       = newPath("an export reads packs")
	liveOwnerLost           = newPath("the loss of an owner that is only cut off is accepted")
	chunkFetched            = newPath("a lazy base is fetched")
	chunkUnfetched          = newPath("a lazy base cannot be fetched")
	lazyCopyVoted           = newPath("a copy that misses its base votes")
	rebased                 = newPath("a copy takes the manifest's base")
	sealedRead              = newPath("a sealed object is read without an owner")
	amendmentLanded         = newPath("an amendment lands")
	amendmentAcknowledged   = newPath("an amendment is acknowledged")
	amendmentUnseen         = newPath("an amendment lands, and its writer does not know")
	amendmentConflicted     = newPath("an amendment loses a race")
	amendmentHadNoRoom      = newPath("a sealed manifest has no room for an amendment")
	claimantLostToAmendment = newPath("a claimant loses a race to an amendment")
	continuedPastAmendment  = newPath("an owner continues from a copy older than an amendment")
	moved                   = newPath("an object moves to another owner")
	rearranged              = newPath("a set changes on an order")
	guestInherited          = newPath("an object moves to a node outside its set")
	passedOn                = newPath("a crowded node passes an object on")
	zoneLost                = newPath("a zone is lost, disks and all")
	diskTurnedGray          = newPath("a disk hangs or crawls")
	linkTurnedGray          = newPath("a link hangs or crawls")
	bucketTurnedGray        = newPath("the bucket hangs or crawls")
)

func (p Path) String() string { return pathNames[p] }

// Paths counts how often each Path was reached.
type Paths [80]int

func (w *world) reach(p Path) { w.paths[p]++ }

func (w *world) reachIf(reached bool, p Path) {
	if reached {
		w.reach(p)
	}
}

func (p *process) reach(path Path)                 { p.w.reachIf(!p.dead, path) }
func (p *process) reachIf(reached bool, path Path) { p.w.reachIf(reached && !p.dead, path) }

// observeMessage notes what a message shows of its sender.
func (p *process) observeMessage(to protocol.NodeID, m *pb.Message) {
	if p.w.trace != nil {
		// Protobuf varies its spaces on purpose.
		p.logf("-> %s  %s", to, strings.Join(strings.Fields(m.String()), " "))
	}
	reply := m.GetReply().Value()
	p.checkReply(m.GetObject(), reply)
	p.reachIf(reply.Kind == protocol.Fenced, appendFenced)
	p.reachIf(reply.Kind == protocol.Gap, appendGap)
	p.reachIf(m.GetForwarded().GetElsewhere().GetCannotTake(), declined)
	p.reachIf(m.GetControl().GetKind() == pb.Control_KIND_ADOPT, orphanPassedOn)
	p.reachIf(m.GetControl().GetKind() == pb.Control_KIND_PROBE, bucketProbed)
}

// observeSwap notes what a swap shows of its writer, and ambushes the delicate ones.
func (p *process) observeSwap(db *database, was, m protocol.Manifest, transition *archive.Transition) {
	p.reachIf(m.Fence > m.Epoch, bucketFenced)
	if transition != nil && transition.Verdict.Outcome == protocol.Promoted {
		p.reach(promotedByVote)
		p.reachIf(transition.Verdict.Votes < transition.Verdict.Answers, promotedWithMemberAhead)
		p.reachIf(transition.Verdict.LeaderBehind, leaderBehind)
		p.reachIf(transition.Refusal != nil, caughtUp)
	}
	if m.Fence != was.Fence || m.Sealed || !m.Set.Equal(was.Set) {
		p.w.ambush(p, db)
	}
}
