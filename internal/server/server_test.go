package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type testNode struct {
	*Server
	t      *testing.T
	stop   func()
	client *http.Client
	token  string
}

func tryStart(ctx context.Context, t *testing.T, args ...string) (*testNode, error) {
	settings, flags := config.Default(), pflag.NewFlagSet("serve", pflag.PanicOnError)
	settings.AddFlags(flags)
	_ = flags.Parse(append([]string{"--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0"}, args...))
	if err := settings.Resolve(flags, func(string) string { return "" }); err != nil {
		return nil, err
	}
	s, err := Start(ctx, settings, "test", slog.New(slog.NewTextHandler(t.Output(), nil)).With("self", settings.Name))
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if s.access.peer != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: s.access.peer.Client.RootCAs}
	}
	n := &testNode{Server: s, t: t, stop: sync.OnceFunc(s.Stop), client: &http.Client{Transport: transport}}
	t.Cleanup(n.stop)
	return n, nil
}

func start(t *testing.T, args ...string) *testNode {
	t.Helper()
	n, err := tryStart(t.Context(), t, args...)
	check(t, err)
	return n
}

func wantRefusal(t *testing.T, words string, args ...string) {
	t.Helper()
	if _, err := tryStart(t.Context(), t, args...); err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("start with %v: %v; want an error with %q", args, err, words)
	}
}

// send makes a GET, or with a body a POST. headers are names and values in turn.
func (n *testNode) send(path, body string, headers ...string) (int, string) {
	request := must(http.NewRequest(http.MethodGet, n.URL()+path, strings.NewReader(body)))
	if body != "" {
		request.Method = http.MethodPost
	}
	if n.token != "" {
		request.Header.Set("Authorization", "Bearer "+n.token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := n.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (n *testNode) want(status int, words, path, body string, headers ...string) {
	n.t.Helper()
	if got, text := n.send(path, body, headers...); got != status || !strings.Contains(text, words) {
		n.t.Fatalf("%s %s %v: %d %.300s; want %d with %q", path, body, headers, got, text, status, words)
	}
}

func (n *testNode) sql(sql, words string) {
	n.t.Helper()
	n.want(http.StatusOK, words, "/db/t/sql", fmt.Sprintf(`{"sql": %q}`, sql))
}

func (n *testNode) await(words, path string) {
	n.t.Helper()
	for deadline, tick := time.Now().Add(time.Minute), time.Tick(10*time.Millisecond); time.Now().Before(deadline); <-tick {
		if got, text := n.send(path, ""); got == http.StatusOK && strings.Contains(text, words) {
			return
		}
	}
	n.t.Fatalf("%s never gave 200 with %q", path, words)
}

func TestLoneNodeKeepsItsDataAndItsBucket(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n := start(t, "--data-dir", dir)
	n.sql("CREATE TABLE t AS SELECT 'kept' AS x", "")
	wantRefusal(t, "in use", "--data-dir", dir)
	n.stop()

	other := start(t)
	wantRefusal(t, "belongs to cluster "+other.cluster.ID, "--data-dir", dir, "--bucket", other.settings.Bucket)
	wantRefusal(t, "holds no cluster", "--data-dir", dir, "--bucket", "file://"+t.TempDir())
	start(t, "--data-dir", dir).sql("SELECT x FROM t", "kept")
}

func TestAnotherClustersEtcdIsRefused(t *testing.T) {
	t.Parallel()
	etcd := must(placement.StartLocal(t.Context(), t.TempDir(), "127.0.0.1:0", slog.Default()))
	t.Cleanup(etcd.Close)
	first, dir := start(t, "--placement", etcd.Endpoint), t.TempDir()
	wantRefusal(t, "share one --bucket", "--data-dir", dir, "--placement", etcd.Endpoint)
	start(t, "--data-dir", dir, "--placement", "http://"+etcd.Endpoint, "--bucket", first.settings.Bucket).await(`"nodes":2`, "/readyz")
	start(t, "--placement", etcd.Endpoint, "--placement-prefix", "/second").want(http.StatusOK, `"nodes":1`, "/readyz", "")
}

func TestNodeThatWaitsForEtcdIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	address, result := buckettest.FreeAddress(t), make(chan error)
	go func() {
		_, err := tryStart(ctx, t, "--listen", address, "--placement", silent.Addr().String())
		result <- err
	}()
	n := &testNode{Server: &Server{settings: &config.Settings{ClientURL: "http://" + address}}, t: t, client: http.DefaultClient}
	n.await("alive", "/healthz")
	n.want(http.StatusServiceUnavailable, "UNAVAILABLE", "/readyz", "")
	if cancel(); <-result == nil {
		t.Fatal("the node started")
	}
}

// B4.
func TestStoreThatIgnoresConditionsIsRefused(t *testing.T) {
	s3 := buckettest.FakeS3(t)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("If-Match")
		s3.ServeHTTP(w, r)
	}))
	defer store.Close()
	endpoint := buckettest.Endpoint(store.URL)
	for _, variable := range endpoint.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	wantRefusal(t, "ignores conditional writes", "--bucket", endpoint.URL("p"))
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	n := start(t)
	for _, path := range []string{"/db/t/v2", "/metrics", "/debug/pprof/"} {
		n.want(http.StatusOK, "", path, "")
		n.want(http.StatusForbidden, "another site", path, "", "Origin", "https://other.example")
		n.want(http.StatusForbidden, "other.example", path, "", "Host", "other.example")
	}
}

