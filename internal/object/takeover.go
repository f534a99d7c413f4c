package object

import (
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/usage"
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

	// former is the set of the manifest that was last read.
	former []protocol.NodeID
	// notices is the node's count of them as the takeover began.
	notices uint64
	// usage is the total that the last swap carried.
	usage call.Usage
	// traceless is the claim's, until a manifest is read. swapped is set once a swap may have been sent.
	traceless, swapped bool

	// These belong to the task that is running, until tasks is zero again.
	writer Writer
	// unread is set until the machine has been given the manifest that writer came with.
	unread bool
	tail   *pack.Tail
	staged wal.Snapshot
	// pages is the size of the installed copy, and lazy is set if it misses chunks.
	pages uint32
	lazy  bool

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
	t := &takeover{o: o, create: c.wants.Create, watch: o.watchBucket(bucket.For(o.ctx, bucket.Opening)), notices: o.packer.Notices(), done: make(chan struct{})}
	if t.writer, t.unread, c.early = c.early, c.early != nil, nil; t.writer == nil {
		t.writer = o.Archive.Writer(o.name)
	}
	defer t.watch.stop()
	o.handle(func() { t.traceless = c.traceless })
	if err = o.awaitCopy(t.watch.ctx); err == nil {
		o.handle(func() { t.begin(c, unable) })
		err = o.Clock.Wait(t.watch.ctx, t.done)
	}
	o.handle(func() {
		t.over = true
		t.tidy()
		found, err = t.conclude(c, t.watch.explain(err))
	})
	return found, err
}

func (t *takeover) begin(c *claim, unable []protocol.NodeID) {
	o, wants := t.o, c.wants
	var effects []protocol.Effect
	t.machine, effects = protocol.NewTakeover(protocol.Claim{
		Object: o.name, Self: o.Self, Settings: o.protocolSettings(), Fleet: o.Members.Fleet(), Members: c.heritage.members,
		Unable: unable, AcceptLoss: wants.AcceptLoss, AcceptDamage: wants.AcceptDamage, Nonce: o.Random(),
	})
	t.apply(effects)
}

func (t *takeover) step(event protocol.Event) {
	if read, ok := event.(protocol.ManifestRead); ok {
		t.traceless = read.Manifest.Settled()
	}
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
		case protocol.Notify:
			nonce := o.Random()
			t.await(func() (protocol.Event, error) { return t.notify(e.Node, nonce) })
		case protocol.ReadPacks:
			t.await(func() (protocol.Event, error) { return t.readPacks(e.Manifest) })
		case protocol.Stage:
			t.await(func() (protocol.Event, error) { return t.stage(e) })
		case protocol.Swap:
			t.former, t.swapped = t.writer.Current().Set.Members, true
			record := t.votes.transition(o, e)
			t.usage = o.inherited(t.writer.Current())
			t.writer.Count(t.usage)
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
	}
}

func (t *takeover) setStaged(staged wal.Snapshot) {
	if t.staged != nil {
		t.staged.Release()
	}
	t.staged = staged
}

// read waits for the manifest.
func (t *takeover) read() (protocol.Event, error) {
	if !t.unread {
		defer t.watch.request()()
		if _, err := t.writer.Read(t.watch.ctx); err != nil {
			return protocol.BucketFailed{}, err
		}
	}
	t.unread = false
	m := t.writer.Current()
	if !t.create && !m.Exists() {
		return nil, call.NoObject(t.o.name)
	}
	return protocol.ManifestRead{Manifest: m.Manifest, BaseBytes: m.Image.BaseBytes()}, nil
}

// notify waits while it changes the old owner's notice (P5).
func (t *takeover) notify(node protocol.NodeID, nonce uint64) (protocol.Event, error) {
	defer t.watch.request()()
	if err := t.o.Packs.Notify(t.watch.ctx, node, nonce); err != nil {
		return protocol.BucketFailed{}, err
	}
	return protocol.Notified{}, nil
}

// readPacks waits for what packs hold beyond a manifest (P3). Should that move meanwhile, the takeover's swap fails.
func (t *takeover) readPacks(m protocol.Manifest) (_ protocol.Event, err error) {
	defer t.watch.request()()
	if t.tail, err = t.o.Packs.Tail(t.watch.ctx, t.o.name, m); err != nil {
		return protocol.BucketFailed{}, err
	}
	return protocol.PacksRead{Lineage: t.tail.Lineage(), DamagedUpTo: t.tail.DamagedUpTo}, nil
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
			if told := answer.GetUsage(); told != nil {
				o.Accountant.Hear(o.Clock.Now(), "", usage.EntryOf(told))
			}
			heard(answer.Value(e.To), answer.GetSignature())
		} else {
			o.handle(func() { t.step(protocol.Unreachable{Node: e.To}) })
		}
	})
}

// stage waits while it builds, beside the node's copy, the one that the new epoch continues (T6).
func (t *takeover) stage(e protocol.Stage) (protocol.Event, error) {
	staged, err := t.stageFrom(e)
	// After a vote the swap must come first: it may save a tail that only this copy has, and a damaged copy cannot vote again.
	if err == nil && t.writer.Current().Settled() {
		err = t.check(staged)
	}
	if err != nil {
		t.o.Log.Info("a source could not supply the object", "object", t.o.name, "source", t.o.sourceName(e.From), "error", err)
		return protocol.StageFailed{}, err
	}
	t.setStaged(staged)
	return protocol.Staged{Lineage: staged.Lineage()}, nil
}

// check waits while a first view reads the whole WAL, and releases staged if that fails. Part of it may be
// the node's own, whose damage is best found while the object is still sealed, and so needs no voter (M3).
func (t *takeover) check(staged wal.Snapshot) error {
	view, err := t.o.copy.ViewOf(staged)
	if err != nil {
		staged.Release()
		return err
	}
	view.Release()
	return nil
}

// stageFrom waits. Only a takeover that copies data takes a slot, and only for that.
func (t *takeover) stageFrom(e protocol.Stage) (wal.Snapshot, error) {
	o, ctx, m := t.o, t.watch.ctx, t.writer.Current()
	if e.From == o.Self {
		own := o.copy.Snapshot()
		if own == nil {
			return nil, errNoCopy
		}
		defer own.Release()
		return o.copy.Stage(ctx, own, e.UpTo)
	}
	slots := o.failovers
	if m.Settled() {
		slots = o.wakes
	}
	if err := o.Clock.Wait(ctx, slots); err != nil {
		return nil, err
	}
	defer slots.Free()
	switch {
	case e.From != "":
		return o.stageFromPeer(ctx, e.From, func(protocol.Lineage) (protocol.Position, error) { return e.UpTo, nil })
	case m.Lineage.Holds(e.UpTo):
		return o.stageFromBucket(t.watch, m, nil, e.UpTo)
	default:
		return o.stageFromBucket(t.watch, m, t.tail, e.UpTo)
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
	t.o.rebase(t.writer.Current())
	t.lazy = len(copy.Missing()) > 0
	// The first view reads the whole WAL, which finds damage before any call does.
	view, err := copy.View(e.Start.At.Length)
	if err == nil {
		t.pages = view.Pages()
		view.Release()
	} else if errors.Is(err, wal.ErrDamaged) {
		// The manifest that has just landed covers the copy (M1). Kept, it would abstain from the next vote.
		_, forgetting := copy.Forget(t.writer.Current().Position())
		t.o.Failures.Note("drop a damaged copy", t.o.name, forgetting)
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
