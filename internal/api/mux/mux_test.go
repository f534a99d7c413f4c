package mux_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/link"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// arrival is a call that waits for the test to answer it.
type arrival struct {
	*call.Request
	ctx    context.Context
	answer chan *call.Response
}

type puppet chan arrival

func (p puppet) Call(ctx context.Context, request *call.Request, _ call.Emit) (*call.Response, error) {
	a := arrival{request, ctx, make(chan *call.Response, 1)}
	select {
	case p <- a:
	case <-ctx.Done():
	}
	select {
	case response := <-a.answer:
		return response, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func dial(t *testing.T, n *muxtest.Node, token string) *link.Link {
	l := must(link.Dial(t.Context(), http.DefaultClient, n.URL, token))
	t.Cleanup(l.Close)
	return l
}

func start(l *link.Link, request *call.Request, baton string) *link.Call {
	return must(l.Start(&wire.Call{Request: request, Baton: baton}))
}

func await(c *link.Call) *wire.Reply { return must(c.Next(context.Background())) }

// begin returns the baton of a stream that is pinned as a session.
func (p puppet) begin(l *link.Link, session uint64) string {
	c := start(l, &call.Request{Object: "a"}, "")
	(<-p).answer <- &call.Response{Stream: &call.Stream{Node: "n", Session: session}}
	return await(c).Baton
}

func (p puppet) wantRollback(t *testing.T, session uint64) {
	t.Helper()
	got := <-p
	got.answer <- new(call.Response)
	if !got.Close || len(got.Ops) > 0 || got.Stream.GetSession() != session {
		t.Errorf("got %v, want the close of session %d", got.Request, session)
	}
}

func TestCallsAreAnsweredInAnyOrder(t *testing.T) {
	p := make(puppet)
	l := dial(t, muxtest.Start(t, mux.Options{Caller: p, Name: "nöde 1"}), "")
	slow := start(l, &call.Request{Object: "Slow"}, "")
	first := <-p
	quick := start(l, &call.Request{Object: "quick"}, "")
	(<-p).answer <- &call.Response{ServedBy: "quick"}
	if got := await(quick).Response.ServedBy; got != "quick" {
		t.Errorf("the second call got %q", got)
	}
	first.answer <- &call.Response{ServedBy: first.Object}
	if got := await(slow).Response.ServedBy; got != "slow" || l.Node != "nöde 1" {
		t.Errorf("the first call got %q from %q", got, l.Node)
	}
}

func TestStreamsTravelOnlyAsBatons(t *testing.T) {
	p := make(puppet)
	l := dial(t, muxtest.Start(t, mux.Options{Caller: p}), "")
	baton := p.begin(l, 7)
	for name, c := range map[string]*link.Call{
		"a bare stream":          start(l, &call.Request{Object: "a", Stream: &call.Stream{Node: "n", Session: 7}}, ""),
		"another object's baton": start(l, &call.Request{Object: "b"}, baton),
		"an altered baton":       start(l, &call.Request{Object: "a"}, baton[:len(baton)-4]+"AAAA"),
		"a bad name":             start(l, &call.Request{Object: "../a"}, ""),
	} {
		if await(c).Failure == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	start(l, &call.Request{Object: "a", Close: true}, baton)
	p.wantRollback(t, 7)
}

func TestTheGrantIsCheckedOnEveryCall(t *testing.T) {
	private, public, err := auth.GenerateKey()
	dir := t.TempDir()
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "k"), private, 0o600), os.WriteFile(filepath.Join(dir, "p"), public, 0o600)); err != nil {
		t.Fatal(err)
	}
	p := make(puppet)
	n := muxtest.Start(t, mux.Options{Caller: p, Auth: must(auth.Load(filepath.Join(dir, "p")))})
	if _, err := link.Dial(t.Context(), http.DefaultClient, n.URL, ""); !call.HasCode(err, call.CodeUnauthorized) {
		t.Errorf("with no token: %v", err)
	}
	l := dial(t, n, must(auth.Mint(must(auth.LoadPrivateKey(filepath.Join(dir, "k"))), auth.Scope{Object: "mine", ReadOnly: true})))
	if got := await(start(l, &call.Request{Object: "theirs"}, "")).Failure; got.GetCode() != call.CodeForbidden {
		t.Errorf("on another object: %v", got)
	}
	start(l, &call.Request{Object: "mine", ReadOnly: false}, "")
	if !(<-p).ReadOnly {
		t.Error("a read-only token's call may write")
	}
}

