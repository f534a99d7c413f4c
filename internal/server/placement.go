package server

import (
	"context"
	"crypto/x509"
	"fmt"
	"path/filepath"

	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
)

func (s *Server) openPlacement(ctx context.Context) (err error) {
	s.front.awaiting("etcd to have a quorum")
	options := placement.Options{Cluster: s.cluster.ID, Level: s.level, Prefix: s.settings.PlacementPrefix, Log: s.log}
	if s.settings.Placement != nil {
		s.placement, err = s.dialPlacement(options)
	} else {
		s.placement, err = s.embedPlacement(ctx, options)
	}
	if err != nil {
		return err
	}
	s.closers = append(s.closers, s.placement.Close)
	if err := placement.Await(ctx, s.log, func() error { return s.placement.Adopt(ctx) }); err != nil {
		return err
	}
	// Only now, so that a start with the wrong bucket leaves the directory free for the right one.
	return s.cluster.bind(s.settings.DataDir)
}

func (s *Server) dialPlacement(options placement.Options) (_ *placement.Store, err error) {
	var roots *x509.CertPool
	if s.settings.PlacementCA != "" {
		if roots, err = pki.LoadRoots(s.settings.PlacementCA); err != nil {
			return nil, fmt.Errorf("--placement-ca: %w", err)
		}
	}
	if s.settings.PlacementCert != "" {
		if s.access.placement, err = pki.LoadPair(s.settings.PlacementCert, s.settings.PlacementKey); err != nil {
			return nil, fmt.Errorf("--placement-cert: %w", err)
		}
	}
	etcd := placement.External{Endpoints: hostPorts(s.settings.Placement), User: s.settings.PlacementUser, Password: s.settings.PlacementPassword}
	if s.settings.PlacementTLS() {
		etcd.TLS = s.access.placement.Client(roots)
	}
	return placement.Dial(options, etcd), nil
}

func (s *Server) embedPlacement(ctx context.Context, options placement.Options) (*placement.Store, error) {
	embedded := placement.Embedded{
		Dir:    filepath.Join(s.settings.DataDir, "placement"),
		Listen: s.settings.PlacementListen,
		Join:   hostPorts(s.settings.Join),
		Bucket: s.bucket,
		TLS:    s.access.peer,
	}
	// A member on loopback would be out of reach of a remote node's cluster.
	if embedded.Listen == "" && !s.settings.Remote() {
		embedded.Listen = "127.0.0.1:0"
	}
	if embedded.Listen != "" {
		embedded.Host = s.dialHost(embedded.Listen)
		if err := s.access.checkPeerHost("--placement-listen", embedded.Host); err != nil {
			return nil, err
		}
	}
	return placement.Embed(ctx, options, embedded)
}

func hostPorts(endpoints []string) (addresses []string) {
	for _, endpoint := range endpoints {
		addresses = append(addresses, config.HostPort(endpoint))
	}
	return addresses
}
