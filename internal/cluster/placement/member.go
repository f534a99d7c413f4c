package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
)

const (
	heartbeatMillis     = 50
	electionMillis      = 500
	defaultQuotaBytes   = 2 << 30
	handOverLeadTimeout = time.Second
	stopTimeout         = 3 * time.Second
)

// etcd keeps two files of this size ready, 64 MB each unless told otherwise.
func init() { wal.SegmentSizeBytes = 8 << 20 }

type memberConfig struct {
	dir, name, token string
	url              url.URL
	tls              transport.TLSInfo
	// peers is etcd's "NAME=URL,...", for a member's first start in a cluster that exists.
	peers      string
	quotaBytes int64
	log        *slog.Logger
}

// member is a running etcd server. It has no listener of its own: see gate.
type member struct {
	etcd *embed.Etcd
	raft http.Handler
	api  *grpc.Server
	// life ends, with a cause, when etcd stops or gives up.
	life context.Context
	// newcomer is set on a member's first run in a cluster that exists.
	newcomer bool
	// bytes is the size of its database at the last look. To ask etcd would wait for a defragmentation.
	bytes atomic.Int64
}

func (c memberConfig) embed(logger *zap.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir, cfg.InitialClusterToken = c.name, c.dir, c.token
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	cfg.AdvertisePeerUrls, cfg.AdvertiseClientUrls = []url.URL{c.url}, []url.URL{c.url}
	cfg.InitialCluster = c.name + "=" + c.url.String()
	if c.peers != "" {
		cfg.InitialCluster, cfg.ClusterState = c.peers, embed.ClusterStateFlagExisting
	}
	cfg.PeerTLSInfo = c.tls
	cfg.TickMs, cfg.ElectionMs = heartbeatMillis, electionMillis
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1m"
	cfg.QuotaBackendBytes = cmp.Or(c.quotaBytes, defaultQuotaBytes)
	// The check makes each join wait five seconds. Joining as a learner is as safe.
	cfg.StrictReconfigCheck = false
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)
	return cfg
}

func startMember(c memberConfig) (*member, error) {
	life, end := context.WithCancelCause(context.Background())
	giveUp := abandon(end)
	logger := zap.New(quietCore{c.log}, zap.WithFatalHook(giveUp), zap.WithPanicHook(giveUp))
	started := make(chan *member, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // As etcd does on some damaged files.
				end(fmt.Errorf("panic: %v", cause))
			}
		}()
		etcd, err := embed.StartEtcd(c.embed(logger))
		if err != nil {
			end(err)
			return
		}
		started <- &member{etcd: etcd, raft: etcdhttp.NewPeerHandler(logger, etcd.Server), api: v3rpc.Server(etcd.Server, nil, nil), life: life, newcomer: c.peers != ""}
		<-etcd.Server.StoppingNotify()
		end(errMemberStopped)
	}()
	select {
	case m := <-started:
		return m, nil
	case <-life.Done():
		return nil, fmt.Errorf("start etcd: %w", context.Cause(life))
	}
}

var errMemberStopped = errors.New("etcd stopped, or was removed from its cluster")

func (m *member) hasLeader() bool { return m.life.Err() == nil && m.etcd.Server.Leader() != 0 }

func (m *member) leads() bool { return m.etcd.Server.Leader() == m.etcd.Server.MemberID() }

// removed reports whether the member has heard of its own removal. etcd stops by itself only a second later.
func (m *member) removed() bool { return m.etcd.Server.IsIDRemoved(uint64(m.etcd.Server.MemberID())) }

// votes is false for a learner.
func (m *member) votes() bool {
	select {
	case <-m.etcd.Server.ReadyNotify():
	default:
		if m.newcomer {
			return false // Until it has replayed the log, it takes every member for a voter.
		}
	}
	self := m.etcd.Server.Cluster().Member(m.etcd.Server.MemberID())
	return self != nil && !self.IsLearner
}

// voters returns the addresses of the members that vote, in order.
func (m *member) voters() (addresses []string) {
	for _, other := range m.etcd.Server.Cluster().Members() {
		if !other.IsLearner {
			addresses = append(addresses, addressOf(other.PeerURLs))
		}
	}
	slices.Sort(addresses)
	return addresses
}

func addressOf(urls []string) string {
	_, address, _ := strings.Cut(strings.Join(urls, ""), "://")
	return address
}

// stop waits only so long: when all nodes stop at once there is nobody to hand
// the lead to, and an etcd that gave up never finishes stopping.
func (m *member) stop() {
	hurry := time.AfterFunc(handOverLeadTimeout, m.etcd.Server.HardStop)
	defer hurry.Stop()
	stopped := make(chan struct{})
	go func() {
		m.etcd.Close()
		m.api.Stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(stopTimeout):
	}
}

// abandon takes the place of etcd's exits and panics, as on a full disk. They
// would end the node, whose resident objects do not need etcd.
type abandon context.CancelCauseFunc

func (end abandon) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	end(fmt.Errorf("%s %v", entry.Message, fieldMap(fields)))
	select {} // The code that follows etcd's call assumes that it does not return.
}

// quietCore passes etcd's warnings and errors on as debug lines. Most are
// routine, such as one for each attempt to reach a dead member; what matters is
// logged once by the code that acts on it.
type quietCore struct{ log *slog.Logger }

func (c quietCore) With([]zapcore.Field) zapcore.Core { return c }
func (c quietCore) Sync() error                       { return nil }

func (c quietCore) Enabled(level zapcore.Level) bool {
	return level >= zapcore.WarnLevel && c.log.Enabled(context.Background(), slog.LevelDebug)
}

func (c quietCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c quietCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.log.Debug("etcd: "+entry.Message, "fields", fieldMap(fields))
	return nil
}

func fieldMap(fields []zapcore.Field) map[string]any {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	return encoder.Fields
}
