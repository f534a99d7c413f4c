package placement

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// foundAfter is how long every voter must have been silent before a node that
// was given no --join founds a new etcd cluster.
const foundAfter = 2 * time.Second

// seek is the step of a node with no member: it finds the cluster and joins it
// if there is room, or founds it if it is beyond saving.
func (w *steward) seek(ctx context.Context) error {
	if w.voters != nil {
		answers := w.surveyor.survey(ctx, w.others(w.voters))
		if lead, ok := w.leading(roster{}, answers); ok {
			return w.attach(ctx, lead, answers)
		}
	}
	// The roster is read first, so that a founder which it names has the token when asked.
	r, err := readRoster(ctx, w.Bucket)
	if err != nil {
		return err
	}
	answers := w.surveyor.survey(ctx, w.others(r.Voters, w.Join))
	for _, address := range w.Join {
		if found := answers[address].Cluster; found != "" && found != w.cluster {
			return fmt.Errorf("%w: --join %s is a node of cluster %s, but the bucket belongs to cluster %s; the nodes of a cluster share one --bucket",
				ErrRefused, address, found, w.cluster)
		}
	}
	if lead, ok := w.leading(r, answers); ok {
		return w.attach(ctx, lead, answers)
	}
	w.noteSilence(answers)
	if w.gate != nil && !w.store.Self().Retired && w.mayFound(r, answers) {
		return w.found(ctx, r)
	}
	return fmt.Errorf("no member has a leader: %s", describe(answers))
}

// leading returns the answer of a voter that has a leader, in the roster's cluster if it names one.
func (w *steward) leading(r roster, answers map[string]standing) (standing, bool) {
	for _, answer := range answers {
		if answer.Cluster == w.cluster && answer.Voters != nil && (r.Token == "" || answer.Token == r.Token) {
			return answer, true
		}
	}
	return standing{}, false
}

func describe(answers map[string]standing) string {
	var parts []string
	for _, address := range slices.Sorted(maps.Keys(answers)) {
		switch answer := answers[address]; {
		case answer.err != nil:
			parts = append(parts, address+": "+answer.err.Error())
		case answer.Token == "":
			parts = append(parts, address+" is no member")
		default:
			parts = append(parts, address+" waits for a quorum")
		}
	}
	return strings.Join(parts, "; ")
}

func (w *steward) noteSilence(answers map[string]standing) {
	maps.DeleteFunc(w.silence, func(address string, _ time.Time) bool { return !answers[address].silent() })
	for address, answer := range answers {
		if _, known := w.silence[address]; !known && answer.silent() {
			w.silence[address] = time.Now()
		}
	}
}

func (w *steward) silentFor(address string, long time.Duration) bool {
	since, silent := w.silence[address]
	return silent && time.Since(since) >= long
}

func (w *steward) mayFound(r roster, answers map[string]standing) bool {
	first := len(w.Join) == 0 || slices.Contains(w.Join, w.address)
	if r.Token == "" {
		return first
	}
	var wiped, silent int
	for _, voter := range r.Voters {
		switch answer := answers[voter]; {
		case voter == w.address, answer.err == nil && answer.Token != r.Token, voter == w.formerAddress && answer.err != nil:
			wiped++
		case w.silentFor(voter, foundAfter):
			silent++
		}
	}
	quorumIsGone := len(r.Voters)-wiped <= len(r.Voters)/2
	return quorumIsGone || first && w.starting && wiped+silent == len(r.Voters)
}

func (w *steward) found(ctx context.Context, r roster) error {
	if time.Now().Before(w.restUntil) {
		return w.restCause
	}
	// Others take a voter of the roster that shows no token for a wiped one.
	token := rand.Text()
	w.gate.token.Store(token)
	err := r.replace(ctx, w.Bucket, token, []string{w.address})
	if err == nil {
		err = w.takeNewSeat(token, "")
	}
	if err != nil {
		w.gate.token.Store("")
		return fmt.Errorf("found an etcd cluster: %w", err)
	}
	w.log.Info("founded the embedded etcd cluster", "address", w.address, "replaces", r.Voters)
	return nil
}

