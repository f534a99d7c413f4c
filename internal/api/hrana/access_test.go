package hrana

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/baton"
	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/call"
)

func TestTokensHoldOnEveryRoute(t *testing.T) {
	tokens := newIssuer(t)
	n := newNode(t, Options{Auth: tokens.verifier, Domain: "db.example"})
	post := func(path string, body func(sql string) string, header ...string) func(token, sql string) string {
		return func(token, sql string) string {
			return n.post(path, body(sql), append(header, "Authorization", "Bearer "+token)...).body
		}
	}
	socket := func(subprotocol string, use func(c *wsClient, sql string) string) func(token, sql string) string {
		return func(token, sql string) string {
			c := n.dial(subprotocol)
			if hello := c.hello(token); strings.Contains(hello.body, "hello_error") {
				c.read().want(int(websocket.StatusPolicyViolation))
				return hello.body
			}
			return use(c.ready(token), sql)
		}
	}
	plain := func(sql string) string { return `{"sql":` + quote(sql) + `}` }
	jsonPipeline := func(sql string) string { return pipelineBody("", execute(sql), closeStream) }
	socketExecute := func(c *wsClient, sql string) string { return c.execute(1, sql).body }
	routes := map[string]func(token, sql string) string{
		"sql":         post("/db/a/sql", plain),
		"v2":          post("/db/a/v2/pipeline", jsonPipeline),
		"v3":          post("/db/a/v3/pipeline", jsonPipeline),
		"x-namespace": post("/v2/pipeline", jsonPipeline, "X-Namespace", "a"),
		"host":        post("/v2/pipeline", jsonPipeline, "Host", "a.db.example"),
		"cursor":      post("/db/a/v3/cursor", func(sql string) string { return cursorBody("", sql) }),
		"protobuf":    post("/db/a/v3-protobuf/pipeline", func(sql string) string { return wire(protoPipeline(&pb.Stmt{Sql: &sql})) }),
		"protobuf cursor": post("/db/a/v3-protobuf/cursor", func(sql string) string {
			return wire(&pb.CursorRequest{Batch: protoBatch(sql)})
		}),
		"hrana1": socket("hrana1", socketExecute),
		"hrana2": socket("hrana2", socketExecute),
		"hrana3": socket("hrana3", func(c *wsClient, sql string) string {
			c.openCursor(sql)
			first := c.ask(fetchCursor(9)).body
			return first + c.ask(fetchCursor(9)).body
		}),
		"hrana3-protobuf": func(token, sql string) string {
			c := n.dial("hrana3-protobuf")
			if hello := c.protoHello(token); hello.GetHelloError() != nil {
				return hello.String()
			}
			c.protoAsk(protoOpenStream)
			return c.protoAsk(protoExecute(sql)).String()
		},
	}
	writer, reader := tokens.mint(auth.Scope{Object: "a"}), tokens.mint(auth.Scope{Object: "a", ReadOnly: true})
	routes["sql"](writer, "CREATE TABLE t AS SELECT 'secret' AS v")
	const read, write = "SELECT v FROM t LIMIT 1", "INSERT INTO t SELECT v FROM t LIMIT 1 RETURNING v"
	for route, try := range routes {
		for _, c := range []struct{ name, token, sql, want string }{
			{"no token", "", read, call.CodeUnauthorized},
			{"expired", tokens.mint(auth.Scope{Object: "a", Expires: time.Now().Add(-time.Minute)}), read, "expired"},
			{"another object's", tokens.mint(auth.Scope{Object: "ab"}), read, call.CodeForbidden},
			{"read-only, reading", reader, read, "secret"},
			{"read-only, writing", reader, write, "token is read-only"},
			{"read-write", writer, write, "secret"},
		} {
			if got := try(c.token, c.sql); !strings.Contains(got, c.want) || c.want != "secret" && strings.Contains(got, "secret") {
				t.Errorf("%s, %s: got %q, want %s", route, c.name, got, c.want)
			}
		}
	}
	if got := routes["v2"](reader, "SELECT count(*) - 1 FROM t"); !strings.Contains(got, integer(len(routes))) {
		t.Errorf("want one write for each of %d routes: %s", len(routes), got)
	}

	// A baton lends none of the rights of the token that began it.
	open := n.post("/db/a/v2/pipeline", pipelineBody("", execute("BEGIN IMMEDIATE")), "Authorization", "Bearer "+writer).baton()
	n.post("/db/a/v2/pipeline", pipelineBody(open, execute(write))).want(401)
	if got := n.post("/db/a/v2/pipeline", pipelineBody(open, execute(write), closeStream), "Authorization", "Bearer "+reader); strings.Contains(got.body, "secret") {
		t.Errorf("a reader wrote through a baton: %s", got.body)
	}
}

