package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
)

// Options configure a Store.
type Options struct {
	Bucket bucket.Bucket
	Level  *format.Current
	// Limits has every field set.
	Limits engine.Limits
}

// Store is one node's copy of the policy. It is a router.Policy and an auth.Revocations.
// Names are given to it folded, and its errors are a *call.Failure.
type Store struct {
	options Options
	shards  [shardCount]atomic.Pointer[shard]
	// anySettings and anyRevocations are set for good by the first, and until then spare calls a look.
	anySettings, anyRevocations atomic.Bool
	slots                       [shardCount]slot
	// meters has a *meter for each object that was metered lately.
	meters sync.Map

	// node is nil until Join.
	node atomic.Pointer[Node]
	news news
	// sweepUntil is the time up to which the calls of blocked objects are looked for.
	sweepUntil atomic.Pointer[time.Time]
}

// slot is the state of the traffic between one shard and its key.
type slot struct {
	// turn is held for each read or write, so that none installs what is older than the last's.
	turn     *semaphore.Weighted
	revision bucket.Revision
	listing  listing
	// readAt is when the last read that worked began.
	readAt time.Time

	// unread is set while the last read has failed.
	unread atomic.Bool
	// lost is set while the key is missing, or older than what this node holds.
	lost atomic.Bool
	// inDoubt is set while a write of unknown outcome may yet land.
	inDoubt atomic.Bool

	mu     sync.Mutex
	queued []*edit
}

// Load reads the whole policy. It fails sooner than go on without a shard, which may block or revoke.
func Load(ctx context.Context, options Options) (*Store, error) {
	s := &Store{options: options}
	for i := range s.slots {
		s.slots[i].turn = semaphore.NewWeighted(1)
		s.shards[i].Store(&shard{Key: shardKey(i)})
	}
	if err := s.readAll(ctx, true); err != nil {
		return nil, unreadable(err)
	}
	return s, nil
}

// install makes a shard the one that calls follow. The caller has its turn.
func (s *Store) install(index int, next *shard, revision bucket.Revision) {
	if index == prefixShard {
		next.indexPrefixes()
	}
	if len(next.Settings) > 0 {
		s.anySettings.Store(true)
	}
	if len(next.IssuedBefore)+len(next.Tokens) > 0 {
		s.anyRevocations.Store(true)
	}
	s.slots[index].revision = revision
	last := s.shards[index].Swap(next)
	s.reviewMeters()
	if blocksDiffer(last, next) || blocksDiffer(next, last) {
		s.sweepUntil.Store(new(time.Now().Add(sweepTime)))
		s.endBlocked()
	}
}

// resolve returns what holds for an object, but for its labels.
func (s *Store) resolve(object string) (v values) {
	if !s.anySettings.Load() {
		return v
	}
	v = s.shards[shardOf(object)].Load().Settings[object]
	s.shards[prefixShard].Load().prefixesOf(object, func(_ string, under values) { v = v.over(under) })
	return v
}