func TestANewerProtocolIsRefused(t *testing.T) {
	n := muxtest.Start(t, mux.Options{})
	request := must(http.NewRequest(http.MethodGet, n.URL+mux.Path, nil))
	request.Header.Set("Upgrade", "covey-mux/2")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("got %s", response.Status)
	}
}

func TestADroppedConnectionRollsBackButSparesAKeyedCommit(t *testing.T) {
	p := make(puppet)
	l := dial(t, muxtest.Start(t, mux.Options{Caller: p}), "")
	p.begin(l, 1)
	start(l, &call.Request{Object: "a", IdempotencyKey: "k"}, p.begin(l, 2))
	commit := <-p
	start(l, &call.Request{Object: "a"}, p.begin(l, 3))
	statement := <-p

	l.Close()
	<-statement.ctx.Done()
	closed := map[uint64]bool{}
	for range 2 {
		a := <-p
		closed[a.Stream.Session] = a.Close
		a.answer <- new(call.Response)
	}
	if !closed[1] || !closed[3] || commit.ctx.Err() != nil {
		t.Errorf("closed %v, and the COMMIT's context has %v", closed, commit.ctx.Err())
	}
	// A COMMIT that a constraint refuses leaves its transaction open.
	commit.answer <- &call.Response{Stream: commit.Stream}
	p.wantRollback(t, 2)
}

func TestAnAbandonedCallIsInterruptedAndItsTransactionEnded(t *testing.T) {
	calls := make(chan *call.Request, 2)
	caller := muxtest.CallerFunc(func(ctx context.Context, request *call.Request, _ call.Emit) (*call.Response, error) {
		if calls <- request; request.Close {
			return new(call.Response), nil
		}
		<-ctx.Done()
		return &call.Response{Stream: &call.Stream{Node: "n", Session: 9}}, nil
	})
	c := start(dial(t, muxtest.Start(t, mux.Options{Caller: caller}), ""), &call.Request{Object: "a"}, "")
	<-calls
	c.Abandon()
	if got := <-calls; !got.Close || got.Stream.GetSession() != 9 {
		t.Errorf("got %v", got)
	}
}

func TestASlowCursorIsHeldBackAndStallsNoOtherCall(t *testing.T) {
	const entries, entryBytes = 400, 16 << 10
	var emitted atomic.Int64
	windowFull := make(chan struct{})
	caller := muxtest.CallerFunc(func(_ context.Context, _ *call.Request, emit call.Emit) (*call.Response, error) {
		for i := 0; emit != nil && i < entries; i++ {
			rows := &call.Rows{Values: []*call.Value{{Bytes: make([]byte, entryBytes)}}}
			if err := emit(&call.Entry{Kind: call.Entry_KIND_ROWS, Step: uint32(i), Rows: rows}); err != nil {
				return nil, err
			}
			if emitted.Add(1) == wire.WindowBytes/entryBytes {
				close(windowFull)
			}
		}
		return new(call.Response), nil
	})
	l := dial(t, muxtest.Start(t, mux.Options{Caller: caller}), "")
	cursor := must(l.Start(&wire.Call{Cursor: true, Request: &call.Request{Object: "a", Ops: []*call.Op{{Kind: call.Op_KIND_BATCH}}}}))
	<-windowFull
	for range 100 {
		await(start(l, &call.Request{Object: "b"}, ""))
	}
	if n := emitted.Load(); n != wire.WindowBytes/entryBytes {
		t.Errorf("%d entries went out with no credit", n)
	}
	next := uint32(0)
	for last := false; !last; {
		reply := await(cursor)
		for _, entry := range reply.Entries {
			if entry.Step != next {
				t.Fatalf("got entry %d, want %d", entry.Step, next)
			}
			next++
		}
		last = link.Last(reply)
	}
	if next != entries {
		t.Errorf("got %d entries", next)
	}
}