func TestPagesMayCallANodeWithTokens(t *testing.T) {
	n := newNode(t, Options{Auth: newIssuer(t).verifier, Caller: refusing(t)})
	for _, a := range []answer{
		n.do(http.MethodOptions, "/db/a/v2/pipeline", "", "Origin", "https://app.example").want(204),
		n.post("/db/a/v2/pipeline", "{}", "Origin", "https://app.example").want(401),
	} {
		if a.header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("headers: %v", a.header)
		}
	}
}

// holding answers every op with nothing, and keeps a session until it is closed.
func holding(closes *int) call.Caller {
	return callerFunc(func(_ context.Context, r *call.Request, _ call.Emit) (*call.Response, error) {
		if r.Close {
			*closes++
		}
		return &call.Response{Results: make([]*call.Result, len(r.Ops)), Stream: &call.Stream{Node: "n", Session: 1}}, nil
	})
}

func TestExpiryOnABaton(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := newIssuer(t)
		h := New(Options{Caller: holding(new(int)), Auth: tokens.verifier, Batons: baton.New(nil)})
		post := func(token, baton string) answer {
			r, w := httptest.NewRequest(http.MethodPost, "/db/a/v2/pipeline", strings.NewReader(pipelineBody(baton, execute("")))), httptest.NewRecorder()
			r.Header.Set("Authorization", "Bearer "+token)
			h.ServeHTTP(w, r)
			return answer{t: t, status: w.Code, body: w.Body.String()}
		}
		short := tokens.mint(auth.Scope{Object: "a", Expires: time.Now().Add(time.Minute)})
		open := post(short, "").baton()
		time.Sleep(time.Minute)
		post(short, open).want(401, "expired")
		post(tokens.mint(auth.Scope{Object: "a"}), open).want(200)
	})
}

// pipeListener lets a server run in a synctest bubble, on its clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func dialInMemory(t *testing.T, options Options) *wsClient {
	listener, h := make(pipeListener), New(options)
	server := &http.Server{Handler: h}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		_ = h.Shutdown(context.Background())
	})
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}}
	return dial(t, "ws://localhost/db/a", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}, Subprotocols: []string{"hrana3"}})
}

func TestExpiryAndWithdrawalOnAnOpenSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens, closes := newIssuer(t), 0
		c := dialInMemory(t, Options{Caller: holding(&closes), Auth: tokens.verifier})
		c.ready(tokens.mint(auth.Scope{Object: "a", Expires: time.Now().Add(time.Minute)}))
		c.execute(1, "").want(200, "response_ok")

		time.Sleep(time.Minute)
		c.execute(1, "").want(200, "response_error", "expired")
		c.ask(fetchCursor(1)).want(200, "response_error", "expired")
		if c.ask(`{"type":"close_stream","stream_id":1}`).want(200, "response_ok"); closes != 1 {
			t.Error("an expired token could not end its transaction")
		}

		c.hello(tokens.mint(auth.Scope{Object: "a"})).want(200, "hello_ok")
		c.execute(2, "").want(200, "response_ok")
		if err := os.Truncate(tokens.publicFile, 0); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		c.execute(2, "").want(200, "response_error", "withdrawn")
	})
}

func TestSilentClientsAreLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if dialInMemory(t, Options{}).read().want(-1); time.Since(start) != helloTimeout {
			t.Errorf("a socket with no hello lasted %v", time.Since(start))
		}

		ended := make(chan error, 1)
		c := dialInMemory(t, Options{Caller: callerFunc(func(_ context.Context, _ *call.Request, emit call.Emit) (_ *call.Response, err error) {
			for err == nil {
				err = emit(&call.Entry{Kind: call.Entry_KIND_BEGIN})
			}
			ended <- err
			return nil, err
		})}).ready("")
		c.openCursor("DELETE FROM t RETURNING *")
		<-ended
		c.ask(fetchCursor(cursorQueueLength)).want(200, "step_begin")
		c.ask(fetchCursor(99)).want(200, call.CodeStreamExpired, `"done":true`)
	})
}
