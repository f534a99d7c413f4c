// Package placement keeps the live nodes, and a lease for each resident object,
// in etcd. It only picks who tries to own an object: no write or read depends on
// its being right, and losing all of it loses nothing.
package placement

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
)

// The keys, under a prefix:
//
//	cluster           {"version", "id"}, of which the first is the format level
//	v1/nodes/ID       a Node as JSON, held by that node's one etcd lease
//	v1/known/ID       a Known as JSON, which outlasts the registration
//	v1/leases/NAME    "ID REGISTRATION"
//	v1/sequences/ID   "SEQUENCE UNIX_SECONDS"
//
// An object's key has no etcd lease, since revoking one with many keys stalls
// etcd. It names a registration, and is free once that is gone.
const layoutVersion = 1

// Node is a registered node.
type Node struct {
	ID        protocol.NodeID `json:"id"`
	Name      string          `json:"name"`
	PeerAddr  string          `json:"peer_addr"`
	ClientURL string          `json:"client_url"`
	Zone      string          `json:"zone,omitempty"`
	// SeatAddr is where the node runs an embedded etcd member, or could.
	SeatAddr string `json:"seat_addr,omitempty"`
	State
	// Registration differs each time that the node registers. It has no order.
	Registration int64     `json:"registration"`
	Started      time.Time `json:"started"`
	Version      string    `json:"version"`
	// Format is the newest level that the node reads, and FormatHold the highest
	// that it lets the cluster rise to. The first release gives neither.
	Format     format.Level `json:"format,omitempty"`
	FormatHold format.Level `json:"format_hold,omitempty"`
}

// State is the part of a registration that changes. The first release knows only Draining.
type State struct {
	// Starting holds until the other nodes reach this one.
	Starting bool `json:"starting,omitempty"`
	Draining bool `json:"draining,omitempty"`
	// Retired is set by an operator's drain: the node gives up its seat, and is not expected back.
	Retired     bool `json:"retired,omitempty"`
	ShortOfDisk bool `json:"short_of_disk,omitempty"`
}

// TakesObjects reports whether the node is neither starting nor draining.
func (s State) TakesObjects() bool { return !s.Starting && !s.Draining }

// GoesBy reports whether an operator may mean this node by a name or an id.
func (n Node) GoesBy(name string) bool {
	return n.Name == name || string(n.ID) == name || n.ID.Short() == name
}

// Reads returns the newest format level that the node can read.
func (n Node) Reads() format.Level { return cmp.Or(n.Format, format.First) }

// Allows returns the highest format level that the node lets the cluster rise to.
func (n Node) Allows() format.Level { return min(n.Reads(), cmp.Or(n.FormatHold, n.Reads())) }

// Options are what every kind of Store needs.
type Options struct {
	// Cluster is the cluster's id. An etcd that holds another is refused.
	Cluster string
	// Level is the cluster's format level. The default is the newest.
	Level *format.Current
	// Prefix starts every key. The default is "/covey".
	Prefix string
	Log    *slog.Logger
}

// External is an etcd that is run apart from the node.
type External struct {
	// Endpoints are HOST:PORT.
	Endpoints      []string
	TLS            *tls.Config
	User, Password string
}

// ErrRefused marks an error that waiting will not cure.
var ErrRefused = errors.New("cannot use this placement store")

// Store is one node's view of the placement store. A call that etcd does not
// answer is repeated, on each endpoint in turn, for a few seconds.
type Store struct {
	pool    *pool
	cluster string
	level   *format.Current
	prefix  string
	log     *slog.Logger

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	healthy    atomic.Bool
	// full is set from a write that etcd refused at its quota until one that it took.
	full atomic.Bool
	// steward is nil on an external etcd.
	steward *steward

	// registering orders the writes of this node's own key.
	registering *semaphore.Weighted
	self        atomic.Pointer[registration]
	renewNow    chan struct{}

	refreshing *semaphore.Weighted
	refreshed  time.Time
	snapshot   atomic.Pointer[snapshot]
	graceUntil time.Time
}

// Dial returns a Store on an external etcd, without waiting for it.
func Dial(options Options, etcd External) *Store {
	connections := newPool(clientv3.Config{TLS: etcd.TLS, Username: etcd.User, Password: etcd.Password})
	connections.useRemote(etcd.Endpoints)
	s := newStore(options, connections)
	s.start()
	return s
}

func newStore(options Options, connections *pool) *Store {
	if options.Prefix == "" {
		options.Prefix = "/covey"
	}
	if options.Log == nil {
		options.Log = slog.Default()
	}
	s := &Store{
		pool:        connections,
		cluster:     options.Cluster,
		level:       cmp.Or(options.Level, format.At(format.Newest)),
		prefix:      strings.TrimSuffix(options.Prefix, "/") + "/",
		log:         options.Log,
		registering: semaphore.NewWeighted(1),
		refreshing:  semaphore.NewWeighted(1),
		renewNow:    make(chan struct{}, 1),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.self.Store(&registration{})
	s.snapshot.Store(&snapshot{changed: make(chan struct{})})
	return s
}

func (s *Store) start() {
	s.background.Go(s.follow)
	s.background.Go(s.keepAlive)
	s.background.Go(s.watchQuota)
}

// Close stops the Store, and its embedded member. It does not deregister.
func (s *Store) Close() {
	s.end()
	s.background.Wait()
	s.pool.close()
}

// Healthy reports whether etcd answered the last refresh or renewal.
func (s *Store) Healthy() bool { return s.healthy.Load() }

// Requests counts those that this node has sent to etcd, repeats included.
func (s *Store) Requests() uint64 { return s.pool.progress.attempts.Load() }

func (s *Store) noteHealth(err error) {
	switch was := s.healthy.Swap(err == nil); {
	case s.life.Err() != nil || !s.self.Load().wanted:
	case was && err != nil:
		s.log.Warn("placement store is unreachable: resident objects go on, others wait", "error", err)
	case !was && err == nil:
		s.log.Info("placement store is reachable again")
	}
}

func (s *Store) nodesPrefix() string     { return s.prefix + "v1/nodes/" }
func (s *Store) knownPrefix() string     { return s.prefix + "v1/known/" }
func (s *Store) leasesPrefix() string    { return s.prefix + "v1/leases/" }
func (s *Store) sequencesPrefix() string { return s.prefix + "v1/sequences/" }

type (
	conditions = []clientv3.Cmp
	steps      = []clientv3.Op
)

// txn runs a transaction that is safe to repeat.
func (s *Store) txn(ctx context.Context, op clientv3.Op) (*clientv3.TxnResponse, error) {
	return ask(ctx, s.pool, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.TxnResponse, error) {
		answer, err := etcd.Do(ctx, op)
		s.noteFull(err)
		return answer.Txn(), err
	})
}

func together(ops ...clientv3.Op) clientv3.Op { return clientv3.OpTxn(nil, ops, nil) }
