package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/coveydb/covey/internal/clock"
)

const (
	quotaProbeInterval = 10 * time.Second
	// tidyInterval spaces out a member's tries at making room, each of which stops it for a moment.
	tidyInterval = 5 * time.Second
)

// Full reports whether etcd is refusing writes at its quota. No node can then register.
func (s *Store) Full() bool { return s.full.Load() }

func (s *Store) noteFull(err error) {
	if errors.Is(err, rpctypes.ErrNoSpace) && !s.full.Swap(true) {
		s.log.Error("the placement store is at its quota: no node can start, and opening an object may fail")
	}
}

// probeQuota sends a write whose condition never holds. etcd refuses even that while it is full.
func (s *Store) probeQuota(ctx context.Context) {
	never := conditions{clientv3.Compare(clientv3.Version(s.clusterKey()), "<", 0)}
	if _, err := s.txn(ctx, clientv3.OpTxn(never, steps{clientv3.OpPut(s.prefix+"probe", "")}, nil)); err == nil && s.full.Swap(false) {
		s.log.Info("the placement store has room again")
	}
}

func (s *Store) watchQuota() {
	for probed := time.Now(); clock.Sleep(s.life, clock.Real, time.Second); {
		if s.Healthy() && (s.Full() || time.Since(probed) >= quotaProbeInterval) {
			s.probeQuota(s.life)
			probed = time.Now()
		}
	}
}

// makeRoom shrinks this member's database when it is nearly full, and then lifts
// etcd's alarm, which would otherwise refuse writes for good.
func (w *steward) makeRoom(ctx context.Context) error {
	server := w.member.etcd.Server
	alarms := slices.DeleteFunc(server.Alarms(), func(a *pb.AlarmMember) bool { return a.Alarm != pb.AlarmType_NOSPACE })
	before := server.Backend().Size()
	w.member.bytes.Store(before)
	if len(alarms) == 0 && before <= w.QuotaBytes/4*3 || time.Since(w.tidied) < tidyInterval || !w.member.hasLeader() {
		return nil
	}
	defer func() { w.tidied = time.Now() }()
	if err := w.shrink(ctx); err != nil {
		return fmt.Errorf("make room in etcd, which has %d bytes: %w", before, err)
	}
	w.member.bytes.Store(server.Backend().Size())
	w.log.Warn("embedded etcd was full or nearly so, and has been compacted", "bytes_before", before, "bytes", w.member.bytes.Load())
	for _, alarm := range alarms {
		if _, err := server.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("lift etcd's alarm: %w", err)
		}
	}
	return nil
}

// shrink frees all that it can before it defragments. That copies what is in use, and
// stops the member meanwhile: with a gigabyte, for long enough to lose every registration.
func (w *steward) shrink(ctx context.Context) error {
	server := w.member.etcd.Server
	if err := w.deleteForeignKeys(ctx); err != nil {
		return err
	}
	// A linearizable read, so that this member has applied the deletions that it is to compact.
	now, err := server.Range(ctx, &pb.RangeRequest{Key: []byte(w.store.clusterKey())})
	if err != nil {
		return err
	}
	if _, err := server.Compact(ctx, &pb.CompactionRequest{Revision: now.Header.Revision, Physical: true}); err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return err
	}
	// Another member's compaction may still be under way here, and pages count as free only a commit later.
	for server.Backend().ForceCommit(); server.Backend().SizeInUse() > w.QuotaBytes/2; server.Backend().ForceCommit() {
		if !clock.Sleep(ctx, clock.Real, unsettledInterval) {
			return fmt.Errorf("%d are still in use", server.Backend().SizeInUse())
		}
	}
	return server.Defragment()
}

// deleteForeignKeys is for an embedded etcd that something else has filled. It is the cluster's alone.
func (w *steward) deleteForeignKeys(ctx context.Context) error {
	prefix := w.store.prefix
	_, err := w.store.txn(ctx, together(
		clientv3.OpDelete("\x00", clientv3.WithRange(prefix)), clientv3.OpDelete(clientv3.GetPrefixRangeEnd(prefix), clientv3.WithFromKey())))
	return err
}
