package mux_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// startBounded answers each call with a blob of as many megabytes as its key has bytes.
func startBounded(t *testing.T) (*muxtest.Node, *share.Pool) {
	pool := share.New(share.Options{Limit: 32 << 20, Small: 256 << 10, Exhausted: "NODE_MEMORY_MB"})
	t.Cleanup(func() { eventually(t, "nothing is charged", func() bool { return pool.Stats().Used == 0 }) })
	return muxtest.Start(t, mux.Options{Memory: pool, Caller: muxtest.CallerFunc(func(_ context.Context, r *call.Request, _ call.Emit) (*call.Response, error) {
		blob := &call.Value{Type: call.Value_TYPE_BLOB, Bytes: make([]byte, len(r.IdempotencyKey)<<20)}
		return &call.Response{Results: []*call.Result{{Rows: &call.Rows{Values: []*call.Value{blob}}}}}, nil
	})}), pool
}

func withSQL(object string, bytes int) *call.Request {
	return &call.Request{Object: object, Ops: []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: make([]byte, bytes)}}}}
}

func TestARefusedFrameSparesItsConnection(t *testing.T) {
	n, _ := startBounded(t)
	l := dial(t, n, "")
	for _, r := range []*call.Request{withSQL("hog", 20<<20), {Object: "hog", IdempotencyKey: strings.Repeat("k", 30)}} {
		if got := await(start(l, r, "")).Failure; !strings.Contains(got.GetMessage(), "NODE_MEMORY_MB") {
			t.Fatalf("got %v", got)
		}
		if got := await(start(l, withSQL("quiet", 1<<20), "")).Failure; got != nil {
			t.Fatal(got)
		}
	}
}

func TestWhatADriverLeavesUnreadOrUnfinishedMakesRoom(t *testing.T) {
	for name, sent := range map[string]struct {
		request *call.Request
		lacking int
	}{
		"an answer": {&call.Request{Object: "hog", IdempotencyKey: strings.Repeat("k", 24)}, 0},
		"a frame":   {withSQL("hog", 12<<20), 1},
	} {
		t.Run(name, func(t *testing.T) {
			n, pool := startBounded(t)
			conn := must(net.Dial("tcp", n.Listener.Addr().String()))
			defer conn.Close()
			must(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", wire.Path, wire.Protocol))
			must(bufio.NewReader(conn).ReadString('\n')) // the upgrade has been taken
			var frame strings.Builder
			w := wire.NewWriter(&frame, nil)
			_ = w.Send(wire.KindCall, 1, &wire.Call{Request: sent.request}, false)
			w.Drain()
			must(conn.Write([]byte(frame.String()[:frame.Len()-sent.lacking])))
			eventually(t, "the object is charged", func() bool { return pool.Held("hog") >= 23<<20 })

			l := dial(t, n, "")
			eventually(t, "another's large call is taken", func() bool { return await(start(l, withSQL("other", 4<<20), "")).Failure == nil })
			if held := pool.Held("hog"); held != 0 {
				t.Fatalf("the hog still holds %d", held)
			}
		})
	}
}

func TestADroppedConnectionInterruptsAKeyedWrite(t *testing.T) {
	p := make(puppet)
	l, write := dial(t, muxtest.Start(t, mux.Options{Caller: p}), ""), withSQL("a", 1)
	write.IdempotencyKey = "k"
	start(l, write, "")
	running := <-p
	l.Close()
	<-running.ctx.Done()
}
