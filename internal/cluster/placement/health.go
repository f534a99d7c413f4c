package placement

import (
	"context"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// checkTimeout bounds each part of a Check.
const checkTimeout = 2 * time.Second

// Health is how etcd is, as seen from this node.
type Health struct {
	Embedded bool
	// Quorum is set if etcd has just answered a request that needs one. Else Err says why not.
	Quorum bool
	Err    error
	// Full is set while it refuses writes at its quota.
	Full bool
	// Members are embedded etcd's voters, or the endpoints of an external one.
	Members []MemberHealth
}

// MemberHealth is one of etcd's members.
type MemberHealth struct {
	Address string
	// Holder is the node that has the seat, live or not. It is zero for a node of the first release, which does not say.
	Holder Node
	// Err is nil if it answers as a member.
	Err   error
	Leads bool
	// Bytes and QuotaBytes are zero if it does not say.
	Bytes, QuotaBytes int64
}

func (h Health) addresses() (all []string) {
	for _, m := range h.Members {
		all = append(all, m.Address)
	}
	return all
}

// Seats reports whether an address is that of one of embedded etcd's voters.
func (h Health) Seats(address string) bool {
	return h.Embedded && slices.Contains(h.addresses(), address)
}

// SeatOf is the address of a node's seat, if it has one. A node of the first release is taken to hold any that no node is known to.
func (h Health) SeatOf(n Node) string {
	for _, m := range h.Members {
		if h.Embedded && (m.Address == n.SeatAddr || n.Format == 0 && m.Holder.ID == "" && m.Err == nil) {
			return m.Address
		}
	}
	return ""
}

// SurvivesWithout reports whether the members that answer are a quorum without the one at an
// address. Those that have been drained do not count: their operator was told that they can stop.
func (h Health) SurvivesWithout(address string) bool {
	up := 0
	for _, m := range h.Members {
		if m.Err == nil && m.Address != address && !m.Holder.Retired {
			up++
		}
	}
	return !h.Seats(address) || up > len(h.Members)/2
}

// Check asks etcd and each of its members, and refreshes the nodes. It returns in seconds even if none answers.
func (s *Store) Check(ctx context.Context) Health {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	h := Health{Embedded: s.steward != nil}
	var checking sync.WaitGroup
	checking.Go(func() {
		if h.Err = s.Refresh(ctx); h.Err == nil {
			h.Quorum = true
			s.probeQuota(ctx)
		}
	})
	if h.Embedded {
		h.Members = s.checkVoters(ctx)
	} else {
		h.Members = s.checkEndpoints(ctx)
	}
	checking.Wait()
	h.Full = s.Full()
	known := seating{nodes: slices.Clone(s.Nodes())}
	for _, k := range s.Absent() {
		known.nodes = append(known.nodes, k.Node)
	}
	for i, m := range h.Members {
		h.Members[i].Holder, _ = known.holder(m.Address)
	}
	return h
}

// checkVoters goes by the leader's list, since this node's may be a second old.
func (s *Store) checkVoters(ctx context.Context) (members []MemberHealth) {
	voters := s.voters()
	answers := s.steward.surveyor.survey(ctx, voters)
	var newest standing
	for _, answer := range answers {
		if answer.Voters != nil && !newest.Leads {
			newest = answer
		}
	}
	if newest.Voters != nil && !slices.Equal(newest.Voters, voters) {
		voters, answers = newest.Voters, s.steward.surveyor.survey(ctx, newest.Voters)
	}
	for _, address := range voters {
		answer := answers[address]
		if answer.err == nil && (answer.Token == "" || newest.Token != "" && answer.Token != newest.Token) {
			answer.err = errNoMember
		}
		members = append(members, MemberHealth{address, Node{}, answer.err, answer.Leads, answer.Bytes, answer.QuotaBytes})
	}
	return members
}

// checkEndpoints makes a read that needs no quorum, and no right but that to the cluster's keys.
func (s *Store) checkEndpoints(ctx context.Context) []MemberHealth {
	endpoints := s.pool.all()
	members := make([]MemberHealth, len(endpoints))
	var checking sync.WaitGroup
	for i, e := range endpoints {
		checking.Go(func() {
			m := &members[i]
			etcd, err := e.connect(s.pool.config)
			if err == nil {
				_, err = etcd.Get(ctx, s.clusterKey(), clientv3.WithSerializable())
			}
			if m.Address = e.address; err != nil {
				m.Err = e.causeOf(err)
			} else if status, err := clientv3.RetryMaintenanceClient(etcd, etcd.ActiveConnection()).Status(ctx, new(pb.StatusRequest)); err == nil {
				m.Leads, m.Bytes, m.QuotaBytes = status.Leader == status.Header.MemberId, status.DbSize, status.DbSizeQuota
			}
		})
	}
	checking.Wait()
	return members
}
