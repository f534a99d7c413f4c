package pki

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/background"
)

const reloadInterval = 10 * time.Second

// Pair is a certificate and its key, which follow their files, so that a
// renewal needs no restart.
type Pair struct {
	certFile, keyFile string

	mu      sync.Mutex
	current *tls.Certificate
	read    time.Time
	report  func(error)
}

// LoadPair reads a certificate and its key.
func LoadPair(certFile, keyFile string) (*Pair, error) {
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("read %s and %s: %w", certFile, keyFile, err)
	}
	return &Pair{certFile: certFile, keyFile: keyFile, current: &cert, read: time.Now()}, nil
}

// ReportTo has each later reading of the files noted. A nil Pair has none.
func (p *Pair) ReportTo(failures *background.Failures) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = func(err error) { failures.Note("reload the certificate "+p.certFile, "", err) }
}

// Current returns the newest certificate that loaded: halfway through a
// renewal the two files do not match.
func (p *Pair) Current() *tls.Certificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) > reloadInterval {
		p.read = time.Now()
		cert, err := tls.LoadX509KeyPair(p.certFile, p.keyFile)
		if err == nil {
			p.current = &cert
		}
		if p.report != nil {
			p.report(err)
		}
	}
	return p.current
}

// Server returns the settings of a server that shows the certificate.
func (p *Pair) Server() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.Current(), nil },
	}
}

// Client returns the settings of a client that trusts roots (if nil, the
// system's) and shows the certificate. A nil Pair shows none.
func (p *Pair) Client(roots *x509.CertPool) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	if p != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return p.Current(), nil }
	}
	return config
}

// LoadRoots reads a file of one or more CA certificates.
func LoadRoots(file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s has no PEM certificate", file)
	}
	return roots, nil
}

// Peer is a node's side of mutual TLS with the other nodes.
type Peer struct {
	*Pair
	Server, Client            *tls.Config
	CAFile, CertFile, KeyFile string
}

// LoadPeer reads a node's directory, and refuses a certificate that other nodes would.
func LoadPeer(dir string) (*Peer, error) {
	p := &Peer{CAFile: filepath.Join(dir, CAFile), CertFile: filepath.Join(dir, CertFile), KeyFile: filepath.Join(dir, KeyFile)}
	roots, err := LoadRoots(p.CAFile)
	if err != nil {
		return nil, err
	}
	if p.Pair, err = LoadPair(p.CertFile, p.KeyFile); err != nil {
		return nil, err
	}
	if err := verify(p.Current(), roots); err != nil {
		return nil, fmt.Errorf("%s: %w", p.CertFile, err)
	}
	p.Server, p.Client = p.Pair.Server(), p.Pair.Client(roots)
	p.Server.ClientAuth, p.Server.ClientCAs = tls.RequireAndVerifyClientCert, roots
	p.Server.MinVersion, p.Client.MinVersion = tls.VersionTLS13, tls.VersionTLS13
	return p, nil
}

func verify(cert *tls.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, der := range cert.Certificate[1:] {
		parsed, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		intermediates.AddCert(parsed)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			return err
		}
	}
	return nil
}
