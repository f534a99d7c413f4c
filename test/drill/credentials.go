package main

import (
	"crypto/ed25519"
	"crypto/tls"
	"os"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/cluster/pki"
)

// credentials are a cluster's CA and its key for tokens. The zero value is for a cluster that has neither.
type credentials struct {
	dir string
	ca  *pki.CA
	key ed25519.PrivateKey
	// clientTLS is a client's, and peerTLS reaches embedded etcd.
	clientTLS, peerTLS *tls.Config
	adminToken         string
}

func newCredentials(dir string) (c credentials, err error) {
	c.dir = dir
	if c.ca, err = pki.OpenCA(dir); err != nil {
		return c, err
	}
	own, err := c.issue("drill", "127.0.0.1")
	if err != nil {
		return c, err
	}
	peer, err := pki.LoadPeer(own)
	if err != nil {
		return c, err
	}
	c.peerTLS, c.clientTLS = peer.Client, &tls.Config{RootCAs: peer.Client.RootCAs}
	if c.key, err = c.newKey(); err != nil {
		return c, err
	}
	c.adminToken, err = auth.Mint(c.key, auth.Scope{Admin: true})
	return c, err
}

func (c credentials) publicKeyPath() string { return filepath.Join(c.dir, "token.pub") }

func (c credentials) newKey() (ed25519.PrivateKey, error) {
	private, public, err := auth.GenerateKey()
	if err != nil {
		return nil, err
	}
	privatePath := filepath.Join(c.dir, "token.key")
	for path, pem := range map[string][]byte{privatePath: private, c.publicKeyPath(): public} {
		if err := os.WriteFile(path, pem, 0o600); err != nil {
			return nil, err
		}
	}
	return auth.LoadPrivateKey(privatePath)
}

func (c credentials) issue(name, host string) (dir string, err error) {
	dir = filepath.Join(c.dir, name)
	return dir, c.ca.Issue(dir, []string{host}, 30*24*time.Hour)
}

// protect returns a node's scheme and flags. With no --insecure, a node in a namespace starts only if every port is protected.
func (c credentials) protect(name, host string) (scheme string, flags []string, err error) {
	if c.ca == nil {
		return "http", []string{"--insecure"}, nil
	}
	dir, err := c.issue(name, host)
	return "https", []string{
		"--auth-keys", c.publicKeyPath(), "--peer-certs", dir,
		"--tls-cert", filepath.Join(dir, pki.CertFile), "--tls-key", filepath.Join(dir, pki.KeyFile),
	}, err
}
