//go:build linux

package e2e_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/test/cluster"
)

// Each of these statements shows the secret if it is allowed to run.
const (
	secret      = "swordfish"
	readSecret  = "SELECT word FROM secret"
	writeSecret = "INSERT INTO visits VALUES (1) RETURNING (SELECT word FROM secret)"
)

// holder is someone with a token, and what their calls to the object acme must show.
type holder struct{ name, token, read, write, admin string }

// secured is a cluster with TLS and tokens. Of its nodes, n1 owns acme, n2 or n3
// has a copy, and the other can only forward.
type secured struct {
	*site
	keys    string
	holders []holder
}

func TestAccess(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	for name, story := range map[string]func(*testing.T){
		"objects": s.tryObjectRoutes, "sync": s.trySync, "batons": s.tryBatons, "admin": s.tryAdminRoutes, "peers": s.tryPeerPorts,
	} {
		t.Run(name, story)
	}
}

func startSecured(t *testing.T) *secured {
	keys := t.TempDir()
	shell(t, keys, `covey certs 127.0.0.1; covey token keygen; mkdir foreign; cd foreign; covey certs 127.0.0.1; covey token keygen`)
	token := func(flags string) string { return shell(t, keys, "covey token "+flags) }
	expired := must(auth.Mint(must(auth.LoadPrivateKey(filepath.Join(keys, "token.key"))), auth.Scope{Admin: true, Expires: time.Now().Add(-time.Hour)}))
	const unknown, forbidden = client.CodeUnauthorized, client.CodeForbidden
	holders := []holder{
		{"no token", "", unknown, unknown, unknown},
		{"an expired token", expired, unknown, unknown, unknown},
		{"another key's token", token("--admin --key foreign/token.key"), unknown, unknown, unknown},
		{"another object's token", token("--object acme2"), forbidden, forbidden, forbidden},
		{"another prefix's token", token("--prefix acme-"), forbidden, forbidden, forbidden},
		{"a read-only token", token("--object acme --read-only"), secret, "read-only", forbidden},
		{"the object's token", token("--object acme"), secret, secret, forbidden},
		{"a token for all objects", token("--all"), secret, secret, forbidden},
	}
	certs := filepath.Join(keys, "certs", "127.0.0.1")
	s := startWith(t, cluster.Options{
		Nodes: 3, Embedded: true, Token: token("--admin"), TLS: &tls.Config{RootCAs: must(pki.LoadRoots(certs + "/ca.crt"))},
		Env: []string{
			"OBJECT_REPLICAS=2", "COVEY_DOMAIN=db.test", "COVEY_AUTH_KEYS=" + keys + "/token.pub",
			"COVEY_PEER_CERTS=" + certs, "COVEY_TLS_CERT=" + certs + "/tls.crt", "COVEY_TLS_KEY=" + certs + "/tls.key",
		},
	})
	run(t, s.Nodes[0], "acme", "CREATE TABLE secret AS SELECT '"+secret+"' AS word")
	run(t, s.Nodes[0], "acme", "CREATE TABLE visits (x)")
	return &secured{s, keys, holders}
}

// route sends a statement to acme, and returns all that came back.
type route func(n *cluster.Node, token, sql string) string

func pipeline(sql string) string {
	return fmt.Sprintf(`{"requests": [{"type": "execute", "stmt": {"sql": %q}}, {"type": "close"}]}`, sql)
}

// nested encodes text as protobuf, inside fields with these numbers from the outermost in.
func nested(text string, fields ...protowire.Number) string {
	if len(fields) == 0 {
		return text
	}
	return string(protowire.AppendString(protowire.AppendTag(nil, fields[0], protowire.BytesType), nested(text, fields[1:]...)))
}

func (s *secured) objectRoutes() map[string]route {
	post := func(path string, body func(sql string) string, adjust ...func(*http.Request)) route {
		return func(n *cluster.Node, token, sql string) string {
			request := newRequest(s.t.Context(), n, token, http.MethodPost, path, body(sql))
			for _, f := range adjust {
				f(request)
			}
			return send(n, request).body
		}
	}
	format := func(template string) func(string) string {
		return func(sql string) string { return fmt.Sprintf(template, sql) }
	}
	return map[string]route{
		"sql":               post("/db/acme/sql", format(`{"sql": %q}`)),
		"v2 pipeline":       post("/db/acme/v2/pipeline", pipeline),
		"v3 pipeline":       post("/db/ACME/v3/pipeline", pipeline),
		"v3 cursor":         post("/db/acme/v3/cursor", format(`{"batch": {"steps": [{"stmt": {"sql": %q}}]}}`)),
		"protobuf pipeline": post("/db/acme/v3-protobuf/pipeline", func(sql string) string { return nested(sql, 2, 2, 1, 1) }),
		"protobuf cursor":   post("/db/acme/v3-protobuf/cursor", func(sql string) string { return nested(sql, 2, 1, 2, 1) }),
		"x-namespace":       post("/v2/pipeline", pipeline, func(r *http.Request) { r.Header.Set("X-Namespace", "acme") }),
		"host":              post("/v2/pipeline", pipeline, func(r *http.Request) { r.Host = "acme.db.test" }),
		"WebSocket":         s.overWebSocket,
		"driver":            s.overDriver,
	}
}