func TestConnectionLimitIsNamed(t *testing.T) {
	t.Parallel()
	n := start(t, "--limit-connections", "1")
	held := must(net.Dial("tcp", strings.TrimPrefix(n.URL(), "http://")))
	defer held.Close()
	fmt.Fprint(held, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	must(bufio.NewReader(held).ReadString('\n'))
	n.want(http.StatusServiceUnavailable, "LIMIT_CONNECTIONS", "/db/t/sql", `{"sql": "SELECT 1"}`)
	n.want(http.StatusOK, "covey_client_connections 1", "/metrics", "")
	held.Close()
	n.await("ready", "/readyz")
}

// secured returns the flags for TLS and tokens, and a way to mint tokens.
func secured(t *testing.T, host string) ([]string, func(auth.Scope) string) {
	dir := t.TempDir()
	certs, keyFile, publicFile := filepath.Join(dir, "node"), filepath.Join(dir, "key"), filepath.Join(dir, "pub")
	check(t, must(pki.OpenCA(dir)).Issue(certs, []string{host}, time.Hour))
	private, public, err := auth.GenerateKey()
	check(t, err)
	check(t, os.WriteFile(keyFile, private, 0o600))
	check(t, os.WriteFile(publicFile, public, 0o600))
	flags := []string{"--auth-keys", publicFile, "--peer-certs", certs, "--tls-cert", filepath.Join(certs, pki.CertFile), "--tls-key", filepath.Join(certs, pki.KeyFile)}
	return flags, func(scope auth.Scope) string { return must(auth.Mint(must(auth.LoadPrivateKey(keyFile)), scope)) }
}

func TestCertificateForAnotherHostIsRefused(t *testing.T) {
	t.Parallel()
	flags, _ := secured(t, "other.example")
	wantRefusal(t, "--advertise does not match --peer-certs", flags...)
}

func TestSecuredClusterHandsOverAndStopsAtOnce(t *testing.T) {
	t.Parallel()
	flags, mint := secured(t, "127.0.0.1")
	flags = append(flags, "--bucket", "file://"+t.TempDir())
	join := func(name string) *testNode {
		n := start(t, append([]string{"--name", name}, flags...)...)
		n.token = mint(auth.Scope{Admin: true})
		return n
	}
	a, b, c := join("a"), join("b"), join("c")
	a.await(`"nodes":3`, "/readyz")
	a.sql("CREATE TABLE t AS SELECT 'kept' AS x", "")
	wantNamedMetricsToExist(a)

	for token, status := range map[string]int{"": http.StatusUnauthorized, mint(auth.Scope{All: true}): http.StatusForbidden} {
		stranger := *a
		stranger.token = token
		stranger.want(status, "", "/metrics", "")
		stranger.want(status, "", "/debug/pprof/heap", "")
		stranger.want(http.StatusOK, "", "/readyz", "")
	}
	noCertificate := must(tls.Dial("tcp", a.settings.Advertise, &tls.Config{RootCAs: a.access.peer.Client.RootCAs, NextProtos: []string{"h2"}}))
	defer noCertificate.Close()
	if _, err := noCertificate.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
		t.Fatalf("a peer with no certificate: %v", err)
	}

	a.stop()
	b.sql("UPDATE t SET x = x || ' twice' RETURNING x", "kept twice")
	var stopping sync.WaitGroup
	stopping.Go(b.stop)
	stopping.Go(c.stop)
	stopping.Wait()

	// Every disk, and etcd with them, is gone. Only the bucket is left.
	join("d").sql("SELECT x FROM t", "kept twice")
}

func wantNamedMetricsToExist(n *testNode) {
	_, metrics := n.send("/metrics", "")
	names := `\bcovey_[a-z_]+`
	if runtime.GOOS == "linux" {
		names = `\b(covey|go|process)_[a-z_]+`
	}
	for _, file := range []string{"deploy/alerts.yml", "deploy/grafana.json", "docs/monitoring.md", "docs/recovery.md"} {
		for _, name := range regexp.MustCompile(names).FindAllString(string(must(os.ReadFile("../../"+file))), -1) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `\b`).MatchString(metrics) {
				n.t.Errorf("%s: no metric is named %s", file, name)
			}
		}
	}
}

func FuzzParseCluster(f *testing.F) {
	for _, seed := range []string{`{"version":1,"id":"a","secret":"AA=="}`, `{"version":2,"id":7}`, `{}`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseCluster(data, format.Newest); err == nil && (c.ID == "" || c.Version > format.Newest) {
			t.Fatalf("accepted %+v", c)
		}
	})
}
