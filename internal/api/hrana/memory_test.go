package hrana

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

const largeAnswer = "SELECT zeroblob(1000000) FROM generate_series(1, 20)"

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// newBoundedNode checks that nothing is left charged when the test ends.
func newBoundedNode(t *testing.T, options Options, bytes int64) (*node, *share.Pool) {
	options.Memory = share.New(share.Options{Limit: bytes, Small: 256 << 10, Patience: 2 * time.Second, Exhausted: "NODE_MEMORY_MB"})
	t.Cleanup(func() { await(t, "nothing is charged", func() bool { return options.Memory.Stats().Used == 0 }) })
	return newNode(t, options), options.Memory
}

// raw sends the start of a request, and reads nothing.
func (n *node) raw(path string, announcedBytes int, body string) {
	conn := must(net.Dial("tcp", strings.TrimPrefix(n.url, "http://")))
	n.t.Cleanup(func() { conn.Close() })
	must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", path, announcedBytes, body))
}

func TestOneObjectsLargeRequestsLeaveRoomForOthers(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	n, _ := newBoundedNode(t, Options{Caller: callerFunc(func(_ context.Context, r *call.Request, _ call.Emit) (*call.Response, error) {
		if r.GetObject() == "slow" {
			arrived <- struct{}{}
			<-finish
		}
		return nil, call.Fail(call.CodeNotFound, "the call ran")
	})}, 10<<20)
	large := `{"sql":"` + strings.Repeat(" ", 1<<20) + `"}`
	var held sync.WaitGroup
	for range 4 {
		held.Go(func() { n.post("/db/slow/sql", large).want(404, "the call ran") })
		<-arrived
	}
	n.post("/db/slow/sql", large).want(503, "NODE_MEMORY_MB")
	n.post("/db/a/sql", `{"sql":"SELECT 1"}`).want(404, "the call ran")
	close(finish)
	held.Wait()
	n.post("/db/a/sql", large).want(404, "the call ran")
}

func TestWhatAClientLeavesUnreadOrUnfinishedMakesRoom(t *testing.T) {
	const held = 26 << 20
	sql := `{"sql":"` + largeAnswer + `"}`
	cursor := cursorBody("", "SELECT zeroblob(20000000)")
	for name, hog := range map[string]func(n *node){
		"an HTTP answer":     func(n *node) { n.raw("/db/a/sql", len(sql), sql) },
		"an HTTP cursor":     func(n *node) { n.raw("/db/a/v3/cursor", len(cursor), cursor) },
		"an HTTP body":       func(n *node) { n.raw("/db/a/sql", 40<<20, strings.Repeat(" ", 4096)) },
		"a WebSocket answer": func(n *node) { n.connect().send(executeOn(1, largeAnswer)) },
		"a WebSocket cursor": func(n *node) {
			n.connect().send(`{"type":"open_cursor","stream_id":1,"cursor_id":1,"batch":` + batchOf("SELECT zeroblob(8000000) FROM generate_series(1, 20)") + `}`)
		},
		"a WebSocket frame": func(n *node) {
			c := n.connect()
			must(must(c.conn.Writer(c.ctx, websocket.MessageText)).Write(make([]byte, 30<<20)))
		},
		"stored SQL": func(n *node) {
			for range 3 {
				n.connect().ask(`{"type":"store_sql","sql_id":1,"sql":"`+strings.Repeat(" ", 9<<20)+`"}`).want(200, "response_ok")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, pool := newBoundedNode(t, Options{}, 128<<20)
			hog(n)
			await(t, "the object is charged", func() bool { return pool.Held("a") >= held })
			// What cannot be evicted takes the rest.
			rest := pool.Lease("rest", nil)
			defer rest.Release()
			await(t, "the object has made room", func() bool {
				for rest.GrowIfRoom(64 << 10) {
				}
				other := pool.Lease("other", nil)
				defer other.Release()
				_ = other.GrowNow(1 << 20)
				return pool.Held("a") < held
			})
			if pool.Stats().Evictions+pool.Stats().Refusals == 0 {
				t.Fatal("it ended by itself")
			}
			n.post("/db/quiet/sql", `{"sql":"SELECT 42"}`).want(200, "42")
		})
	}
}

func TestAnAnswerThatCannotBeEncodedSaysWhetherItsWriteRan(t *testing.T) {
	const escapes = "printf('%.4000000c', char(1))"
	n, _ := newBoundedNode(t, Options{}, 16<<20)
	n.sql("CREATE TABLE t(x)").want(200)
	n.sql("SELECT "+escapes).want(400, "NODE_MEMORY_MB")
	n.sql("INSERT INTO t VALUES (1) RETURNING "+escapes).want(503, call.CodeOutcomeUnknown, "NODE_MEMORY_MB")
	c := n.connect()
	c.execute(1, "INSERT INTO t VALUES (2) RETURNING "+escapes).want(200, call.CodeOutcomeUnknown, "NODE_MEMORY_MB")
	c.execute(1, "SELECT sum(x) FROM t").want(200, integer(3))
}

func TestARequestIsChargedForItsParts(t *testing.T) {
	n, _ := newBoundedNode(t, Options{Caller: refusing(t)}, 16<<20)
	n.pipeline("", strings.Repeat(`{"type":"get_autocommit"},`, 100_000)+`{"type":"close"}`).want(400, "NODE_MEMORY_MB")
	response := n.start(http.MethodPost, "/db/a/v3-protobuf/pipeline", strings.Repeat("\x12\x00", 100_000))
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); !strings.Contains(body, "NODE_MEMORY_MB") {
		t.Fatal(body)
	}
}

func TestEncodedBytesIsNeverShort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() []byte {
		var b []byte
		for range random.IntN(300) {
			pieces := []string{"a", "\x00", "\n", `"`, `\`, "é", "\xff", "\xe2\x82"}
			b = append(b, pieces[random.IntN(len(pieces))]...)
		}
		return b
	}
	for range 500 {
		rows := &call.Rows{Columns: []*call.Column{{Name: string(text()), DeclaredType: string(text())}}, Affected: 1 << 63, LastInsertRowid: new(int64(-1 << 63))}
		for range random.IntN(5) {
			rows.Values = append(rows.Values, &call.Value{Type: call.Value_Type(random.IntN(5)), Integer: -1 << 63, Real: -1.2345678901234567e-6, Bytes: text()})
		}
		failure := &call.Failure{Code: call.CodeTransactionTimeout, Message: string(text())}
		for _, r := range []reply{
			{kind: kindExecute, result: &call.Result{Rows: rows}},
			{kind: kindExecute, result: &call.Result{Failure: failure}},
			{kind: kindBatch, result: &call.Result{Steps: []*call.Result{{Rows: rows}, {Failure: failure}, {}}}},
			{kind: kindDescribe, result: &call.Result{Description: &call.Description{Columns: rows.Columns, Parameters: []string{string(text())}}}},
			{kind: kindFetchCursor, entries: []entry{{kind: entryBegin, rows: rows}, {kind: entryRow, row: rows.Values}, {kind: entryStepError, failure: failure}}},
		} {
			for _, c := range []codec{jsonCodec{}, protoCodec{}} {
				if got := c.appendResponse(nil, -1<<31, r); int64(len(got)) > r.encodedBytes() {
					t.Fatalf("%d bytes were foreseen for %d: %q", r.encodedBytes(), len(got), got)
				}
			}
		}
	}
}
