package client_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestOnlyAnOrderThatChangesNothingGoesOnToAnotherNode(t *testing.T) {
	var asked atomic.Int64
	var urls []string
	for range 2 {
		mute := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				asked.Add(1)
			}
			panic(http.ErrAbortHandler)
		}))
		defer mute.Close()
		urls = append(urls, mute.URL)
	}
	c, err := client.New(client.Config{URLs: urls})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, admin := t.Context(), c.Admin()
	want := func(order string, harmless bool, err error) {
		t.Helper()
		code, nodes := client.CodeOutcomeUnknown, int64(1)
		if harmless {
			code, nodes = client.CodeUnavailable, 2
		}
		if got := asked.Swap(0); client.ErrorCode(err) != code || got != nodes {
			t.Errorf("%s (harmless: %v) asked %d nodes: %v", order, harmless, got, err)
		}
	}
	_, err = admin.Catalog(ctx, "SELECT 1")
	want("Catalog", true, err)
	_, err = admin.Verify(ctx, client.VerifyOptions{})
	want("Verify", true, err)
	for _, harmless := range []bool{true, false} {
		_, err = admin.QueryAll(ctx, "a", "SELECT 1", client.QueryAllOptions{Write: !harmless})
		want("QueryAll", harmless, err)
		_, err = admin.Migrate(ctx, "a", nil, client.MigrateOptions{DryRun: harmless})
		want("Migrate", harmless, err)
		_, err = admin.Rebalance(ctx, client.RebalanceOptions{DryRun: harmless})
		want("Rebalance", harmless, err)
	}
}
