package protocol

import "time"

// Time is the time since some fixed moment on one node. It decides when to try
// again or give up, and never what is safe.
type Time = time.Duration

// Settings are the operator's choices that decisions depend on.
type Settings struct {
	Replicas       int
	ShipInterval   time.Duration
	RotateBytes    uint64
	RotateFraction float64
	MaxSegments    int
	CatchupBytes   uint64
	// BacklogBytes is how much WAL may be missing from the bucket before writers wait.
	BacklogBytes uint64
	// UnreleasedBytes is how much WAL may be unreleased before writers wait.
	UnreleasedBytes uint64
	// FlightBytes bounds an append. A member that lacks more is sent a Lay.
	FlightBytes uint64
	// TrailTime is the least time between two flights to a member that the quorum can do without (F9).
	TrailTime time.Duration
	// Packed is set once the cluster's format level allows packs and lazy bases.
	Packed bool
	// PackedBytes is how much WAL may be missing from the manifest while packs stand in for it (P4).
	PackedBytes uint64
	// SealedBytes is how much WAL may follow the base of an object that is sealed at leisure (Q2).
	SealedBytes uint64
}

// Event is something that happened to a Residency or a Takeover.
type Event interface{ event() }

// Effect is something that a Residency or a Takeover asks its node to do.
type Effect interface{ effect() }

// Tick tells a machine that its Deadline has come. An early or late one is harmless.
type Tick struct{}

// ReadManifest asks for the manifest. What is read becomes the revision that
// the next swap is made against. The answer is ManifestRead or BucketFailed.
type ReadManifest struct{}

// ManifestRead answers ReadManifest.
type ManifestRead struct {
	Manifest Manifest
	// BaseBytes is the size of the bucket's base.
	BaseBytes uint64
}

// Swap asks the node to put into the bucket whatever Manifest names and the
// bucket lacks, and then to write Manifest by CAS against the revision that it
// last read or wrote for this machine (F5, T6). The answer is Swapped,
// SwapConflicted or BucketFailed.
type Swap struct {
	Manifest Manifest
	// Evidence is set when the swap completes a takeover that had a vote (T9).
	Evidence *Evidence
}

// Swapped says that the swap has landed.
type Swapped struct {
	// Merged is set if the WAL that it added joined an inline segment, and so made no new one (Q1).
	Merged bool
}

// SwapConflicted says that the swap has not landed and never will.
type SwapConflicted struct{}

// BucketFailed says that a read failed, or that a swap may or may not land (B3).
type BucketFailed struct{}

// Unreachable says that a message to Node could not be sent.
type Unreachable struct{ Node NodeID }

func (Tick) event()           {}
func (ManifestRead) event()   {}
func (Swapped) event()        {}
func (SwapConflicted) event() {}
func (BucketFailed) event()   {}
func (Unreachable) event()    {}

func (ReadManifest) effect() {}
func (Swap) effect()         {}

// outbox collects the effects of one step.
type outbox struct{ effects []Effect }

func (o *outbox) emit(e Effect) { o.effects = append(o.effects, e) }

func (o *outbox) take() []Effect {
	effects := o.effects
	o.effects = nil
	return effects
}

// deadline finds the earliest of several times.
type deadline struct {
	at  Time
	set bool
}

func (d *deadline) include(at Time, wanted bool) {
	if wanted && (!d.set || at < d.at) {
		d.at, d.set = at, true
	}
}

// backoff spaces out the retries of something that keeps failing.
type backoff struct {
	until Time
	delay time.Duration
}

const (
	firstRetryDelay = 50 * time.Millisecond
	maxRetryDelay   = 2 * time.Second
)

func (b *backoff) fail(now Time) {
	b.delay = min(max(2*b.delay, firstRetryDelay), maxRetryDelay)
	b.until = now + b.delay
}

func (b *backoff) waiting(now Time) bool { return now < b.until }
