package owner

import (
	"cmp"
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/protocol"
)

// transactionGrace is how long a seal waits for open transactions.
const transactionGrace = 5 * time.Second

// Call runs a request. It returns engine.NotOwner{} if the residency is ending.
func (r *Resident) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	r.lastCall.Store(int64(r.role.Now()))
	return r.db.Call(ctx, request, emit)
}

// Vouch answers a member that had no fence above epoch when its read arrived
// (R2). answer gets the watermark, or zero if this owner will not vouch.
func (r *Resident) Vouch(member protocol.NodeID, epoch protocol.Epoch, answer func(watermark protocol.Position)) {
	r.mu.Lock()
	if epoch != r.epoch || !r.machine.Manifest().Set.Has(member) {
		r.mu.Unlock()
		answer(protocol.Position{})
		return
	}
	r.lastCall.Store(int64(r.role.Now()))
	watermark := r.machine.Watermark()
	t := r.confirmAndUnlock(member)
	if t == granted {
		answer(watermark)
		return
	}
	go func() {
		if t.Wait(r.ctx) != nil {
			watermark = protocol.Position{}
		}
		answer(watermark)
	}()
}

// Flush returns once the bucket holds every write that was acknowledged before the call.
func (r *Resident) Flush(ctx context.Context) error {
	// An owner that has been replaced has nothing to ship, and would succeed.
	if err := (host{r}).Observe().Wait(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	head := r.machine.Head()
	r.stepAndUnlock(protocol.Flush{})

	ctx, cancel := context.WithTimeout(ctx, r.role.AckGate)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.machine.Manifest().Position().Before(head) {
		if r.ended {
			return engine.NotOwner{}
		}
		if err := r.awaitProgress(ctx); err != nil {
			return call.Fail(call.CodeUnavailable, "the newest writes to %s have not reached the bucket: %v", r.name, cmp.Or(r.bucketErr, err))
		}
	}
	return nil
}

// Seal ends the residency by T10, and reports whether the manifest was sealed.
// If that has not happened when ctx ends, the residency ends all the same, and
// the next owner needs a vote.
func (r *Resident) Seal(ctx context.Context) (sealed bool) {
	// The gate bounds the whole seal, and the bucket needs its share of that.
	grace, cancel := context.WithTimeout(ctx, min(transactionGrace, r.role.AckGate/2))
	r.db.Drain(grace)
	cancel()
	r.appending.Lock()
	r.Step(protocol.Seal{})
	r.appending.Unlock()

	select {
	case <-r.done:
	case <-ctx.Done():
		r.Abandon("the bucket did not take the seal in time")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.machine.Manifest().Sealed
}

// Abandon ends the residency without a seal, and waits for its work to stop.
func (r *Resident) Abandon(reason string) {
	r.mu.Lock()
	r.end(reason)
	r.mu.Unlock()
	<-r.done
}

// Fenced tells the resident that its node has promised itself to a claimant.
func (r *Resident) Fenced() { r.stillOurs() }

// Done is closed once the residency is over and its work has stopped.
func (r *Resident) Done() <-chan struct{} { return r.done }

// Holds reports whether a stream's session lives in this residency.
func (r *Resident) Holds(stream *call.Stream) bool { return r.db.Holds(stream) }

// Idle is how long the object has had no call and no open session.
func (r *Resident) Idle() time.Duration {
	if r.db.Busy() {
		return 0
	}
	return r.role.Now() - time.Duration(r.lastCall.Load())
}

// Status is a residency's progress.
type Status struct {
	Head      protocol.Position `json:"head"`
	Watermark protocol.Position `json:"watermark"`
	Bucket    protocol.Position `json:"bucket"`
	Members   []MemberStatus    `json:"members"`
}

// MemberStatus is what one member has acknowledged.
type MemberStatus struct {
	ID       protocol.NodeID   `json:"id"`
	Position protocol.Position `json:"position"`
}

// Status reports the residency's progress.
func (r *Resident) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.machine.Manifest()
	s := Status{Head: r.machine.Head(), Watermark: r.machine.Watermark(), Bucket: m.Position()}
	for _, id := range m.Set.Members {
		s.Members = append(s.Members, MemberStatus{id, r.machine.Acknowledged(id)})
	}
	return s
}
