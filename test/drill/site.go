package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coveydb/covey/internal/storage/disk/faulty"
	"github.com/coveydb/covey/test/cluster"
)

// servingMark is in the line, with its id, that a node logs when it has started.
const servingMark = "msg=serving"

// site is the processes of one seed, and their bucket.
type site struct {
	*cluster.Cluster
	credentials
	net   network
	hosts []*host
	s3    http.Handler
	gates []*gate
	// etcd has the members of an external etcd, or else the nodes.
	etcd      []*cluster.Node
	endpoints []string
	peerAddrs []string
	// described is every node, also the one that restores from the bucket.
	described []*cluster.Node
}

// host is a node with what the drill knows of it. One fault at a time has its process.
type host struct {
	*cluster.Node
	index int
	zone  string
	gate  *gate
	// doors have the admin's token.
	doors
	// clock is nil unless clocks jump.
	clock *wallClock
	// upgrade is nil unless the node is of the last release, and then changes it to this build.
	upgrade atomic.Pointer[func()]
	// ownDamage is what it ran into before that.
	ownDamage []ownDamage
	launched  atomic.Pointer[time.Time]
	// logged is the size of the log at the last launch.
	logged int
	// stopped is set if the drill has ended the process since then.
	stopped bool
}

func (s *site) start(ctx context.Context, binary, release, dir string, p profile) (err error) {
	if p.has(withTLS) {
		if s.credentials, err = newCredentials(filepath.Join(dir, "credentials")); err != nil {
			return err
		}
	}
	// With no nodes, this only reserves ports.
	if s.Cluster, err = cluster.Start(ctx, cluster.Options{Binary: binary, Dir: dir, Embedded: true, Token: s.adminToken, TLS: s.clientTLS}); err != nil {
		return err
	}
	if s.s3, err = newS3(); err != nil {
		return err
	}
	for i := range p.nodes {
		if err := s.addHost(ctx, i, release, p); err != nil {
			return err
		}
	}
	if p.embedded {
		s.embedEtcd()
	} else if err := s.startEtcd(); err != nil {
		return err
	}
	for _, h := range s.hosts {
		if err := h.launch(); err != nil {
			return err
		}
	}
	if p.embedded {
		// The first node founded etcd. Once wiped, it must join like any other.
		s.hosts[0].Flags = append(s.hosts[0].Flags, "--join", strings.Join(s.endpoints[1:], ","))
	}
	return s.AwaitLinked(ctx)
}

func (s *site) address(host string) string { return net.JoinHostPort(host, port(s.FreeAddress())) }

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func (s *site) newGate() (*gate, error) {
	g, err := openGate(s.s3, s.address(s.net.hub()))
	if err == nil {
		s.gates = append(s.gates, g)
	}
	return g, err
}

// describe returns a node that listens on a host, and is not yet told of etcd.
func (s *site) describe(name, host string, g *gate) (*cluster.Node, error) {
	scheme, flags, err := s.protect(name, host)
	if err != nil {
		return nil, err
	}
	listen := s.address(host)
	n := &cluster.Node{
		Name: name, URL: scheme + "://" + listen, Dir: filepath.Join(s.Dir, name), LogPath: filepath.Join(s.Dir, name+".log"),
		Command: []string{s.Binary}, Env: g.Env(), Token: s.adminToken, HTTP: s.newHTTPClient(),
		Flags: append(flags, "--listen", listen, "--peer-listen", s.address(host), "--bucket", g.URL(bucketPrefix)),
	}
	s.described = append(s.described, n)
	return n, nil
}