func (s *secured) overWebSocket(n *cluster.Node, token, sql string) (received string) {
	ctx := s.t.Context()
	//nolint:bodyclose // Dial closes it.
	conn, _, err := websocket.Dial(ctx, n.URL+"/db/acme/", &websocket.DialOptions{HTTPClient: n.HTTP, Subprotocols: []string{"hrana3"}})
	if err != nil {
		return err.Error()
	}
	defer func() { _ = conn.CloseNow() }()
	messages := []string{
		fmt.Sprintf(`{"type": "hello", "jwt": %q}`, token),
		`{"type": "request", "request_id": 1, "request": {"type": "open_stream", "stream_id": 1}}`,
		fmt.Sprintf(`{"type": "request", "request_id": 2, "request": {"type": "execute", "stream_id": 1, "stmt": {"sql": %q}}}`, sql),
	}
	// As the real clients do, it sends its requests without waiting to be let in.
	for _, message := range messages {
		_ = conn.Write(ctx, websocket.MessageText, []byte(message))
	}
	for range messages {
		_, message, _ := conn.Read(ctx)
		received += string(message)
	}
	return received
}

func (s *secured) overDriver(n *cluster.Node, token, sql string) string {
	driver := must(client.New(client.Config{URLs: []string{n.URL}, Token: token, TLS: s.TLS}))
	defer driver.Close()
	result, err := driver.Object("acme").Exec(s.t.Context(), sql)
	return fmt.Sprint(result.Rows, client.ErrorCode(err), err)
}

func wantShown(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want != secret && strings.Contains(got, secret) {
		t.Errorf("%s: %q; want %q", what, got, want)
	}
}

func (s *secured) visits(t *testing.T) int64 {
	return must(run(t, s.Nodes[0], "acme", "SELECT count(*) FROM visits").Rows[0][0].(json.Number).Int64())
}

func (s *secured) tryObjectRoutes(t *testing.T) {
	allowed := s.visits(t)
	for name, call := range s.objectRoutes() {
		for _, n := range s.Nodes {
			for _, h := range s.holders {
				what := fmt.Sprintf("%s through %s with %s", name, n.Name, h.name)
				wantShown(t, "a read by "+what, call(n, h.token, readSecret), h.read)
				wantShown(t, "a write by "+what, call(n, h.token, writeSecret), h.write)
				if h.write == secret {
					allowed++
				}
			}
		}
	}
	if made := s.visits(t); made != allowed {
		t.Errorf("%d writes were made, and %d allowed", made, allowed)
	}
	if s.metric("covey_forwards_total") == 0 || s.metric("covey_replica_reads_total") == 0 {
		t.Error("the story needs forwarded calls and replica reads")
	}
}

// trySync asks for the pages of acme as each sync client does.
func (s *secured) trySync(t *testing.T) {
	ask := func(n *cluster.Node, token, method, path string) string {
		return send(n, newRequest(t.Context(), n, token, method, "/db/acme/"+path, "")).body
	}
	for _, n := range s.Nodes {
		var info struct {
			Generation uint32 `json:"current_generation"`
		}
		await(t, "the node can sync", func() bool {
			return json.Unmarshal([]byte(ask(n, n.Token, http.MethodGet, "info")), &info) == nil && info.Generation > 0
		})
		for _, h := range s.holders {
			what := " through " + n.Name + " with " + h.name
			wantShown(t, "pull-updates"+what, ask(n, h.token, http.MethodPost, "pull-updates"), h.read)
			wantShown(t, "export"+what, ask(n, h.token, http.MethodGet, fmt.Sprint("export/", info.Generation)), h.read)
			wantShown(t, "info"+what, ask(n, h.token, http.MethodGet, "info"), strings.Replace(h.read, secret, "current_generation", 1))
		}
	}
}