// attach makes the node a client of lead's cluster, and a learner if there is room.
func (w *steward) attach(ctx context.Context, lead standing, answers map[string]standing) error {
	if !slices.Equal(w.voters, lead.Voters) {
		answers = w.surveyor.survey(ctx, w.others(lead.Voters))
	}
	w.voters = lead.Voters
	w.noteSilence(answers)
	others := w.others(w.voters)
	silent := slices.DeleteFunc(slices.Clone(others), func(address string) bool { return !answers[address].silent() })
	w.pool.useRemote(slices.DeleteFunc(slices.Clone(others), func(address string) bool { return slices.Contains(silent, address) }))

	switch {
	case w.gate == nil || w.store.Self().Retired:
		return nil
	case len(others) < wantedVoters:
		return w.join(ctx, lead.Token, "", wantedVoters)
	case len(silent) == 1 && (w.starting || w.silentFor(silent[0], w.ReplaceAfter)):
		// With two silent and a leader alive, the fault is in this node's links.
		return w.join(ctx, lead.Token, silent[0], wantedVoters)
	case w.isNextInLine():
		return w.join(ctx, lead.Token, "", wantedVoters+1)
	}
	return nil
}

// join adds this node as a learner, in place of its own former self, of the
// dead voter if there is one, and of any learner that never finished joining.
// It does not if there would then be more members than seats.
func (w *steward) join(ctx context.Context, token, dead string, seats int) error {
	if time.Now().Before(w.restUntil) {
		return w.restCause
	}
	list, err := ask(ctx, w.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberListResponse, error) {
		return etcd.MemberList(ctx)
	})
	if err != nil {
		return err
	}
	staying := 0
	for _, m := range list.Members {
		address := addressOf(m.PeerURLs)
		stale := address == w.address || address == dead || m.IsLearner && w.surveyor.survey(ctx, []string{address})[address].silent()
		if !stale {
			staying++
		} else if err := w.remove(ctx, m); err != nil {
			return err
		}
	}
	if staying >= seats {
		return nil
	}
	added, err := w.addSelf(ctx)
	if err != nil {
		return fmt.Errorf("join etcd: %w", err)
	}
	if len(added.Members) > seats {
		return w.remove(ctx, added.Member)
	}
	var peers []string
	for _, m := range added.Members {
		peers = append(peers, addressOf(m.PeerURLs)+"="+m.PeerURLs[0])
	}
	return w.takeNewSeat(token, strings.Join(peers, ","))
}

// addSelf makes one attempt. A second would be refused because of the first, and
// the next step would take the learner that the first had added for a stale one.
func (w *steward) addSelf(ctx context.Context) (*clientv3.MemberAddResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, etcd, err := w.pool.pick()
	if err != nil {
		return nil, err
	}
	return etcd.MemberAddAsLearner(ctx, []string{new(w.url()).String()})
}

func (w *steward) remove(ctx context.Context, m *pb.Member) error {
	w.log.Info("removing an etcd member", "address", addressOf(m.PeerURLs))
	_, err := ask(ctx, w.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberRemoveResponse, error) {
		return etcd.MemberRemove(ctx, m.ID)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrMemberNotFound) {
		return fmt.Errorf("remove etcd member %s: %w", addressOf(m.PeerURLs), err)
	}
	return nil
}

// promote asks that this learner be made a voter. It always returns an error,
// since the node is settled only once its own member has heard of the change.
func (w *steward) promote(ctx context.Context) error {
	if w.voters == nil {
		w.pool.useRemote(w.others(w.member.voters()))
	}
	id := uint64(w.member.etcd.Server.MemberID())
	_, err := ask(ctx, w.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberPromoteResponse, error) {
		return etcd.MemberPromote(ctx, id)
	})
	if errors.Is(err, rpctypes.ErrMemberNotFound) {
		w.leaveSeat(err)
	} else if errors.Is(err, rpctypes.ErrMemberNotLearner) {
		err = nil // an earlier step has promoted it
	} else if err == nil {
		w.log.Info("joined the embedded etcd cluster", "address", w.address)
	}
	return errors.Join(errors.New("this node's member is catching up"), err)
}