func (s *site) addHost(ctx context.Context, i int, release string, p profile) (err error) {
	h := &host{index: i, zone: p.zoneOf(i)}
	if h.gate, err = s.newGate(); err != nil {
		return err
	}
	if h.Node, err = s.describe(fmt.Sprintf("n%d", i+1), s.net.host(i), h.gate); err != nil {
		return err
	}
	if h.doors, err = s.openDoors(ctx, h, s.adminToken); err != nil {
		return err
	}
	s.hosts, s.Nodes, s.peerAddrs = append(s.hosts, h), append(s.Nodes, h.Node), append(s.peerAddrs, h.Flag("--peer-listen"))
	h.Env = slices.Concat(h.Env, p.env, []string{faulty.EnvDir + "=" + h.Dir})
	// The release knows no zones.
	thisBuild := func() {
		if h.Command = s.net.wrap(i, s.Binary); p.zoned() {
			h.Flags = append(h.Flags, "--zone", h.zone)
		}
	}
	h.Command = s.net.wrap(i, release)
	if h.upgrade.Store(&thisBuild); !p.has(withUpgrade) {
		h.install()
	}
	if p.has(withClocks) {
		path := h.Dir + ".clock"
		h.Env = append(h.Env, envClock+"="+path)
		h.clock, err = openWallClock(path)
	}
	return err
}

func (s *site) embedEtcd() {
	s.etcd = s.Nodes
	for i := range s.hosts {
		s.endpoints = append(s.endpoints, s.address(s.net.host(i)))
	}
	for i, h := range s.hosts {
		if h.Flags = append(h.Flags, "--placement-listen", s.endpoints[i]); i > 0 {
			h.Flags = append(h.Flags, "--join", strings.Join(slices.Concat(s.endpoints[:i], s.endpoints[i+1:]), ","))
		}
	}
}

func (s *site) startEtcd() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var members []string
	for i := range 3 {
		name, listen, peerAddr := fmt.Sprintf("etcd%d", i+1), s.address(s.net.hub()), s.FreeAddress()
		members, s.endpoints = append(members, name+"=http://"+peerAddr), append(s.endpoints, listen)
		s.etcd = append(s.etcd, &cluster.Node{
			Name: name, Dir: filepath.Join(s.Dir, name), LogPath: filepath.Join(s.Dir, name+".log"),
			Command: []string{self}, Flags: []string{"--listen", listen, "--peer-listen", peerAddr},
		})
	}
	for _, member := range s.etcd {
		member.Flags = append(member.Flags, "--members", strings.Join(members, ","))
		if err := member.Launch(); err != nil {
			return err
		}
	}
	for _, h := range s.hosts {
		h.Flags = append(h.Flags, "--placement", strings.Join(s.endpoints, ","))
	}
	return nil
}

func (s *site) close() {
	for _, member := range s.etcd {
		member.Kill()
	}
	for _, h := range s.hosts {
		h.closeDoors()
		if h.clock != nil {
			h.clock.close()
		}
	}
	for _, g := range s.gates {
		g.server.Close()
	}
	if s.Cluster != nil {
		s.Close()
	}
}

func (h *host) launch() error {
	h.logged, h.stopped = len(h.Log()), false
	h.launched.Store(new(time.Now()))
	return h.Launch()
}

// crashed reports whether the node ended by itself after it had begun to serve.
// A start may fail, as when the bucket does not answer.
func (h *host) crashed() bool {
	return !h.stopped && !h.Running() && strings.Contains(h.Log()[h.logged:], servingMark)
}

func (h *host) kill() {
	h.stopped = h.stopped || h.Running()
	h.Kill()
}

// terminate is a clean stop, which must end with status 0.
func (h *host) terminate(ctx context.Context) error {
	if h.stopped = true; !h.Running() {
		return nil
	}
	return h.Terminate(ctx)
}

// revive waits until the node is ready, and starts it as often as it takes.
func (h *host) revive(ctx context.Context) (err error) {
	h.Signal(syscall.SIGCONT)
	waitErr := cluster.Await(ctx, h.Name+" is ready", func() bool {
		if h.outdated() {
			h.kill()
			h.stopped = true
			h.install()
		}
		if h.crashed() {
			err = fmt.Errorf("%s exited by itself", h.Name)
		} else if !h.Running() {
			err = h.launch()
			sleep(ctx, 200*time.Millisecond)
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, notReady := h.Get(ctx, "/readyz")
		return err != nil || notReady == nil
	})
	if err != nil {
		return err
	}
	return waitErr
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