// tryBatons hands an administrator's open transaction to each holder, on another node.
func (s *secured) tryBatons(t *testing.T) {
	step := func(n *cluster.Node, token, baton, sql string) (body, next string) {
		request := fmt.Sprintf(`{"baton": %s, "requests": [{"type": "execute", "stmt": {"sql": %q}}]}`, baton, sql)
		body = send(n, newRequest(t.Context(), n, token, http.MethodPost, "/db/acme/v2/pipeline", request)).body
		var reply struct{ Baton json.RawMessage }
		if _ = json.Unmarshal([]byte(body), &reply); reply.Baton == nil {
			return body, baton
		}
		return body, string(reply.Baton)
	}
	before := s.visits(t)
	for _, h := range s.holders {
		_, baton := step(s.Nodes[1], s.Token, "null", "BEGIN IMMEDIATE")
		body, baton := step(s.Nodes[2], h.token, baton, writeSecret)
		wantShown(t, "a baton with "+h.name, body, h.write)
		step(s.Nodes[1], s.Token, baton, "ROLLBACK")
	}
	if s.visits(t) != before {
		t.Error("a write left its transaction")
	}
}

func (s *secured) tryAdminRoutes(t *testing.T) {
	n, before := s.Nodes[1], s.inspect("acme").Position
	for _, route := range []string{
		"GET /admin/nodes", "POST /admin/nodes/n1/drain", "GET /admin/objects", "GET /admin/objects/acme", "DELETE /admin/objects/acme",
		"GET /admin/objects/acme/history", "POST /admin/objects/acme/recover", "POST /admin/objects/acme/import", "PUT /admin/objects/acme/import",
		"GET /admin/objects/acme/export", "POST /admin/objects/acme/fork", "POST /admin/objects/acme/restore", "POST /admin/collect", "POST /admin/verify",
		"GET /admin/objects/acme/operations", "GET /admin/objects/acme/commits", "POST /admin/objects/acme/sql",
		"GET /metrics", "GET /debug/pprof/", "GET /debug/pprof/heap", "GET /debug/pprof/goroutine", "GET /debug/pprof/symbol",
		"POST /debug/pprof/profile", "POST /debug/pprof/trace", "POST /debug/pprof/cmdline",
	} {
		method, path, _ := strings.Cut(route, " ")
		for _, h := range s.holders {
			want := map[string]int{client.CodeUnauthorized: http.StatusUnauthorized, client.CodeForbidden: http.StatusForbidden}[h.admin]
			if a := send(n, newRequest(t.Context(), n, h.token, method, path, "")); a.status != want || a.Code != h.admin {
				t.Errorf("%s with %s: %v; want %d", route, h.name, a, want)
			}
		}
		if method == http.MethodGet {
			_, err := n.Get(t.Context(), path)
			check(t, err)
		}
	}
	if after := s.inspect("acme").Position; after != before {
		t.Errorf("the object went from %+v to %+v", before, after)
	}
	for _, path := range []string{"/healthz", "/readyz", "/db/acme/v2"} {
		if a := send(n, newRequest(t.Context(), n, "", http.MethodGet, path, "")); !a.ok() {
			t.Errorf("%s needs no token: %v", path, a)
		}
	}
}

func (s *secured) tryPeerPorts(t *testing.T) {
	showing := func(dir string) *tls.Config {
		config := &tls.Config{RootCAs: s.TLS.RootCAs, NextProtos: []string{"h2"}}
		if dir != "" {
			pair := must(pki.LoadPair(filepath.Join(s.keys, dir, "127.0.0.1", pki.CertFile), filepath.Join(s.keys, dir, "127.0.0.1", pki.KeyFile)))
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
		}
		return config
	}
	for _, n := range s.Nodes {
		for _, port := range []string{"--peer-listen", "--placement-listen"} {
			if err := greet(n.Flag(port), showing("certs")); err != nil {
				t.Errorf("%s of %s refused a node's certificate: %v", port, n.Name, err)
			}
			for name, config := range map[string]*tls.Config{"no TLS": nil, "no certificate": showing(""), "another CA's certificate": showing("foreign/certs")} {
				if greet(n.Flag(port), config) == nil {
					t.Errorf("%s of %s let in a peer with %s", port, n.Name, name)
				}
			}
		}
	}
}

// greet opens HTTP/2, as gRPC does, and fails unless the server answers with its settings.
func greet(address string, config *tls.Config) error {
	const preface, emptySettings, settingsType = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x00\x00\x00\x04\x00\x00\x00\x00\x00", 4
	conn := must(net.Dial("tcp", address))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if config != nil {
		config.ServerName = "127.0.0.1"
		conn = tls.Client(conn, config)
	}
	_, _ = io.WriteString(conn, preface+emptySettings)
	header := make([]byte, len(emptySettings))
	if _, err := io.ReadFull(conn, header); err != nil {
		return err
	}
	if header[3] != settingsType {
		return fmt.Errorf("it answered %q", header)
	}
	return nil
}
