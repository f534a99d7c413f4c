// Package server runs one node as a process: it opens the data directory, the
// bucket and the placement store, starts the node, and serves its HTTP faces.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/health"
	"github.com/coveydb/covey/internal/maintain/scrub"
	"github.com/coveydb/covey/internal/many/migrate"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/react/timer"
	"github.com/coveydb/covey/internal/sql/method"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/tenant/policy"
)

const (
	bucketStartTimeout = 30 * time.Second
	drainTimeout       = 60 * time.Second
	// Calls that are still running have until facesTimeout after the stop began, and at least the shorter time.
	facesTimeout = 12 * time.Second
	// With no node to forward to, a call that waits will get no answer.
	lastNodeFacesTimeout = 2 * time.Second
)

// Server is a running node.
type Server struct {
	settings *config.Settings
	version  string
	log      *slog.Logger

	access    access
	metrics   *prometheus.Registry
	store     *store.Store
	bucket    bucket.Bucket
	cluster   cluster
	level     *format.Current
	placement *placement.Store
	node      *node.Node
	health    *health.Service
	visitor   *visit.Visitor

	policy         *policy.Store
	policyRequests *prometheus.CounterVec
	schemas        *migrate.Library
	methods        *method.Library
	timers         *timer.Service

	peerListener net.Listener
	front        *front
	// closers run in reverse.
	closers []func()
}

// Start returns once the node takes calls. It waits for the placement store
// until ctx ends, and meanwhile answers /healthz. The settings must be resolved.
func Start(ctx context.Context, settings *config.Settings, version string, log *slog.Logger, methods ...method.Any) (*Server, error) {
	library, err := method.NewLibrary(methods...)
	if err != nil {
		return nil, err
	}
	s := &Server{settings: new(*settings), version: version, log: log, methods: library}
	for _, step := range []func(context.Context) error{s.loadAccess, s.openStore, s.listen, s.openBucket, s.openPlacement, s.loadPolicy, s.startNode, s.keepLevel, s.keepMemory} {
		if err := step(ctx); err != nil {
			s.close()
			return nil, err
		}
	}
	log.Info("serving", "url", s.URL(), "peer", s.settings.Advertise, "id", s.placement.Self().ID.Short(),
		"cluster", s.cluster.ID, "bucket", settings.Bucket, "replicas", settings.Replicas, "version", version, "format_level", s.level.Level())
	return s, nil
}

// URL is where clients reach the node.
func (s *Server) URL() string { return s.settings.ClientURL }

// Failed yields the error that keeps the node from going on.
func (s *Server) Failed() <-chan error { return s.front.failed }

func (s *Server) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *Server) openStore(context.Context) (err error) {
	s.store, err = store.Open(store.Options{FS: fileSystem(), Dir: s.settings.DataDir, Sync: s.settings.ReplicaFsync, Log: s.log})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() {
		if err := s.store.Close(); err != nil {
			s.log.Error("cannot close the data directory cleanly", "error", err)
		}
	})
	return nil
}

