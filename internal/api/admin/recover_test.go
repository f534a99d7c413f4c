package admin_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/router"
)

// orphans returns a node that has lost its disk, and with it every copy of the objects.
func orphans(t *testing.T, names ...string) *nodetest.Node {
	n := nodetest.New(t, 1, func(s *config.Settings) { s.Replicas = 1 }).Nodes[0]
	for _, name := range names {
		n.Exec(name, "CREATE TABLE t(a)")
	}
	n.Wipe()
	n.Start()
	return n
}

// intercepted is a node whose orders to recover pass a test first.
type intercepted struct {
	*node.Node
	before func(ctx context.Context, name string, how router.Recovery) error
}

func (i intercepted) Recover(ctx context.Context, name string, how router.Recovery) error {
	if err := i.before(ctx, name, how); err != nil {
		return err
	}
	return i.Node.Recover(ctx, name, how)
}

func (i intercepted) serve(t *testing.T) *face {
	server := httptest.NewServer(admin.New(admin.Options{Cluster: i, MaxCalls: 100, Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Close)
	return &face{Admin: connect(t, server.URL), t: t, url: server.URL}
}

func TestRecoverAcceptsDamageOnlyIfTold(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := intercepted{orphans(t, "a1", "a2", "b").Node, func(_ context.Context, name string, how router.Recovery) error {
		if !how.AcceptDamage {
			return call.Fail(call.CodeDamaged, "a pack of %s is damaged", name)
		}
		return nil
	}}.serve(t)
	f.want("POST recover", http.StatusBadRequest, "accept_loss")
	f.want(`POST recover {"accept_damage":true}`, http.StatusBadRequest, "accept_loss")
	f.want(`POST recover {"accept_loss":true,"prefix":"a/"}`, http.StatusBadRequest, "INVALID_NAME")
	f.want(`POST recover {"accept_loss":true,"prefix":"c"}`, http.StatusOK, `{"examined":0,"needed_nothing":0,"recovered":0,"losses":[],"failures":[]}`)
	f.want(`POST recover {"accept_loss":true,"prefix":"b"}`, http.StatusOK, `"failures":[{"name":"b","code":"DATA_DAMAGED","message":"a pack of b is damaged"}]`)
	_, err := f.RecoverAll(ctx, client.RecoverAllOptions{})
	wantCode(t, err, client.CodeBadRequest)
	_, err = f.RecoverAcceptingLoss(ctx, "b")
	wantCode(t, err, call.CodeDamaged)

	var done []int
	report := must(f.RecoverAll(ctx, client.RecoverAllOptions{Prefix: "A", AcceptLoss: true, AcceptDamage: true, Progress: func(n, _ int) { done = append(done, n) }}))
	if report.Examined != 2 || len(report.Losses) != 2 || report.Losses[1].Name != "a2" || report.Losses[1].Epoch != 2 || !slices.Equal(done, []int{0, 1, 2}) {
		t.Errorf("%+v, after the progress %v", report, done)
	}
	if must(f.Recover(ctx, "b", client.RecoverOptions{AcceptLoss: true, AcceptDamage: true})) == nil {
		t.Error("no loss was accepted for b")
	}
}

func TestRecoveryThatIsCutShortNamesItsLosses(t *testing.T) {
	t.Parallel()
	f := intercepted{orphans(t, "quick", "stuck").Node, func(ctx context.Context, name string, _ router.Recovery) error {
		if name == "stuck" {
			<-ctx.Done()
		}
		return ctx.Err()
	}}.serve(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	report, err := f.RecoverAll(ctx, client.RecoverAllOptions{AcceptLoss: true, Progress: func(done, _ int) {
		if done == 1 {
			interrupt()
		}
	}})
	wantCode(t, err, client.CodeOutcomeUnknown)
	if report.Examined != 1 || report.NeededNothing != 0 || len(report.Losses) != 1 || report.Losses[0].Name != "quick" {
		t.Errorf("%+v", report)
	}
}
