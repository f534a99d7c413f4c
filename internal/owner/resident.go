package owner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/store"
	"github.com/coveydb/covey/internal/wal"
)

// Resident is an object that this node owns, for one residency. It drives a
// protocol.Residency, and is the engine's host.
type Resident struct {
	role   *Role
	name   string
	epoch  protocol.Epoch
	copy   *store.Copy
	writer *archive.Writer
	db     *engine.DB

	// ctx ends with the residency, and done closes once its work has stopped.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	done  chan struct{}

	lastCall atomic.Int64

	// appending orders commits, rotations and the seal. It is taken before mu.
	appending sync.Mutex

	mu      sync.Mutex
	machine *protocol.Residency
	// first has the machine's first effects, until they are carried out.
	first   []protocol.Effect
	ended   bool
	tickets tickets
	timer   *time.Timer
	timerAt protocol.Time
	// digest is that of the last base folded, for members to check theirs against.
	digest wal.Hash
	// progress is closed and dropped when a release or a shipment may unblock a waiter.
	progress chan struct{}
	// bucketErr is why the last request to the bucket failed, if it did.
	bucketErr error
}

func (o *Role) reside(name string, copy *store.Copy, writer *archive.Writer, activated protocol.Activated) *Resident {
	r := &Resident{role: o, name: name, epoch: activated.Manifest.Epoch, copy: copy, writer: writer, done: make(chan struct{})}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.db = o.Engine.Open(name, host{r})
	r.tickets.gate = o.AckGate
	r.lastCall.Store(int64(o.Now()))

	r.machine, r.first = protocol.NewResidency(o.Now(), protocol.Tenure{
		Object: name, Self: o.self, Settings: o.Settings, Activated: activated,
		Lineage: copy.Member().Lineage, BaseBytes: copy.Size(), Segments: len(writer.Current().Image.Segments),
	})
	return r
}

// Start sends the first flight, if no call has yet.
func (r *Resident) Start() {
	// The snapshot may have changed since the set was picked.
	r.Step(protocol.MembershipChanged{Live: r.role.Cluster.Live()})
}

func (r *Resident) log() *slog.Logger { return r.role.Log.With("object", r.name, "epoch", r.epoch) }

// Step gives the residency an event.
func (r *Resident) Step(event protocol.Event) {
	r.mu.Lock()
	r.stepAndUnlock(event)
}

func (r *Resident) stepAndUnlock(event protocol.Event) {
	if r.ended {
		r.mu.Unlock()
		return
	}
	r.applyAndUnlock(r.machine.Step(r.role.Now(), event))
}

// applyAndUnlock carries out effects, none of which blocks.
func (r *Resident) applyAndUnlock(effects []protocol.Effect) {
	if r.first != nil {
		effects, r.first = append(r.first, effects...), nil
	}
	var unsynced protocol.Position
	for i := 0; i < len(effects) && !r.ended; i++ {
		if e, ok := effects[i].(protocol.Sync); ok {
			unsynced = e.Position
		} else if event := r.apply(effects[i]); event != nil {
			effects = append(effects, r.machine.Step(r.role.Now(), event)...)
		}
	}
	r.armTimer()
	r.mu.Unlock()
	// Outside the lock, because the store calls back at once if it has synced already.
	if !unsynced.IsZero() {
		r.role.Store.AfterSync(func() { r.Step(protocol.Synced{Position: unsynced}) })
	}
}

