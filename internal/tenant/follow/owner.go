package follow

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	ownerTopic = "follow.wal"
	pieceBytes = 512 << 10
	// answerTime is how long an owner has for an answer that waits for no commit.
	answerTime = 5 * time.Second
)

// question asks an owner for its WAL. It keeps nothing for the asker, so a slow one costs it nothing.
type question struct {
	Object string `json:"object"`
	// From is of the owner's epoch, or zero for no WAL.
	From Mark `json:"from,omitzero"`
	// Confirm asks for a watermark with every write that was acknowledged before (R3). Wait asks for one beyond From, if that comes soon.
	Confirm bool `json:"confirm,omitempty"`
	Wait    bool `json:"wait,omitempty"`
}

// piece is the answer. Its WAL may end within a commit.
type piece struct {
	WAL      []byte `json:"wal,omitempty"`
	Released Mark   `json:"released"`
}

func (f *Follower) ask(ctx context.Context, owner protocol.NodeID, q question) (p piece, err error) {
	patience := answerTime
	if q.Wait {
		patience += longestWait
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch {
	case owner == f.node.ID():
		return f.answer(ctx, q)
	case f.node.Objects().Members.Suspects(owner):
		return p, call.Fail(call.CodeUnavailable, "node %s does not answer", f.node.NodeName(owner))
	}
	err = f.node.Ask(ctx, owner, ownerTopic, q, &p)
	return p, err
}

func (f *Follower) answer(ctx context.Context, q question) (piece, error) {
	r := f.node.Objects().Residency(q.Object)
	if r == nil || q.From != (Mark{}) && q.From.Epoch != r.Epoch() {
		return piece{}, call.Fail(call.CodeUnavailable, "this node does not own %s", q.Object)
	}
	if q.Confirm {
		watermark, err := r.Watermark(ctx)
		if err != nil || q.From == (Mark{}) {
			return piece{Released: MarkOf(watermark)}, err
		}
	}
	if q.Wait {
		waiting, cancel := context.WithTimeout(ctx, longestWait)
		r.AwaitRelease(waiting, q.From.Length)
		cancel()
	}
	data, released, err := r.ReadReleased(q.From.Length, pieceBytes)
	// The asker may have read a swap that the owner has not yet heard of. It is then ahead of the watermark, but not
	// of the head. It must wait, since a read on a replica would lack what it has seen (R2).
	if err == nil && released < q.From.Length && q.From.Length <= r.Status().Head.Length {
		waiting, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		r.AwaitRelease(waiting, q.From.Length-1)
		if data, released, err = r.ReadReleased(q.From.Length, pieceBytes); err == nil && released < q.From.Length {
			err = call.Fail(call.CodeUnavailable, "the owner of %s has not yet released all that the bucket has", q.Object)
		}
	}
	return piece{data, Mark{r.Epoch(), released}}, err
}
