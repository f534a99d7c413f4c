package hrana

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

const (
	endless = "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s) SELECT i FROM s"
	// manyRows is several times what a cursor holds in memory.
	manyRows = "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 2000) SELECT i, printf('%0500d', i) FROM s"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type callerFunc func(context.Context, *call.Request, call.Emit) (*call.Response, error)

func (f callerFunc) Call(ctx context.Context, r *call.Request, emit call.Emit) (*call.Response, error) {
	return f(ctx, r, emit)
}

// node is a Handler on loopback. Unless the options have a Caller, it runs real SQL.
type node struct {
	*Handler
	t   *testing.T
	url string
}

func newNode(t *testing.T, options Options) *node {
	if options.Caller == nil {
		options.Caller = enginetest.NewCaller(t)
	}
	options.Batons = baton.New([]byte("secret"))
	h := New(options)
	server := httptest.NewServer(h)
	t.Cleanup(func() {
		server.Close()
		if err := h.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return &node{h, t, server.URL}
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// start sends a request. header is names and values in turn.
func (n *node) start(method, path, body string, header ...string) *http.Response {
	r := must(http.NewRequestWithContext(n.t.Context(), method, n.url+path, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	r.Host = r.Header.Get("Host")
	return must(http.DefaultClient.Do(r))
}

func (n *node) do(method, path, body string, header ...string) answer {
	response := n.start(method, path, body, header...)
	defer response.Body.Close()
	return answer{n.t, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (n *node) post(path, body string, header ...string) answer {
	return n.do(http.MethodPost, path, body, header...)
}

func (n *node) sql(sql string) answer { return n.post("/db/a/sql", `{"sql":`+quote(sql)+`}`) }

func (n *node) pipeline(baton string, requests ...string) answer {
	return n.post("/db/a/v3/pipeline", pipelineBody(baton, requests...))
}

// want checks the status, and that the body has each of parts.
func (a answer) want(status int, parts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("got %d %.500s, want %d", a.status, a.body, status)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			a.t.Fatalf("got %.1000s, want it to have %s", a.body, part)
		}
	}
	return a
}

// baton reads a pipeline's answer, or the first line of a cursor's.
func (a answer) baton() string {
	a.t.Helper()
	var head struct{ Baton string }
	if err := json.NewDecoder(strings.NewReader(a.want(200).body)).Decode(&head); err != nil || head.Baton == "" {
		a.t.Fatalf("no baton in %.500s: %v", a.body, err)
	}
	return head.Baton
}

func quote(s string) string { return string(must(json.Marshal(s))) }

func execute(sql string) string { return `{"type":"execute","stmt":{"sql":` + quote(sql) + `}}` }

func pipelineBody(baton string, requests ...string) string {
	return `{"baton":` + quote(baton) + `,"requests":[` + strings.Join(requests, ",") + `]}`
}

func batchOf(statements ...string) string {
	return `{"steps":[` + strings.Join(mapAll(statements, func(sql string) string { return `{"stmt":{"sql":` + quote(sql) + `}}` }), ",") + `]}`
}

func cursorBody(baton string, statements ...string) string {
	return `{"baton":` + quote(baton) + `,"batch":` + batchOf(statements...) + `}`
}

func integer(n int) string { return fmt.Sprintf(`{"type":"integer","value":"%d"}`, n) }

// wsClient is a WebSocket to the object "a".
type wsClient struct {
	t      *testing.T
	ctx    context.Context
	conn   *websocket.Conn
	nextID int
}

func dial(t *testing.T, url string, options *websocket.DialOptions) *wsClient {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // Dial closes it.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	return &wsClient{t: t, ctx: ctx, conn: conn}
}

func (n *node) dial(subprotocols ...string) *wsClient {
	return dial(n.t, n.url+"/db/a", &websocket.DialOptions{Subprotocols: subprotocols})
}

// connect returns a Hrana 3 socket with streams 1 and 2 open.
func (n *node) connect() *wsClient { return n.dial("hrana3").ready("") }

func (c *wsClient) ready(token string) *wsClient {
	c.t.Helper()
	c.hello(token).want(200, "hello_ok")
	c.ask(`{"type":"open_stream","stream_id":1}`).want(200, "response_ok")
	c.ask(`{"type":"open_stream","stream_id":2}`).want(200, "response_ok")
	return c
}

func (c *wsClient) write(text string) {
	c.t.Helper()
	if err := c.conn.Write(c.ctx, websocket.MessageText, []byte(text)); err != nil {
		c.t.Fatal(err)
	}
}

// read returns a message with status 200, or the status and reason of a close.
func (c *wsClient) read() answer {
	_, data, err := c.conn.Read(c.ctx)
	if err != nil {
		return answer{t: c.t, status: int(websocket.CloseStatus(err)), body: err.Error()}
	}
	return answer{t: c.t, status: 200, body: string(data)}
}

func (c *wsClient) hello(token string) answer {
	c.write(`{"type":"hello","jwt":` + quote(token) + `}`)
	return c.read()
}

func (c *wsClient) send(request string) {
	c.nextID++
	c.write(fmt.Sprintf(`{"type":"request","request_id":%d,"request":%s}`, c.nextID, request))
}

func (c *wsClient) ask(request string) answer {
	c.t.Helper()
	c.send(request)
	return c.read().want(200, fmt.Sprintf(`"request_id":%d}`, c.nextID))
}

func (c *wsClient) execute(stream int, sql string) answer {
	c.t.Helper()
	return c.ask(executeOn(stream, sql))
}

func executeOn(stream int, sql string) string {
	return fmt.Sprintf(`{"type":"execute","stream_id":%d,"stmt":{"sql":%s}}`, stream, quote(sql))
}

// issuer mints the tokens that its verifier accepts.
type issuer struct {
	key        ed25519.PrivateKey
	verifier   *auth.Verifier
	publicFile string
}

func newIssuer(t *testing.T) issuer {
	private, public, err := auth.GenerateKey()
	dir := t.TempDir()
	for name, text := range map[string][]byte{"key": private, "pub": public} {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o600)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	publicFile := filepath.Join(dir, "pub")
	return issuer{must(auth.LoadPrivateKey(filepath.Join(dir, "key"))), must(auth.Load(publicFile)), publicFile}
}

func (i issuer) mint(scope auth.Scope) string { return must(auth.Mint(i.key, scope)) }
