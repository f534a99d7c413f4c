package server

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/cluster/pki"
)

// access holds the node's keys. Each is nil if its setting is empty.
type access struct {
	tokens    *auth.Verifier
	clients   *pki.Pair
	placement *pki.Pair
	peer      *pki.Peer
}

func (s *Server) loadAccess(context.Context) (err error) {
	if s.settings.AuthKeys != "" {
		if s.access.tokens, err = auth.Load(s.settings.AuthKeys); err != nil {
			return fmt.Errorf("--auth-keys: %w", err)
		}
	}
	if s.settings.TLSCert != "" {
		if s.access.clients, err = pki.LoadPair(s.settings.TLSCert, s.settings.TLSKey); err != nil {
			return fmt.Errorf("--tls-cert: %w", err)
		}
	}
	if s.settings.PeerCerts != "" {
		if s.access.peer, err = pki.LoadPeer(s.settings.PeerCerts); err != nil {
			return fmt.Errorf("--peer-certs: %w", err)
		}
	}
	return nil
}

func (a *access) reportReloadsTo(failures *background.Failures) {
	a.clients.ReportTo(failures)
	a.placement.ReportTo(failures)
	if a.peer != nil {
		a.peer.ReportTo(failures)
	}
}

func (a *access) clientTLS() *tls.Config {
	if a.clients == nil {
		return nil
	}
	return a.clients.Server()
}

// checkPeerHost refuses a host at which other nodes would reject this one's certificate.
func (a *access) checkPeerHost(flag, host string) error {
	if a.peer == nil {
		return nil
	}
	if err := a.peer.Current().Leaf.VerifyHostname(host); err != nil {
		return fmt.Errorf("%s does not match --peer-certs: %w", flag, err)
	}
	return nil
}