// apply carries out one effect, and returns the event that it causes at once, if any.
func (r *Resident) apply(effect protocol.Effect) protocol.Event {
	switch e := effect.(type) {
	case protocol.SendAppend:
		data, err := r.copy.ReadWAL(e.Append.Offset, e.Append.Offset+e.Append.Size)
		// A fold may have dropped the bytes, or a newer epoch replaced them.
		if !r.copyIsOurs() || err != nil {
			return nil
		}
		return r.send(e.To, &pb.Message{Body: pb.NewAppend(e.Append, data)})
	case protocol.SendLay:
		return r.send(e.To, &pb.Message{Body: pb.NewLay(e.Lay)})
	case protocol.SendFold:
		digest := r.digest
		return r.send(e.To, &pb.Message{Body: &pb.Message_Fold{Fold: &pb.Fold{At: pb.NewPosition(e.At), Digest: digest[:]}}})
	case protocol.SendConfirm:
		return r.send(e.To, &pb.Message{Body: &pb.Message_Confirm{Confirm: &pb.Confirm{Epoch: uint64(e.Epoch), Round: uint64(e.Round)}}})
	case protocol.Released:
		r.released(e.Watermark)
		r.announceProgress()
	case protocol.Confirmed:
		r.tickets.confirm(e.Round)
	case protocol.Shipped:
		r.announceProgress()
	case protocol.Swap:
		r.tasks.Go(func() { r.ship(e.Manifest) })
	case protocol.ReadManifest:
		r.tasks.Go(r.rereadManifest)
	case protocol.CheckBucketFence:
		r.tasks.Go(func() { r.checkBucketFence(e.Round) })
	case protocol.Rotate:
		r.tasks.Go(r.rotate)
	case protocol.BuildBase:
		r.tasks.Go(func() { r.buildBase(e.At) })
	case protocol.Incident:
		r.role.Metrics.Incidents.Inc()
		r.log().Error("durability incident: a member holds a released write that this epoch lacks",
			"member", r.role.Cluster.NodeName(e.From), "refusal", e.Reply.Kind.String(), "position", e.Reply.Position.String())
	case protocol.Ended:
		if e.Sealed {
			r.end("")
		} else {
			r.end("another node has fenced it")
		}
	}
	return nil
}

func (r *Resident) send(to protocol.NodeID, m *pb.Message) protocol.Event {
	if m.Object = r.name; !r.role.Network.Send(to, m) {
		return protocol.Unreachable{Node: to}
	}
	return nil
}

// copyIsOurs ends the residency if the node's own copy has been fenced or
// found damaged. Whatever was read from the copy before a true result is this epoch's.
func (r *Resident) copyIsOurs() bool {
	switch m := r.copy.Member(); {
	case !m.Confirms(r.epoch):
		r.end("another node has fenced it")
	case m.Damaged:
		r.end("its copy on this node is damaged")
	case m.Lineage.Empty():
		r.end("its copy has left this node")
	}
	return !r.ended
}

func (r *Resident) armTimer() {
	now := r.role.Now()
	at, wanted := r.machine.Deadline(now)
	if expiry, waiting := r.tickets.nextExpiry(); waiting && (!wanted || expiry < at) {
		at, wanted = expiry, true
	}
	// An early tick is harmless, so a busy object seldom touches its timer.
	if !wanted || r.ended || r.timerAt != 0 && r.timerAt <= at {
		return
	}
	r.timerAt = max(at, 1)
	if r.timer == nil {
		r.timer = time.AfterFunc(at-now, r.tick)
	} else {
		r.timer.Reset(at - now)
	}
}

func (r *Resident) tick() {
	r.mu.Lock()
	r.timerAt = 0
	r.expireTickets()
	r.stepAndUnlock(protocol.Tick{})
}

// end ends the residency; reason is empty if it was sealed. The caller holds mu.
func (r *Resident) end(reason string) {
	if r.ended {
		return
	}
	r.ended = true
	if reason != "" {
		r.log().Warn("the residency ended without a seal", "reason", reason)
	}
	r.stop()
	r.tickets.abandon(r.name, reason)
	r.announceProgress()
	if r.timer != nil {
		r.timer.Stop()
	}
	go func() {
		r.db.Close()
		r.tasks.Wait()
		r.copy.Release()
		close(r.done)
	}()
}

// awaitProgress unlocks mu, waits for a release, a shipment or the end, and locks mu again.
func (r *Resident) awaitProgress(ctx context.Context) error {
	if r.progress == nil {
		r.progress = make(chan struct{})
	}
	progress := r.progress
	r.mu.Unlock()
	defer r.mu.Lock()
	select {
	case <-progress:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Resident) announceProgress() {
	if r.progress != nil {
		close(r.progress)
		r.progress = nil
	}
}
