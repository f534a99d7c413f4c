// Package pki makes a cluster's certificates, and loads them for TLS.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// The files of a CA's directory, and of a node's. A node's are named as in a
// Kubernetes TLS secret.
const (
	CAFile    = "ca.crt"
	CAKeyFile = "ca.key"
	CertFile  = "tls.crt"
	KeyFile   = "tls.key"
)

const (
	caLifetime = 20 * 365 * 24 * time.Hour
	clockSkew  = time.Hour
)

// CA signs nodes' certificates.
type CA struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
	// Created says that OpenCA made it.
	Created bool
}

// OpenCA returns the CA in dir. It makes one only if dir has neither of its files.
func OpenCA(dir string) (*CA, error) {
	certPath, keyPath := filepath.Join(dir, CAFile), filepath.Join(dir, CAKeyFile)
	created := missing(certPath) && missing(keyPath)
	if created {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "Covey CA " + rand.Text()[:8]},
			IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true,
			KeyUsage: x509.KeyUsageCertSign,
		}
		if err := (&CA{}).sign(template, caLifetime, certPath, keyPath); err != nil {
			return nil, err
		}
	}
	pair, err := tls.LoadX509KeyPair(certPath, keyPath)
	if err != nil {
		return nil, fmt.Errorf("read the CA in %s: %w", dir, err)
	}
	if !pair.Leaf.IsCA {
		return nil, fmt.Errorf("%s is not a CA's certificate", certPath)
	}
	return &CA{pair.Leaf, pair.PrivateKey, created}, nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9][A-Za-z0-9_-]{0,62}(\.[A-Za-z0-9_-]{1,63})*$`)

// CheckHost refuses what is neither an IP address nor a DNS name.
func CheckHost(host string) error {
	if net.ParseIP(host) == nil && (len(host) > 253 || !hostName.MatchString(host)) {
		return fmt.Errorf("%q is not a host name or an IP address (give no scheme or port)", host)
	}
	return nil
}

// Issue writes a node's directory: a new key, its certificate for hosts, and the
// CA's certificate. The certificate serves both ends of a connection.
func (ca *CA) Issue(dir string, hosts []string, lifetime time.Duration) error {
	template := &x509.Certificate{
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		Subject:     pkix.Name{CommonName: "Covey node"},
	}
	for _, host := range hosts {
		if err := CheckHost(host); err != nil {
			return err
		}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if err := ca.sign(template, lifetime, filepath.Join(dir, CertFile), filepath.Join(dir, KeyFile)); err != nil {
		return err
	}
	return writePEM(filepath.Join(dir, CAFile), "CERTIFICATE", ca.cert.Raw, 0o644)
}

// HostsOf lists the names and addresses in the certificate of a node's directory, if it has one.
func HostsOf(dir string) []string {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, CertFile), filepath.Join(dir, KeyFile))
	if err != nil {
		return nil
	}
	hosts := pair.Leaf.DNSNames
	for _, ip := range pair.Leaf.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

// sign makes a key and its certificate. The zero CA has the key sign for itself.
func (ca *CA) sign(template *x509.Certificate, lifetime time.Duration, certPath, keyPath string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), time.Now().Add(lifetime)
	parent, signer := ca.cert, ca.key
	if parent == nil {
		parent, signer = template, key
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := writePEM(keyPath, "PRIVATE KEY", encodedKey, 0o600); err != nil {
		return err
	}
	return writePEM(certPath, "CERTIFICATE", cert, 0o644)
}

func writePEM(path, kind string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), mode)
}
