package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// tendRoster writes changes of the voters to the bucket, and leaves a cluster
// that has been founded anew. A whole and healthy cluster makes no request.
func (w *steward) tendRoster(ctx context.Context) error {
	voters := w.member.voters()
	changed := w.local && w.member.hasLeader() && !slices.Equal(voters, w.published)
	if !changed && !w.rosterDue(ctx, voters) {
		return nil
	}
	w.rosterRead = time.Now()
	r, err := readRoster(ctx, w.Bucket)
	switch {
	case err != nil:
		return err
	case r.Token != "" && r.Token != w.token:
		// A cluster that works is not given up for one that this node cannot reach.
		if _, ok := w.leading(r, w.surveyor.survey(ctx, w.others(r.Voters))); ok || !w.member.hasLeader() {
			why := errors.New("the etcd cluster has been founded anew")
			w.leaveSeat(why)
			return why
		}
	case !w.member.hasLeader():
		return w.leaveIfForgotten(ctx, r, voters)
	case !w.local:
		return nil
	case !slices.Equal(r.Voters, voters):
		// Only a newcomer and the leader are sure to know of the newest change.
		if w.member.leads() || w.published == nil && !slices.Contains(r.Voters, w.address) {
			if err := r.replace(ctx, w.Bucket, w.token, voters); err != nil {
				return fmt.Errorf("record etcd's members in the bucket: %w", err)
			}
		}
	}
	w.published = voters
	return nil
}

// leaveIfForgotten is for a member that was away while it and all that it knew
// were replaced. Any of those would have told it of its removal, and no other will.
func (w *steward) leaveIfForgotten(ctx context.Context, r roster, voters []string) error {
	known := func(address string) bool { return address == w.address || slices.Contains(voters, address) }
	if len(voters) == 0 || slices.ContainsFunc(r.Voters, known) {
		return nil
	}
	if lead, ok := w.leading(r, w.surveyor.survey(ctx, r.Voters)); !ok || slices.ContainsFunc(lead.Voters, known) {
		return nil
	}
	why := errors.New("every etcd member that this one knew has been replaced")
	w.leaveSeat(why)
	return why
}

func (w *steward) rosterDue(ctx context.Context, voters []string) bool {
	age := time.Since(w.rosterRead)
	if !w.member.hasLeader() || w.rosterRead.IsZero() {
		return age > time.Second
	}
	if age < 10*time.Second {
		return false
	}
	w.rosterRead = time.Now()
	for _, answer := range w.surveyor.survey(ctx, w.others(voters)) {
		if answer.Token != w.token {
			return true
		}
	}
	return len(voters) < wantedVoters
}
