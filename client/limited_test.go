package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/call"
)

func failWith(code string) fault {
	return func(*muxtest.Node, func() (*call.Response, error)) (*call.Response, error) {
		return nil, call.Fail(code, "by its operator")
	}
}

func TestARateLimitIsADelay(t *testing.T) {
	c := newCluster(t, client.Config{})
	o := c.withTable()
	c.once("INSERT", failWith(call.CodeRateLimited))
	must(o.Exec(t.Context(), "INSERT INTO t VALUES (1)"))
	c.once("SELECT n", failWith(call.CodeRateLimited))
	var n int
	if err := o.QueryRow(t.Context(), "SELECT n FROM t").Scan(&n); err != nil || n != 1 {
		t.Fatal(n, err)
	}
	wantRows(t, o, "[[1]]")
}

func TestARateLimitThatOutlastsTheCall(t *testing.T) {
	c := newCluster(t, client.Config{RetryFor: -1})
	o := c.withTable()
	c.once("INSERT", failWith(call.CodeRateLimited))
	wantCode(t, errOf(o.Exec(t.Context(), "INSERT INTO t VALUES (1)")), client.CodeRateLimited)

	c = newCluster(t, client.Config{})
	o = c.withTable()
	var always trap
	always = trap{"SELECT", func(*muxtest.Node, func() (*call.Response, error)) (*call.Response, error) {
		c.trap.Store(&always)
		return nil, call.Fail(call.CodeRateLimited, "by its operator")
	}}
	c.trap.Store(&always)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := o.Exec(ctx, "SELECT 1"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("at the deadline: %v", err)
	}
	if tries := c.calls[0].Load() + c.calls[1].Load() + c.calls[2].Load() - 1; tries > 4 {
		t.Errorf("%d tries in 200 ms", tries)
	}
}

func TestABlockIsFinalAndHidesNoDoubt(t *testing.T) {
	c := newCluster(t, client.Config{})
	o := c.withTable()
	c.once("INSERT", failWith(call.CodeBlocked))
	wantCode(t, errOf(o.Exec(t.Context(), "INSERT INTO t VALUES (1)")), client.CodeBlocked)

	c.once("INSERT", func(node *muxtest.Node, run func() (*call.Response, error)) (*call.Response, error) {
		c.trap.Store(&trap{"INSERT", failWith(call.CodeBlocked)})
		return doubtAfter(node, run)
	})
	wantCode(t, errOf(o.Exec(t.Context(), "INSERT INTO t VALUES (2)")), client.CodeOutcomeUnknown)
	wantRows(t, o, "[[2]]")
}
