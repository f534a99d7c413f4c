package object

import (
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// takeover drives one protocol.Takeover. Reading, staging, swapping and
// installing are tasks that follow each other; only the questions of T3 run side by side.
type takeover struct {
	o       *Object
	create  bool
	watch   *watch
	machine *protocol.Takeover
	timer   clock.Timer
	votes   votes

	// These three belong to the task that is running, until tasks is zero again.
	writer Writer
	staged wal.Snapshot
	slot   clock.Slots

	tasks int

	// last is the machine's last effect, and err the last cause of a failure.
	last protocol.Effect
	err  error
	// done closes when the machine, and the install that may follow it, have finished.
	done chan struct{}
	// over is set once nobody is waiting for more.
	over bool
}

// takeOver waits while the node, which has the lease, becomes the owner. unable
// lists the nodes not to stand aside for. It returns even if the disk hangs.
func (c *claim) takeOver(unable []protocol.NodeID) (found Location, err error) {
	o := c.o
	t := &takeover{o: o, create: c.wants.Create, watch: o.watchBucket(o.ctx), writer: o.Archive.Writer(o.name), done: make(chan struct{})}
	defer t.watch.stop()
	if err = o.awaitCopy(t.watch.ctx); err == nil {
		o.handle(func() { t.begin(c.wants, unable) })
		err = o.Clock.Wait(t.watch.ctx, t.done)
	}
	o.handle(func() {
		t.over = true
		t.tidy()
		found, err = t.conclude(c, t.watch.explain(err))
	})
	return found, err
}

func (t *takeover) begin(wants Wants, unable []protocol.NodeID) {
	o := t.o
	var effects []protocol.Effect
	t.machine, effects = protocol.NewTakeover(protocol.Claim{
		Object: o.name, Self: o.Self, Settings: o.protocolSettings(), Live: o.Members.Live(),
		Unable: unable, AcceptLoss: wants.AcceptLoss, Nonce: o.Random(),
	})
	t.apply(effects)
}

func (t *takeover) step(event protocol.Event) {
	if !t.over {
		t.apply(t.machine.Step(t.o.Clock.Now(), event))
	}
}

func (t *takeover) apply(effects []protocol.Effect) {
	o := t.o
	for _, effect := range effects {
		switch e := effect.(type) {
		case protocol.ReadManifest:
			t.await(t.read)
		case protocol.Ask:
			t.ask(e)
		case protocol.Stage:
			t.await(func() (protocol.Event, error) { return t.stage(e) })
		case protocol.Swap:
			record := t.votes.transition(o, e)
			t.await(func() (protocol.Event, error) {
				defer t.watch.request()()
				return swapOutcome(t.writer.Swap(t.watch.ctx, e.Manifest, t.staged, record))
			})
		case protocol.Activated:
			t.last = e
			t.await(func() (protocol.Event, error) { return nil, t.install(e) })
		default:
			t.last = e
			t.finish()
		}
	}
	if at, wanted := t.machine.Deadline(); wanted && t.timer != nil {
		t.timer.Reset(at - o.Clock.Now())
	} else if wanted {
		t.timer = o.Clock.AfterFunc(at-o.Clock.Now(), func() { o.handle(func() { t.step(protocol.Tick{}) }) })
	}
}

// await runs one step in a task, and gives its event to the machine. A step with no event is the last.
func (t *takeover) await(work func() (protocol.Event, error)) {
	t.tasks++
	t.o.task(func() {
		var event protocol.Event
		err := errors.New("the takeover panicked")
		defer t.o.handle(func() {
			if t.tasks--; !t.over {
				if t.err = err; event == nil {
					t.finish()
				}
				t.step(event)
			}
			t.tidy()
		})
		if event, err = work(); bucketFailed(event) {
			err = fmt.Errorf("the bucket failed: %w", disk.Cause(err))
		}
	})
}

func (t *takeover) finish() {
	t.over = true
	close(t.done)
}

// tidy gives back what the takeover holds, once it is over and no task is using it.
func (t *takeover) tidy() {
	if t.over && t.timer != nil {
		t.timer.Stop()
	}
	if t.over && t.tasks == 0 {
		t.setStaged(nil)
		if t.slot != nil {
			t.slot.Free()
			t.slot = nil
		}
	}
}

func (t *takeover) setStaged(staged wal.Snapshot) {
	if t.staged != nil {
		t.staged.Release()
	}
	t.staged = staged
}

// read waits for the manifest, which tells a failover from a wake, and then for a slot of that kind.
func (t *takeover) read() (protocol.Event, error) {
	o := t.o
	m, err := t.readManifest()
	switch {
	case err != nil:
		return protocol.BucketFailed{}, err
	case !t.create && !m.Exists():
		return nil, call.Fail(call.CodeNotFound, "there is no object named %q", o.name)
	case t.slot == nil:
		slots := o.failovers
		if m.Settled() {
			slots = o.wakes
		}
		if err := o.Clock.Wait(t.watch.ctx, slots); err != nil {
			return nil, err
		}
		t.slot = slots
	}
	return protocol.ManifestRead{Manifest: m.Manifest, BaseBytes: m.Image.BaseBytes()}, nil
}

// readManifest waits.
func (t *takeover) readManifest() (*archive.Manifest, error) {
	if err := t.o.Clock.Wait(t.watch.ctx, t.o.manifestReads); err != nil {
		return nil, err
	}
	defer t.o.manifestReads.Free()
	defer t.watch.request()()
	return t.writer.Read(t.watch.ctx)
}

// ask fences a member, which may be this node, and learns what its copy holds (T3).
func (t *takeover) ask(e protocol.Ask) {
	o := t.o
	heard := func(answer protocol.Answer, signature []byte) {
		o.handle(func() {
			t.votes.hear(answer, signature)
			t.step(protocol.Answered{Answer: answer})
		})
	}
	if e.To == o.Self {
		o.promise(e.Epoch, heard)
		return
	}
	o.task(func() {
		question := &pb.Message{Object: o.name, Body: &pb.Message_Ask{Ask: &pb.Ask{Epoch: uint64(e.Epoch)}}}
		m, _ := o.Peers.Request(t.watch.ctx, e.To, peer.ProtocolLane, question)
		if answer := m.GetAnswer(); answer.GetEpoch() == uint64(e.Epoch) {
			heard(answer.Value(e.To), answer.GetSignature())
		} else {
			o.handle(func() { t.step(protocol.Unreachable{Node: e.To}) })
		}
	})
}

// stage waits while it builds, beside the node's copy, the one that the new epoch continues (T6).
func (t *takeover) stage(e protocol.Stage) (protocol.Event, error) {
	staged, err := t.stageFrom(e)
	if err != nil {
		t.o.Log.Info("a source could not supply the object", "object", t.o.name, "source", t.o.sourceName(e.From), "error", err)
		return protocol.StageFailed{}, err
	}
	t.setStaged(staged)
	return protocol.Staged{Lineage: staged.Lineage()}, nil
}

// stageFrom waits.
func (t *takeover) stageFrom(e protocol.Stage) (wal.Snapshot, error) {
	o, ctx := t.o, t.watch.ctx
	switch e.From {
	case "":
		m := t.writer.Current()
		return o.copy.Stage(ctx, watchedSource{o.Archive.Source(o.name, m.Lineage, m.Image), t.watch}, e.UpTo)
	case o.Self:
		own := o.copy.Snapshot()
		if own == nil {
			return nil, errNoCopy
		}
		defer own.Release()
		return o.copy.Stage(ctx, own, e.UpTo)
	default:
		return o.stageFromPeer(ctx, e.From, func(protocol.Lineage) (protocol.Position, error) { return e.UpTo, nil })
	}
}

// install waits while it relabels the node's own copy, which T6 allows only now that the swap has landed.
func (t *takeover) install(e protocol.Activated) error {
	copy := t.o.copy
	t.setStaged(copy.Begin(t.staged, e.Start, t.writer.Current().Image.LastCommit()))
	reply, err := copy.Install(e.Lay(), t.staged)
	if err == nil && (reply.Kind != protocol.Acknowledged || reply.Position != e.Start.At) {
		err = fmt.Errorf("the node's own copy refused epoch %d: %s at %s", e.Manifest.Epoch, reply.Kind, reply.Position)
	}
	if err != nil {
		return err
	}
	// The first view reads the whole WAL, which finds damage before any call does.
	view, err := copy.View(e.Start.At.Length)
	if err == nil {
		view.Release()
	}
	return err
}

func bucketFailed(event protocol.Event) bool {
	_, failed := event.(protocol.BucketFailed)
	return failed
}

// swapOutcome is the event for a swap that returned err.
func swapOutcome(err error) (protocol.Event, error) {
	switch {
	case err == nil:
		return protocol.Swapped{}, nil
	case errors.Is(err, bucket.ErrConflict):
		return protocol.SwapConflicted{}, err
	default:
		return protocol.BucketFailed{}, err
	}
}
