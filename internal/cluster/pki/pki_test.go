package pki

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func issue(t *testing.T, caDir, dir string, lifetime time.Duration, hosts ...string) {
	t.Helper()
	ca, err := OpenCA(caDir)
	if err == nil {
		err = ca.Issue(dir, hosts, lifetime)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func newPeer(t *testing.T, caDir string, hosts ...string) *Peer {
	t.Helper()
	dir := t.TempDir()
	issue(t, caDir, dir, time.Hour, hosts...)
	peer, err := LoadPeer(dir)
	if err != nil {
		t.Fatal(err)
	}
	return peer
}

// admitted reports whether the server's end of a handshake succeeds.
func admitted(t *testing.T, server, client *tls.Config) bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := tls.Dial("tcp", listener.Addr().String(), client); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}
	}()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	return tls.Server(conn, server).Handshake() == nil
}

func TestOnlyTheClustersNodesAreAdmitted(t *testing.T) {
	ca := t.TempDir()
	a, b, stranger := newPeer(t, ca, "127.0.0.1"), newPeer(t, ca, "b.example"), newPeer(t, t.TempDir(), "127.0.0.1")
	for name, c := range map[string]struct {
		server, client *tls.Config
		want           bool
	}{
		"same CA":             {a.Server, b.Client, true},
		"no certificate":      {a.Server, &tls.Config{RootCAs: a.Client.RootCAs}, false},
		"another CA's client": {a.Server, stranger.Pair.Client(a.Client.RootCAs), false},
		"another CA's server": {stranger.Pair.Server(), a.Client, false},
		"another host's name": {b.Server, a.Client, false},
	} {
		if got := admitted(t, c.server, c.client); got != c.want {
			t.Errorf("%s: admitted is %v", name, got)
		}
	}
}

func TestRenewalNeedsNoRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := t.TempDir()
		peer := newPeer(t, ca, "old.example")
		issue(t, ca, filepath.Dir(peer.CertFile), time.Hour, "new.example")
		time.Sleep(2 * reloadInterval)
		if err := peer.Current().Leaf.VerifyHostname("new.example"); err != nil {
			t.Fatal(err)
		}
		os.Remove(peer.KeyFile)
		time.Sleep(2 * reloadInterval)
		if peer.Current() == nil {
			t.Fatal("a broken renewal dropped the certificate in use")
		}
	})
}

func TestBadInputIsRefused(t *testing.T) {
	ca, expired := t.TempDir(), t.TempDir()
	issue(t, ca, expired, -time.Minute, "a")
	if _, err := LoadPeer(expired); err == nil {
		t.Error("an expired certificate loaded")
	}
	os.Remove(filepath.Join(ca, CAKeyFile))
	if _, err := OpenCA(ca); err == nil {
		t.Error("a CA with no key was replaced")
	}
	for _, host := range []string{"", "a:8080", "https://a", "../a", "a b", "a..b"} {
		if CheckHost(host) == nil {
			t.Errorf("host %q passed", host)
		}
	}
}
