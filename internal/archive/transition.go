package archive

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// Transition is the evidence that one takeover left (T9). Safety never depends on it.
type Transition struct {
	Object string          `json:"object"`
	Time   time.Time       `json:"time"`
	Epoch  protocol.Epoch  `json:"epoch"`
	Owner  protocol.NodeID `json:"owner"`
	protocol.Evidence
	// AnswerSignatures has each member's signature of its answer.
	AnswerSignatures map[protocol.NodeID][]byte `json:"answer_signatures"`
	// Names has the names that the nodes went by.
	Names    map[protocol.NodeID]string `json:"names"`
	Previous *Link                      `json:"previous,omitempty"`
}

// signedTransition keeps the bytes that were signed, so that a later release
// with more fields can still check them.
type signedTransition struct {
	Transition json.RawMessage `json:"transition"`
	Signature  []byte          `json:"signature"`
}

const transitionDomain = "covey transition 1\n"

// SignAnswer returns a member's signature of its answer about an object.
func SignAnswer(key ed25519.PrivateKey, object string, a protocol.Answer) []byte {
	return ed25519.Sign(key, answerText(object, a))
}

func answerText(object string, a protocol.Answer) []byte {
	head := a.Lineage.Head()
	return fmt.Appendf(nil, "covey answer 1\n%s\n%s\n%d %d %t\n%d %d %d", object, a.Node,
		a.Epoch, a.Fence, a.Abstains, head.Epoch, head.Generation, head.Length)
}

func signedBy(id protocol.NodeID, text, signature []byte) bool {
	key, err := hex.DecodeString(string(id))
	return err == nil && len(key) == ed25519.PublicKeySize && ed25519.Verify(key, text, signature)
}

// addTransition signs t, and makes it next's newest record.
func (a *Archive) addTransition(next *Manifest, t Transition, key ed25519.PrivateKey) error {
	t.Previous = next.Transition
	body, err := json.Marshal(t)
	if err != nil {
		return err
	}
	data, err := a.encodeRecord(signedTransition{body, ed25519.Sign(key, append([]byte(transitionDomain), body...))})
	if err != nil {
		return err
	}
	link := linkTo(newUpload(t.Epoch).key(t.Object, 0, "."+kindTransition), data)
	next.Transition, next.InlineTransitions = &link, append(slices.Clip(next.InlineTransitions), InlineRecord{link.Key, data})
	return nil
}

// CheckedTransition is a transition record as it was found.
type CheckedTransition struct {
	Key string
	// Transition is nil if the record is missing or was altered.
	Transition *Transition
	// Problem says why the record fails verification, if it does.
	Problem error
}

// Transitions returns up to limit of a manifest's records, newest first, and
// checks the signatures, the chain and each verdict. A record that cannot be
// trusted to name the one before ends the list.
func (a *Archive) Transitions(ctx context.Context, m *Manifest, limit int) []CheckedTransition {
	var found []CheckedTransition
	newest := m.Epoch
	for link := m.Transition; link != nil && len(found) < limit; {
		var signed signedTransition
		t := new(Transition)
		err := a.getTransition(ctx, m, *link, &signed)
		if err == nil {
			err = json.Unmarshal(signed.Transition, t)
		}
		if err != nil {
			return append(found, CheckedTransition{Key: link.Key, Problem: err})
		}
		found = append(found, CheckedTransition{link.Key, t, t.verify(signed, m.Name, newest)})
		link, newest = t.Previous, t.From.Epoch
	}
	return found
}

func (t *Transition) verify(signed signedTransition, object string, newest protocol.Epoch) error {
	if !signedBy(t.Owner, append([]byte(transitionDomain), signed.Transition...), signed.Signature) {
		return errors.New("its owner did not sign it")
	}
	if t.Object != object || t.Epoch > newest || t.Epoch <= t.From.Epoch {
		return fmt.Errorf("it does not belong at this place in the chain: %s, epoch %d to %d", t.Object, t.From.Epoch, t.Epoch)
	}
	var seen []protocol.NodeID
	for _, answer := range t.Answers {
		if answer.Epoch != t.Epoch || slices.Contains(seen, answer.Node) ||
			!signedBy(answer.Node, answerText(object, answer), t.AnswerSignatures[answer.Node]) {
			return fmt.Errorf("node %s did not give this answer", answer.Node.Short())
		}
		seen = append(seen, answer.Node)
	}
	recount, v := protocol.Tally(t.From, t.Verdict.Candidate, t.Answers), t.Verdict
	if recount.Outcome != v.Outcome || recount.Votes != v.Votes || recount.Required != v.Required ||
		v.Outcome == protocol.CandidateBehindVoters {
		return fmt.Errorf("it says %s, but its answers give %s", v, recount)
	}
	return nil
}