func TestLimitsPushBackButLeaveRoomForACommit(t *testing.T) {
	p := make(puppet)
	l := dial(t, muxtest.Start(t, mux.Options{Caller: p, MaxRequestBytes: 1000}), "")
	sized := func(size int) *call.Request {
		return &call.Request{Object: "a", Ops: []*call.Op{{Statement: &call.Statement{Sql: make([]byte, size)}}}}
	}
	if _, err := l.Start(&wire.Call{Request: sized(1000)}); !call.HasCode(err, call.CodeLimitExceeded) || !strings.Contains(err.Error(), "LIMIT_REQUEST_MB") {
		t.Errorf("a request past the limit: %v", err)
	}
	baton := p.begin(l, 1)
	for range 2 {
		start(l, sized(900), "")
		<-p
	}
	if got := await(start(l, sized(900), "")).Failure; got.GetCode() != call.CodeUnavailable {
		t.Errorf("one call too many: %v", got)
	}
	commit := start(l, sized(800), baton)
	(<-p).answer <- new(call.Response)
	if got := await(commit).Failure; got != nil {
		t.Errorf("the COMMIT: %v", got)
	}
}

func TestShutdownLetsCallsAndTransactionsFinish(t *testing.T) {
	p := make(puppet)
	n := muxtest.Start(t, mux.Options{Caller: p})
	l := dial(t, n, "")
	baton := p.begin(l, 1)
	l.Hold()
	done := make(chan error)
	go func() { done <- n.Mux.Shutdown(t.Context()) }()
	for l.Ready() {
		if err := l.Ping(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := link.Dial(t.Context(), http.DefaultClient, n.URL, ""); !call.HasCode(err, call.CodeUnavailable) {
		t.Errorf("a new connection: %v", err)
	}
	commit := start(l, &call.Request{Object: "a"}, baton)
	(<-p).answer <- new(call.Response)
	if got := await(commit).Failure; got != nil {
		t.Errorf("the COMMIT: %v", got)
	}
	l.Release()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestShutdownInterruptsAtItsDeadline(t *testing.T) {
	p := make(puppet)
	n := muxtest.Start(t, mux.Options{Caller: p})
	start(dial(t, n, ""), &call.Request{Object: "a", IdempotencyKey: "k"}, "")
	stuck := <-p
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := n.Mux.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-stuck.ctx.Done()
}

func TestAPanicFailsOneCall(t *testing.T) {
	caller := muxtest.CallerFunc(func(context.Context, *call.Request, call.Emit) (*call.Response, error) { panic("broken") })
	l := dial(t, muxtest.Start(t, mux.Options{Caller: caller}), "")
	if got := await(start(l, &call.Request{Object: "a"}, "")).Failure; got.GetCode() != call.CodeInternal || l.Ping(t.Context()) != nil {
		t.Errorf("got %v", got)
	}
}

func TestAnEndedTokenMayStillCloseItsOwnStream(t *testing.T) {
	private, public, err := auth.GenerateKey()
	keys := filepath.Join(t.TempDir(), "p")
	if err = errors.Join(err, os.WriteFile(keys+".key", private, 0o600), os.WriteFile(keys, public, 0o600)); err != nil {
		t.Fatal(err)
	}
	p := make(puppet)
	n, token := muxtest.Start(t, mux.Options{Caller: p, Auth: must(auth.Load(keys))}), must(auth.Mint(must(auth.LoadPrivateKey(keys+".key")), auth.Scope{Object: "a"}))
	own, other := dial(t, n, token), dial(t, n, token)
	baton := p.begin(own, 7)
	_, public, err = auth.GenerateKey()
	if err = errors.Join(err, os.WriteFile(keys, public, 0o600)); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the key is withdrawn", func() bool {
		return await(start(own, &call.Request{Object: "b"}, "")).Failure.GetCode() == call.CodeUnauthorized
	})
	for _, c := range []*link.Call{start(own, withSQL("a", 1), baton), start(other, &call.Request{Object: "a", Close: true}, baton)} {
		if got := await(c).Failure; got.GetCode() != call.CodeUnauthorized {
			t.Fatalf("got %v", got)
		}
	}
	start(own, &call.Request{Object: "a", Close: true}, baton)
	p.wantRollback(t, 7)
}
