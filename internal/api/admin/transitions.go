package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

// existing returns the manifest of an object, which must exist.
func (h *handler) existing(ctx context.Context, name string) (*archive.Manifest, error) {
	m, err := h.Cluster.Archive().Manifest(ctx, name)
	if err == nil && !m.Exists() {
		err = call.NoObject(name)
	}
	return m, unread(err)
}

// unread words an error, or nil, from reading the bucket.
func unread(err error) error {
	if _, worded := errors.AsType[*call.Failure](err); worded || err == nil {
		return err
	}
	if archive.Unreadable(err) {
		return call.Fail(call.CodeDamaged, "%v", err)
	}
	return call.Fail(call.CodeUnavailable, "the bucket cannot be read: %v", err)
}

func (h *handler) transitions(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	limit, verify := q.limit(usualPage, maxPage), q.flag("verify")
	if err := q.done(); err != nil {
		return nil, err
	}
	m, err := h.existing(r.Context(), name)
	if err != nil {
		return nil, err
	}
	history := client.History{Name: name, Transitions: []client.Transition{}}
	// The chain is read a stretch at a time, so that a long one costs no memory.
	for rest := *m; rest.Transition != nil; {
		records := h.Cluster.Archive().Transitions(r.Context(), &rest, limit)
		for _, record := range records {
			if keyed, ok := errors.AsType[*archive.KeyError](record.Problem); ok {
				// A bucket that does not answer says nothing against the record.
				if err := unread(keyed); call.HasCode(err, call.CodeUnavailable) {
					return nil, err
				}
				record.Problem = keyed.Err
			}
			if history.Checked++; record.Problem != nil {
				history.Failed++
			}
			if history.Checked <= limit || record.Problem != nil && history.Failed <= maxPage {
				history.Transitions = append(history.Transitions, h.transition(record))
			}
		}
		last := records[len(records)-1].Transition
		if last == nil {
			break
		}
		rest.Transition, rest.Epoch = last.Previous, last.From.Epoch
		if history.More = history.More || last.Previous != nil; !verify {
			break
		}
	}
	return history, r.Context().Err()
}

func (h *handler) transition(record archive.CheckedTransition) client.Transition {
	out := client.Transition{Key: record.Key, Votes: []client.Vote{}}
	if record.Problem != nil {
		out.Problem = record.Problem.Error()
	}
	t := record.Transition
	if t == nil {
		return out
	}
	name := func(id protocol.NodeID) string {
		// The new owner may never have met a node that this one knows.
		if recorded := t.Names[id]; id == "" || recorded != id.Short() && recorded != "" {
			return recorded
		}
		return h.Cluster.NodeName(id)
	}
	verdict := func(v protocol.Verdict) *client.Verdict {
		return &client.Verdict{
			Outcome: string(v.Outcome), Candidate: position(v.Candidate), Votes: v.Votes, Required: v.Required, MostComplete: name(v.MostComplete),
		}
	}
	out.Time, out.FromEpoch, out.Epoch = t.Time.UTC(), uint64(t.From.Epoch), uint64(t.Epoch)
	out.Owner, out.Source, out.Verdict = name(t.Owner), name(t.Source), verdict(t.Verdict)
	if t.Refusal != nil {
		out.Refusal = verdict(*t.Refusal)
	}
	for i, id := range t.From.Set.Members {
		if i == 0 {
			out.FromOwner = name(id)
		}
		out.Votes = append(out.Votes, vote(t, id, name(id)))
	}
	return out
}

func vote(t *archive.Transition, id protocol.NodeID, name string) client.Vote {
	i := slices.IndexFunc(t.Answers, func(a protocol.Answer) bool { return a.Node == id })
	if i < 0 {
		return client.Vote{Node: name, Vote: "absent"}
	}
	answer, v := t.Answers[i], client.Vote{Node: name}
	if !answer.Lineage.Empty() {
		v.Position = new(position(answer.Lineage.Head()))
	}
	switch alone := protocol.Tally(t.From, t.Verdict.Candidate, t.Answers[i:i+1]); {
	case alone.Votes > 0:
		v.Vote = "granted"
	case alone.Answers > 0:
		v.Vote = "ahead"
	case answer.Abstains:
		v.Vote = "abstained"
	default:
		v.Vote = "refused"
	}
	return v
}