func (s *Server) listen(context.Context) error {
	clients, err := net.Listen("tcp", s.settings.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	s.front = openFront(clients, s.settings.MaxConnections, s.access.clientTLS(), s.log)
	s.closers = append(s.closers, func() { s.front.server.Close() })

	if s.peerListener, err = net.Listen("tcp", s.settings.PeerListen); err != nil {
		return fmt.Errorf("--peer-listen: %w", err)
	}
	s.closers = append(s.closers, func() { s.peerListener.Close() })
	s.settings.Advertise = cmp.Or(s.settings.Advertise, s.dialAddress(s.settings.PeerListen, s.peerListener))
	scheme := "http://"
	if s.settings.TLSCert != "" {
		scheme = "https://"
	}
	s.settings.ClientURL = cmp.Or(s.settings.ClientURL, scheme+s.dialAddress(s.settings.Listen, clients))
	return s.access.checkPeerHost("--advertise", hostOf(s.settings.Advertise))
}

// dialHost is the host at which others reach what listens on an address.
func (s *Server) dialHost(listen string) string {
	if config.IsWildcard(listen) {
		return hostOf(s.settings.Advertise)
	}
	return hostOf(listen)
}

func (s *Server) dialAddress(listen string, listener net.Listener) string {
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return net.JoinHostPort(s.dialHost(listen), port)
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func (s *Server) openBucket(ctx context.Context) (err error) {
	s.front.awaiting("the bucket")
	ctx, cancel := context.WithTimeout(ctx, bucketStartTimeout)
	defer cancel()
	if s.bucket, err = bucket.Open(ctx, s.settings.Bucket); err == nil {
		err = bucket.Probe(ctx, s.bucket)
	}
	if err == nil {
		s.cluster, err = identify(ctx, s.bucket, s.settings.DataDir, s.settings.FormatHold())
	}
	if err != nil {
		return fmt.Errorf("--bucket %s: %w", s.settings.Bucket, err)
	}
	s.level = format.At(max(s.cluster.Version, format.First))
	if versioning := bucket.CheckVersioning(ctx, s.bucket); versioning.Expires {
		s.log.Info(versioning.Warning)
	} else if versioning.Warning != "" {
		s.log.Warn(versioning.Warning)
	}
	return nil
}

func (s *Server) startNode(ctx context.Context) (err error) {
	s.front.awaiting("the other nodes to reach it")
	s.metrics = s.newMetrics()
	s.methods.Level = s.level
	s.timers = timer.New(timer.Options{
		Library: s.methods, Tries: s.settings.CallTries, Blocked: func(name string) bool { return s.policy.Rules(name).BlockWrites }, Log: s.log,
	})
	options := node.Options{
		Methods: s.methods, Timers: s.timers,
		Settings: s.settings, Store: s.store, Bucket: s.bucket, Placement: s.placement, Level: s.level, PeerListener: s.peerListener,
		ClientURL: s.settings.ClientURL, Version: s.version, Policy: s.policy, Rules: s.policy.Rules, Preparer: s.schemas, Metrics: s.metrics, Log: s.log,
	}
	if peer := s.access.peer; peer != nil {
		options.PeerServerTLS, options.PeerClientTLS = peer.Server, peer.Client
	}
	if s.node, err = node.Start(ctx, options); err != nil {
		return err
	}
	s.closers = append(s.closers, s.node.Close)
	s.access.reportReloadsTo(s.node.Failures())
	s.followPolicy()
	s.health = health.New(s.node)
	s.visitor = visit.New(s.node)
	s.background(s.timers.Join(s.node, s.visitor))
	s.metrics.MustRegister(s.health, s.timers)
	s.background(func(ctx context.Context) { scrub.Run(ctx, s.store, s.node.Objects()) })
	s.front.open(s.routes())
	return nil
}

// Stop hands the node's objects over, lets its calls finish, and closes it. What
// cannot be handed over is still on disk and on the replicas, so it cannot fail.
func (s *Server) Stop() {
	s.log.Info("draining")
	s.front.leaving.Store(true)
	began := time.Now()
	if s.hasHeir() {
		s.drain()
		s.stopFaces(facesTimeout - time.Since(began))
	} else {
		s.stopFaces(0)
		s.drain()
	}
	s.close()
	s.log.Info("stopped")
}

// hasHeir reports whether another node would take this one's objects.
func (s *Server) hasHeir() bool {
	self := s.placement.Self().ID
	return slices.ContainsFunc(s.placement.Nodes(), func(n placement.Node) bool { return n.ID != self && n.TakesObjects() })
}

func (s *Server) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if err := s.node.Drain(ctx); err != nil {
		s.log.Warn("not every object was handed over; the rest will be taken over", "error", err)
	}
}

func (s *Server) stopFaces(timeout time.Duration) {
	if timeout < lastNodeFacesTimeout || !s.hasHeir() {
		timeout = lastNodeFacesTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := s.front.shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
		s.log.Warn("cut off the calls that were still running", "after", timeout)
	}
}

// background runs a task until the server closes.
func (s *Server) background(task func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	s.closers = append(s.closers, func() { stop(); running.Wait() })
}
