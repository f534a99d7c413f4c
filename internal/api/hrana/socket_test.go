package hrana

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

func TestSocketVersions(t *testing.T) {
	n := newNode(t, Options{})
	for offered, want := range map[string]string{"": "", "hrana1": "hrana1", "hrana1 hrana2": "hrana2", "hrana4 hrana3 hrana2": "hrana3"} {
		c := n.dial(strings.Fields(offered)...).ready("")
		if got := c.conn.Subprotocol(); got != want {
			t.Errorf("offered %q, got %q", offered, got)
		}
		c.execute(1, "SELECT 7").want(200, `{"type":"response_ok","response":{"type":"execute"`, integer(7))
	}
}

func TestSocketStreamsKeepTheirOwnState(t *testing.T) {
	c := newNode(t, Options{}).connect()
	c.ask(`{"type":"sequence","stream_id":1,"sql":"CREATE TABLE t (n); PRAGMA foreign_keys = off; BEGIN; INSERT INTO t VALUES (1)"}`).want(200, "response_ok")
	probe := "SELECT (SELECT count(*) FROM t), foreign_keys FROM pragma_foreign_keys"
	c.execute(1, probe).want(200, integer(1)+","+integer(0))
	c.execute(2, probe).want(200, integer(0)+","+integer(1))
	c.ask(`{"type":"get_autocommit","stream_id":1}`).want(200, `"is_autocommit":false`)
	c.ask(`{"type":"close_stream","stream_id":1}`).want(200, "response_ok")
	c.execute(1, "SELECT 1").want(200, "not open")
	c.execute(2, "DELETE FROM t").want(200, `"affected_row_count":0`)
}

func TestSocketKeepsOrderAndResolvesSQLOnArrival(t *testing.T) {
	c := newNode(t, Options{}).connect()
	c.execute(1, "CREATE TABLE t (n)")
	c.execute(1, "BEGIN IMMEDIATE")
	// Stream 2 waits for the writer while the same id is stored again and again.
	const writes = 200
	for i := 1; i <= writes; i++ {
		c.send(fmt.Sprintf(`{"type":"store_sql","sql_id":1,"sql":"INSERT INTO t VALUES (%d)"}`, i))
		c.send(`{"type":"execute","stream_id":2,"stmt":{"sql_id":1}}`)
		c.send(`{"type":"close_sql","sql_id":1}`)
	}
	c.send(executeOn(1, "COMMIT"))
	for range 3*writes + 1 {
		c.read().want(200, "response_ok")
	}
	c.execute(1, "SELECT count(*) FROM t WHERE n = rowid").want(200, integer(writes))
	c.ask(`{"type":"execute","stream_id":2,"stmt":{"sql_id":1}}`).want(200, "response_error", "sql_id 1")
}

func TestDroppedSocketClosesItsStreams(t *testing.T) {
	for _, inFlight := range []bool{false, true} {
		engine, begun, closed := enginetest.NewCaller(t), make(chan bool, 1), make(chan bool, 1)
		dropped, drop := context.WithCancel(t.Context())
		n := newNode(t, Options{Caller: callerFunc(func(ctx context.Context, r *call.Request, emit call.Emit) (*call.Response, error) {
			response, err := engine.Call(ctx, r, emit)
			if hasSession(response.GetStream()) {
				if begun <- true; inFlight {
					<-dropped.Done()
				}
			} else if len(r.Ops) == 0 {
				closed <- r.Close
			}
			return response, err
		})})
		c := n.connect()
		c.send(`{"type":"sequence","stream_id":1,"sql":"BEGIN; CREATE TABLE t (n)"}`)
		if <-begun; !inFlight {
			c.read()
		}
		_ = c.conn.CloseNow()
		if drop(); !<-closed {
			t.Fatal("the last call was no close")
		}
		n.sql("CREATE TABLE t (n)").want(200)
	}
}

func TestSocketLimits(t *testing.T) {
	c := newNode(t, Options{MaxStreams: 2, MaxRequestBytes: 1000}).connect()
	c.ask(`{"type":"open_stream","stream_id":3}`).want(200, "LIMIT_STREAMS")
	c.execute(3, "SELECT 1").want(200, "LIMIT_STREAMS")
	c.ask(`{"type":"close_stream","stream_id":3}`).want(200, "response_ok")
	c.ask(`{"type":"close_stream","stream_id":2}`).want(200, "response_ok")
	c.ask(`{"type":"open_stream","stream_id":1}`).want(200, "already open")
	c.ask(`{"type":"open_stream","stream_id":3}`).want(200, "response_ok")
	c.send(executeOn(1, strings.Repeat(" ", 1000)))
	c.read().want(int(websocket.StatusMessageTooBig), "LIMIT_REQUEST_MB")
}

