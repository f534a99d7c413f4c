package object

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// conclude says what a takeover has come to. cutShort is set if it did not finish.
func (t *takeover) conclude(c *claim, cutShort error) (Location, error) {
	o, err := t.o, cmp.Or(cutShort, t.err)
	c.traceless = !t.swapped && (t.traceless || call.HasCode(err, call.CodeNotFound))
	o.reluctant.holdOff.Observe(o.Clock.Now(), t.last, o.Settings.NodeTTL)
	switch e := t.last.(type) {
	case protocol.Activated:
		if err == nil {
			o.reluctant = reluctance{}
			o.unvoted.remove(o.name)
			o.reportActivation(e)
			return Location{Residency: c.reside(t, e)}, nil
		}
	case protocol.StandAside:
		o.Metrics.Refusals.Inc()
		o.Log.Info("standing aside for a more complete replica", "object", o.name, "replica", o.Members.Name(e.To),
			"verdict", e.Verdict.String(), "leader_behind", e.Verdict.LeaderBehind)
		return Location{Node: e.To}, nil
	case protocol.Missed:
		err = o.quorumMiss(e)
		o.unvoted.set(o.name, t.writer.Current().Epoch)
	case protocol.PacksDamaged:
		err = fmt.Errorf("%w; it may hold later writes than any that are left: mend it, or give them up with `covey recover %s --accept-loss --accept-damage`", t.tail.Damage, o.name)
	case protocol.GaveUp:
		if err == nil {
			err = cmp.Or(t.bucketTooOld(), errors.New(e.Reason))
		}
	}
	// Damage that is found after the swap is this copy's alone, so another takeover may pass (M3).
	_, swapped := t.last.(protocol.Activated)
	if errors.Is(err, wal.ErrDamaged) && !swapped || errors.Is(err, archive.ErrNewerFormat) {
		o.Log.Error("an object cannot be opened", "object", o.name, "error", err)
		return Location{}, call.Fail(call.CodeDamaged, "%s cannot be opened: %v", o.name, err)
	}
	if _, final := errors.AsType[*call.Failure](err); !final {
		o.Failures.Note("take or open an object", o.name, err)
		o.markUnfit(disk.Cause(err))
	}
	return Location{}, disk.Cause(err)
}

// bucketTooOld notices a member that keeps refusing the next epoch. No claimant
// mints more than one above the manifest's fence, so no retry can help.
func (t *takeover) bucketTooOld() error {
	o, refusal, m := t.o, t.votes.refusal, t.writer.Current()
	if t.votes.refusals < 2 || refusal.Epoch != m.Fence+1 {
		return nil
	}
	o.Metrics.Incidents.Inc()
	o.olderInBucket.Store(o.name)
	failure := call.Fail(call.CodeUnavailable, "node %s has promised epoch %d of %s, but the manifest is at fence %d: the bucket is older than the nodes",
		o.Members.Name(refusal.Node), refusal.Fence, o.name, m.Fence)
	o.Log.Error("durability incident: "+failure.Error(), "object", o.name)
	return failure
}

// quorumMiss fails the call at once, unless an absent member may be about to return (T8).
func (o *Object) quorumMiss(e protocol.Missed) error {
	var names []string
	registered := false
	for _, id := range e.Absent {
		names, registered = append(names, o.Members.Name(id)), registered || o.Members.Has(id)
	}
	o.Metrics.Incidents.Inc()
	o.Log.Error("durability incident: too few members answered a takeover", "object", o.name,
		"answers", e.Verdict.Answers, "required", e.Verdict.Required, "absent", names)
	cause := fmt.Sprintf("only %d of the %d members needed for a vote answered (absent: %s); bring one back, or run `covey recover %s --accept-loss`",
		e.Verdict.Answers, e.Verdict.Required, strings.Join(names, ", "), o.name)
	if registered {
		return errors.New(cause)
	}
	return call.Fail(call.CodeUnavailable, "%s has no owner: %s", o.name, cause)
}

func (o *Object) reportActivation(e protocol.Activated) {
	o.Metrics.Activations.Inc()
	o.Failures.Note("take or open an object", o.name, nil)
	if e.Evidence == nil {
		o.Log.Debug("activated", "object", o.name, "epoch", e.Manifest.Epoch)
		return
	}
	o.Metrics.Takeovers.Inc()
	log := o.Log.With("object", o.name, "epoch", e.Manifest.Epoch, "from", e.Start.From.String(),
		"verdict", e.Evidence.Verdict.String(), "source", o.sourceName(e.Evidence.Source))
	if refusal := e.Evidence.Refusal; refusal != nil {
		o.Metrics.Refusals.Inc()
		log = log.With("caught_up_after", refusal.String())
	}
	if e.Manifest.LossAccepted {
		o.Metrics.Incidents.Inc()
		log.Error("durability incident: took over without a vote, and accepted any loss")
		return
	}
	log.Info("took over")
}

func (s *shared) sourceName(id protocol.NodeID) string {
	if id == "" {
		return "bucket"
	}
	return s.Members.Name(id)
}

// votes is what a takeover has heard from members, beyond what its machine keeps.
type votes struct {
	// heard has every answer, because the machine may have counted any of a member's.
	heard []signedAnswer
	// refusal is the last refusal by a member, and refusals how often its epoch was refused.
	refusal  protocol.Answer
	refusals int
}

type signedAnswer struct {
	protocol.Answer
	signature []byte
}

func (v *votes) hear(answer protocol.Answer, signature []byte) {
	v.heard = append(v.heard, signedAnswer{answer, signature})
	if answer.Fence > answer.Epoch {
		if v.refusal.Epoch != answer.Epoch {
			v.refusals = 0
		}
		v.refusal, v.refusals = answer, v.refusals+1
	}
}

// transition is the evidence that a swap leaves in the bucket, or nil if it follows no vote (T9).
func (v *votes) transition(o *Object, e protocol.Swap) *archive.Transition {
	if e.Evidence == nil {
		return nil
	}
	record := &archive.Transition{
		Object: o.name, Time: time.Now().UTC(), Epoch: e.Manifest.Epoch, Owner: o.Self, Evidence: *e.Evidence,
		AnswerSignatures: map[protocol.NodeID][]byte{}, Names: map[protocol.NodeID]string{o.Self: o.Members.Name(o.Self)},
	}
	for _, counted := range e.Evidence.Answers {
		for _, heard := range v.heard {
			if heard.Node == counted.Node && reflect.DeepEqual(heard.Answer, counted) {
				record.AnswerSignatures[counted.Node] = heard.signature
			}
		}
	}
	for _, id := range e.Evidence.From.Set.Members {
		record.Names[id] = o.Members.Name(id)
	}
	return record
}
