package placement

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/protocol"
)

// sequenceLifetime is how long the mark of a node that has left is kept.
const sequenceLifetime = 90 * 24 * time.Hour

// Sequence returns the highest number that a node has published, or zero. The
// mark outlives the registration, so a data directory that is behind it was
// restored from an old copy.
func (s *Store) Sequence(ctx context.Context, id protocol.NodeID) (uint64, error) {
	resp, err := s.txn(ctx, together(clientv3.OpGet(s.sequencesPrefix()+string(id))))
	if err != nil {
		return 0, err
	}
	kvs := resp.Responses[0].GetResponseRange().Kvs
	if len(kvs) == 0 {
		return 0, nil
	}
	sequence, _, err := parseSequence(kvs[0].Value)
	return sequence, err
}

// PublishSequence raises a node's mark. It never lowers it.
func (s *Store) PublishSequence(ctx context.Context, id protocol.NodeID, sequence uint64) error {
	// etcd compares bytes, hence the fixed width; "~" is above any time that follows.
	key, digits := s.sequencesPrefix()+string(id), fmt.Sprintf("%020d", sequence)
	_, err := s.txn(ctx, clientv3.OpTxn(
		conditions{clientv3.Compare(clientv3.Value(key), ">", digits+"~")},
		nil,
		steps{clientv3.OpPut(key, fmt.Sprintf("%s %d", digits, time.Now().Unix()))}))
	return err
}

func parseSequence(value []byte) (sequence uint64, published time.Time, err error) {
	var seconds int64
	if _, err := fmt.Sscanf(string(value), "%d %d", &sequence, &seconds); err != nil {
		return 0, time.Time{}, fmt.Errorf("malformed sequence %.50q in the placement store", value)
	}
	return sequence, time.Unix(seconds, 0), nil
}

func (s *Store) forgetOldSequences(ctx context.Context) error {
	resp, err := s.txn(ctx, together(clientv3.OpGet(s.sequencesPrefix(), clientv3.WithPrefix())))
	if err != nil {
		return err
	}
	live := map[string]bool{}
	for _, node := range s.Nodes() {
		live[s.sequencesPrefix()+string(node.ID)] = true
	}
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		key := string(kv.Key)
		if _, published, _ := parseSequence(kv.Value); live[key] || time.Since(published) < sequenceLifetime {
			continue
		}
		if _, err := s.txn(ctx, clientv3.OpTxn(unchanged(key, Lease{Revision: kv.ModRevision}), steps{clientv3.OpDelete(key)}, nil)); err != nil {
			return err
		}
	}
	return nil
}