func TestProtocolViolationsCloseTheSocket(t *testing.T) {
	n := newNode(t, Options{Caller: refusing(t)})
	const violation = int(websocket.StatusProtocolError)
	for _, message := range []string{"{", `{"type":"what"}`, `{"type":"request","request_id":1,"request":{"type":"` + strings.Repeat("🐦", 99) + `"}}`} {
		c := n.connect()
		c.write(message)
		c.read().want(violation)
	}
	c := n.dial("hrana3")
	c.send(`{"type":"open_stream","stream_id":1}`)
	c.read().want(violation, "hello")
	n.dial("hrana3-protobuf").hello("").want(violation, "binary")
}

func TestSocketFromAnotherOriginNeedsTokens(t *testing.T) {
	header := []string{"Origin", "https://other.example", "Connection", "Upgrade", "Upgrade", "websocket",
		"Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}
	newNode(t, Options{Caller: refusing(t)}).do(http.MethodGet, "/db/a", "", header...).want(403)
}

func (c *wsClient) openCursor(statements ...string) {
	c.t.Helper()
	c.ask(`{"type":"open_cursor","stream_id":1,"cursor_id":5,"batch":`+batchOf(statements...)+`}`).want(200, "response_ok")
}

const closeCursor = `{"type":"close_cursor","cursor_id":5}`

func fetchCursor(count int) string {
	return fmt.Sprintf(`{"type":"fetch_cursor","cursor_id":5,"max_count":%d}`, count)
}

func TestSocketCursorGivesEveryEntryOnce(t *testing.T) {
	c := newNode(t, Options{}).connect()
	c.openCursor(manyRows)
	c.execute(1, "SELECT 1").want(200, "open cursor")
	c.execute(2, "SELECT 1").want(200, "response_ok")
	var got struct {
		Response struct {
			Entries []json.RawMessage
			Done    bool
		}
	}
	seen := 0
	for !got.Response.Done {
		if err := json.Unmarshal([]byte(c.ask(fetchCursor(77)).want(200, "response_ok").body), &got); err != nil || len(got.Response.Entries) > 77 {
			t.Fatal(err, len(got.Response.Entries))
		}
		for _, e := range got.Response.Entries {
			if 0 < seen && seen <= 2000 && !strings.Contains(string(e), integer(seen)) {
				t.Fatalf("entry %d is %.80s", seen, e)
			}
			seen++
		}
	}
	if seen != 2002 {
		t.Errorf("%d entries", seen)
	}
	c.ask(fetchCursor(1)).want(200, `"entries":[],"done":true`)
	c.ask(closeCursor).want(200, "response_ok")
	c.ask(fetchCursor(1)).want(200, "not open")
}

func TestClosingACursorEarly(t *testing.T) {
	c := newNode(t, Options{}).connect()
	c.openCursor(endless)
	c.ask(fetchCursor(1)).want(200, "step_begin")
	c.ask(closeCursor).want(200, "response_ok")

	// A batch that does more than read runs to its end.
	c.openCursor("BEGIN", manyRows, "CREATE TABLE t (n)")
	c.ask(closeCursor).want(200, "response_ok")
	c.execute(1, "SELECT * FROM t").want(200, "response_ok")
	c.execute(1, "COMMIT").want(200, "response_ok")

	c.openCursor(endless)
	c.ask(`{"type":"close_stream","stream_id":1}`).want(200, "response_ok")
}

func TestShutdownLetsATransactionFinish(t *testing.T) {
	n := newNode(t, Options{})
	idle, busy := n.connect(), n.connect()
	busy.ask(`{"type":"sequence","stream_id":1,"sql":"BEGIN; CREATE TABLE t (n)"}`)
	stopped := make(chan error)
	go func() { stopped <- n.Shutdown(t.Context()) }()

	idle.read().want(int(websocket.StatusGoingAway))
	n.do(http.MethodGet, "/db/a", "", "Upgrade", "websocket").want(503, call.CodeUnavailable)
	busy.execute(1, "COMMIT").want(200, "response_ok")
	busy.read().want(int(websocket.StatusGoingAway))
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
	n.sql("SELECT * FROM t").want(200)
}
