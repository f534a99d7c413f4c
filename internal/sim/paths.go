package sim

// Path is something that a run may reach. Seeds that pass say nothing about a
// path that none of them reached.
type Path int

const (
	writeAcknowledged Path = iota
	ownerRead
	replicaRead
	replicaLagged
	readPastFold
	confirmedByBucket
	releasedByBucket
	writerHeldBack
	promotedByVote
	promotedWithMemberAhead
	leaderBehind
	caughtUp
	stoodAside
	heldOff
	cannotTake
	quorumMiss
	lossAccepted
	gaveUp
	bucketFenced
	stagedFromPeer
	stagedFromBucket
	stageFailed
	earlyTakeover
	rivalClaimants
	orphanAdopted
	swapAnswerLost
	swapLandedLate
	activationReadBack
	setChanged
	setChangeRacedTakeover
	appendFenced
	appendGap
	copyLaid
	copyGrafted
	installFenced
	installOutdated
	tailCut
	rotated
	baseShipped
	baseFailed
	sealed
	replaced
	copyEvicted
	abstained
	damageMended
	unsyncedLost
	diskWiped
	pathCount
)

var pathNames = [pathCount]string{
	writeAcknowledged:       "a write is acknowledged",
	ownerRead:               "the owner answers a read",
	replicaRead:             "a replica answers a read",
	replicaLagged:           "a lagging replica forwards a read",
	readPastFold:            "a replica has folded past a read's watermark",
	confirmedByBucket:       "the manifest's fence confirms a read",
	releasedByBucket:        "the bucket releases a write",
	writerHeldBack:          "a writer is held back",
	promotedByVote:          "a vote promotes a candidate",
	promotedWithMemberAhead: "a candidate is promoted with a member ahead",
	leaderBehind:            "a candidate is below the bucket",
	caughtUp:                "a refused candidate catches up",
	stoodAside:              "a candidate stands aside",
	heldOff:                 "a hold-off redirects a call",
	cannotTake:              "the named replica cannot take the object",
	quorumMiss:              "a quorum miss",
	lossAccepted:            "a loss is accepted",
	gaveUp:                  "a takeover gives up",
	bucketFenced:            "a claimant fences the bucket",
	stagedFromPeer:          "a claimant stages from a replica",
	stagedFromBucket:        "a claimant stages from the bucket",
	stageFailed:             "a claimant's source fails",
	earlyTakeover:           "an early takeover",
	rivalClaimants:          "two claimants at once",
	orphanAdopted:           "an orphan is adopted",
	swapAnswerLost:          "a CAS lands and its answer is lost",
	swapLandedLate:          "a CAS lands after it was given up",
	activationReadBack:      "a claimant reads its own CAS back",
	setChanged:              "a set changes",
	setChangeRacedTakeover:  "a set change races a takeover",
	appendFenced:            "an append is refused as fenced",
	appendGap:               "an append leaves a gap",
	copyLaid:                "a copy is laid on a member",
	copyGrafted:             "a staged copy reuses the old one",
	installFenced:           "the fence rises while a copy is staged",
	installOutdated:         "a staged copy is outdated",
	tailCut:                 "a new epoch cuts an unreleased tail",
	rotated:                 "a rotation",
	baseShipped:             "a new base reaches the bucket",
	baseFailed:              "a base fails to build or upload",
	sealed:                  "an object is sealed",
	replaced:                "an object's content is replaced",
	copyEvicted:             "a copy is evicted",
	abstained:               "a damaged copy abstains",
	damageMended:            "a damaged copy is replaced",
	unsyncedLost:            "a crash loses unsynced writes",
	diskWiped:               "a disk is wiped",
}

func (p Path) String() string { return pathNames[p] }

// Paths counts how often each Path was reached.
type Paths [pathCount]int

func (w *world) reach(p Path) { w.paths[p]++ }

func (w *world) reachIf(reached bool, p Path) {
	if reached {
		w.reach(p)
	}
}
