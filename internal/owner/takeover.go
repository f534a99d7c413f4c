package owner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/store"
	"github.com/coveydb/covey/internal/wal"
)

// Claim says how to take an object whose lease this node holds.
type Claim struct {
	Object string
	// Create allows an object that does not exist.
	Create     bool
	AcceptLoss bool
	// Unable lists the nodes not to stand aside for.
	Unable []protocol.NodeID
}

// takeover drives one protocol.Takeover. Reading, staging and swapping happen
// in turn on its goroutine; only the questions of T3 run beside it.
type takeover struct {
	*Role
	claim  Claim
	log    *slog.Logger
	copy   *store.Copy
	writer *archive.Writer
	staged *store.Snapshot
	// cause is the last error that the machine was told of as a mere failure.
	cause error
	// refusal is the last refusal by a member, and attemptsRefused how often its epoch was refused.
	refusal         *protocol.Answer
	attemptsRefused int

	answers chan signedAnswer
	// heard has every answer, because the machine may have counted any of a member's.
	heard     []signedAnswer
	questions sync.WaitGroup
}

type signedAnswer struct {
	event     protocol.Event
	signature []byte
}

// Take runs a takeover of the object that copy belongs to. It returns the new
// resident, which keeps copy; or the protocol.StandAside or protocol.Missed
// that ended it; or an error.
func (o *Role) Take(ctx context.Context, claim Claim, copy *store.Copy) (*Resident, protocol.Effect, error) {
	t := &takeover{
		Role: o, claim: claim, log: o.Log.With("object", claim.Object), copy: copy,
		writer:  o.Archive.Writer(claim.Object, o.Store.Key()),
		answers: make(chan signedAnswer),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer t.questions.Wait()
	defer cancel()
	defer t.setStaged(nil)

	last, err := t.run(ctx)
	switch e := last.(type) {
	case protocol.Activated:
		resident, err := t.install(e)
		return resident, last, err
	case protocol.StandAside:
		o.Metrics.Refusals.Inc()
		t.log.Info("standing aside for a more complete replica", "replica", o.Cluster.NodeName(e.To),
			"verdict", e.Verdict.String(), "leader_behind", e.Verdict.LeaderBehind)
	case protocol.Missed:
		o.Metrics.Incidents.Inc()
		t.log.Error("durability incident: too few members answered a takeover",
			"answers", e.Verdict.Answers, "required", e.Verdict.Required, "absent", t.names(e.Absent))
	case protocol.GaveUp:
		err = t.explain(e)
	}
	return nil, last, err
}

func (t *takeover) explain(e protocol.GaveUp) error {
	// No claimant mints more than one above the manifest's fence, so no retry can help.
	if m := t.writer.Current(); t.cause == nil && t.refusal != nil && t.refusal.Epoch == m.Fence+1 && t.attemptsRefused > 1 {
		t.Metrics.Incidents.Inc()
		failure := call.Fail(call.CodeUnavailable, "node %s has promised epoch %d of %s, but the manifest is at fence %d: the bucket is older than the nodes",
			t.Cluster.NodeName(t.refusal.Node), t.refusal.Fence, t.claim.Object, m.Fence)
		t.log.Error("durability incident: " + failure.Error())
		return failure
	}
	return cmp.Or(t.cause, errors.New(e.Reason))
}

// run steps the machine up to its last effect.
func (t *takeover) run(ctx context.Context) (protocol.Effect, error) {
	machine, effects := protocol.NewTakeover(protocol.Claim{
		Object: t.claim.Object, Self: t.self, Settings: t.Settings, Live: t.Cluster.Live(),
		Unable: t.claim.Unable, AcceptLoss: t.claim.AcceptLoss, Nonce: rand.Uint64(),
	})
	for ctx.Err() == nil {
		if len(effects) == 0 {
			event := t.await(ctx, machine)
			effects = machine.Step(t.Now(), event)
			continue
		}
		var event protocol.Event
		switch e := effects[0].(type) {
		case protocol.ReadManifest:
			event, t.cause = readManifest(ctx, t.writer)
			if t.cause == nil && !t.claim.Create && !t.writer.Current().Exists() {
				return nil, call.Fail(call.CodeNotFound, "there is no object named %q", t.claim.Object)
			}
		case protocol.Ask:
			t.questions.Go(func() { t.ask(ctx, e) })
		case protocol.Stage:
			event = t.stage(ctx, e)
		case protocol.Swap:
			t.cause = t.writer.Swap(ctx, e.Manifest, source(t.staged), t.transition(e))
			event = swapEvent(t.cause)
		default:
			return e, nil
		}
		if effects = effects[1:]; event != nil {
			effects = append(effects, machine.Step(t.Now(), event)...)
		}
	}
	return nil, ctx.Err()
}

func (t *takeover) await(ctx context.Context, machine *protocol.Takeover) protocol.Event {
	deadline, _ := machine.Deadline()
	select {
	case answer := <-t.answers:
		if answer.signature != nil {
			t.heard = append(t.heard, answer)
		}
		if e, ok := answer.event.(protocol.Answered); ok && e.Answer.Fence > e.Answer.Epoch {
			if t.refusal == nil || t.refusal.Epoch != e.Answer.Epoch {
				t.attemptsRefused = 0
			}
			t.refusal, t.attemptsRefused = &e.Answer, t.attemptsRefused+1
		}
		return answer.event
	case <-time.After(deadline - t.Now()):
	case <-ctx.Done():
	}
	return protocol.Tick{}
}

func (t *takeover) ask(ctx context.Context, e protocol.Ask) {
	result := signedAnswer{event: protocol.Unreachable{Node: e.To}}
	if e.To == t.self {
		if answer := t.copy.Promise(e.Epoch); t.Store.Sync(ctx) == nil {
			result = signedAnswer{protocol.Answered{Answer: answer}, archive.SignAnswer(t.Store.Key(), t.claim.Object, answer)}
		}
	} else {
		question := &pb.Message{Object: t.claim.Object, Body: &pb.Message_Ask{Ask: &pb.Ask{Epoch: uint64(e.Epoch)}}}
		m, _ := t.Network.Request(ctx, e.To, peer.ProtocolLane, question)
		if answer := m.GetAnswer(); answer.GetEpoch() == uint64(e.Epoch) {
			result = signedAnswer{protocol.Answered{Answer: answer.Value(e.To)}, answer.GetSignature()}
		}
	}
	select {
	case t.answers <- result:
	case <-ctx.Done():
	}
}

func (t *takeover) stage(ctx context.Context, e protocol.Stage) protocol.Event {
	staged, err := t.stageFrom(ctx, e)
	if t.cause = err; err != nil {
		t.log.Info("a source could not supply the object", "source", t.sourceName(e.From), "error", err)
		return protocol.StageFailed{}
	}
	t.setStaged(staged)
	return protocol.Staged{Lineage: staged.Lineage()}
}

func (t *takeover) stageFrom(ctx context.Context, e protocol.Stage) (*store.Snapshot, error) {
	var src wal.Source
	switch e.From {
	case "":
		m := t.writer.Current()
		src = t.Archive.Source(m.Name, m.Lineage, m.Image)
	case t.self:
		own := t.copy.Snapshot()
		if own == nil {
			return nil, errors.New("the node's own copy is gone")
		}
		defer own.Release()
		src = own
	default:
		remote, err := t.Network.Fetch(ctx, e.From, t.claim.Object)
		if err != nil {
			return nil, err
		}
		defer remote.Close()
		src = remote
	}
	if !src.Lineage().Holds(e.UpTo) {
		return nil, fmt.Errorf("the copy does not hold position %s", e.UpTo)
	}
	return t.copy.Stage(ctx, src, e.UpTo)
}

func (t *takeover) setStaged(staged *store.Snapshot) {
	if t.staged != nil {
		t.staged.Release()
	}
	t.staged = staged
}

// install relabels the node's own copy, which T6 allows only now that the swap has landed.
func (t *takeover) install(e protocol.Activated) (*Resident, error) {
	manifest := t.writer.Current()
	if e.Start.Blank() {
		t.setStaged(t.copy.Blank(e.Start))
	} else {
		t.setStaged(t.staged.Begin(e.Start, manifest.Image.LastCommit()))
	}
	reply, err := t.copy.Install(e.Lay(), t.staged)
	if err != nil {
		return nil, err
	}
	if reply.Kind != protocol.Acknowledged || reply.Position != e.Start.At {
		return nil, fmt.Errorf("the node's own copy refused epoch %d: %s at %s", e.Manifest.Epoch, reply.Kind, reply.Position)
	}
	// The first view indexes the WAL, which must not happen under the resident's lock.
	view, err := t.copy.View(e.Start.At.Length)
	if err != nil {
		return nil, err
	}
	view.Release()
	t.report(e)
	return t.reside(t.claim.Object, t.copy, t.writer, e), nil
}

func (t *takeover) report(e protocol.Activated) {
	t.Metrics.Activations.Inc()
	if e.Evidence == nil {
		t.log.Debug("activated", "epoch", e.Manifest.Epoch)
		return
	}
	t.Metrics.Takeovers.Inc()
	log := t.log.With("epoch", e.Manifest.Epoch, "from", e.Start.From.String(),
		"verdict", e.Evidence.Verdict.String(), "source", t.sourceName(e.Evidence.Source))
	if refusal := e.Evidence.Refusal; refusal != nil {
		t.Metrics.Refusals.Inc()
		log = log.With("caught_up_after", refusal.String())
	}
	if e.Manifest.LossAccepted {
		t.Metrics.Incidents.Inc()
		log.Error("durability incident: took over without a vote, and accepted any loss")
		return
	}
	log.Info("took over")
}

func (t *takeover) transition(e protocol.Swap) *archive.Transition {
	if e.Evidence == nil {
		return nil
	}
	record := &archive.Transition{
		Object: t.claim.Object, Time: time.Now().UTC(), Epoch: e.Manifest.Epoch, Owner: t.self, Evidence: *e.Evidence,
		AnswerSignatures: map[protocol.NodeID][]byte{}, Names: map[protocol.NodeID]string{t.self: t.Cluster.NodeName(t.self)},
	}
	for _, counted := range e.Evidence.Answers {
		for _, heard := range t.heard {
			if reflect.DeepEqual(heard.event, protocol.Answered{Answer: counted}) {
				record.AnswerSignatures[counted.Node] = heard.signature
			}
		}
	}
	for _, id := range e.Evidence.From.Set.Members {
		record.Names[id] = t.Cluster.NodeName(id)
	}
	return record
}

func (t *takeover) sourceName(id protocol.NodeID) string {
	if id == "" {
		return "bucket"
	}
	return t.Cluster.NodeName(id)
}

func (o *Role) names(ids []protocol.NodeID) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = o.Cluster.NodeName(id)
	}
	return names
}

func readManifest(ctx context.Context, w *archive.Writer) (protocol.Event, error) {
	m, err := w.Read(ctx)
	if err != nil {
		return protocol.BucketFailed{}, err
	}
	return protocol.ManifestRead{Manifest: m.Manifest, BaseBytes: m.Image.BaseBytes()}, nil
}

func swapEvent(err error) protocol.Event {
	switch {
	case err == nil:
		return protocol.Swapped{}
	case errors.Is(err, bucket.ErrConflict):
		return protocol.SwapConflicted{}
	default:
		return protocol.BucketFailed{}
	}
}

// source keeps a nil snapshot from becoming a non-nil interface.
func source(s *store.Snapshot) wal.Source {
	if s == nil {
		return nil
	}
	return s
}
