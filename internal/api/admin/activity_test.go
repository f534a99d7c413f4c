package admin_test

import (
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/tenant/activity"
)

func serveActivity(t *testing.T, n *nodetest.Node) *face {
	server := httptest.NewServer(admin.New(admin.Options{Cluster: n.Node, Activity: activity.New(n.Node), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Close)
	return &face{Admin: connect(t, server.URL), t: t, url: server.URL}
}

func TestActivityRoutesRefuseBadInput(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, func(s *config.Settings) { s.Replicas = 1 }).Nodes[0]
	f := serveActivity(t, n)
	f.want("GET top?interval=100ms", 200, `{"objects":[],"total":{"calls_per_sec":0,`)
	f.want("GET queries", 200, `{"queries":[],"total":0,"unanswered":[]}`)
	f.want("GET top?sort=size", 400, "sort is one of calls, memory, pages, rows, run, running, transactions")
	f.want("GET top?interval=1", 400, "a duration such as 500ms")
	f.want("GET top?interval=1h", 400, "from 100ms to 10s")
	f.want("GET top?interval=-1s", 400, "from 100ms to 10s")
	f.want("GET top?limit=501", 400, "from 1 to 500")
	f.want("GET queries?name=acme", 400, "this route takes object, limit")
	f.want("GET queries?object=a/b", 400, "INVALID_NAME")
	f.want("GET queries/x/cancel", 405, "takes POST")
	f.want("POST queries/17/cancel", 400, "not the id of a query")
	f.want("POST queries/00000000-0000000000000001/cancel", 404, "may have ended")
	f.want("POST queries/"+n.ID().Short()+"-ffffffffffffffff/cancel", 404, "may have ended")
	wantCode(t, f.Cancel(t.Context(), ""), client.CodeBadRequest)
}

func TestQueriesAreMergedOldestFirstAndSilentNodesAreNamed(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 3, func(*config.Settings) {}), t.Context()
	f := serveActivity(t, c.Nodes[0])
	// The third node is as one of an older release, which knows no such questions.
	serveActivity(t, c.Nodes[1])
	objects := []string{"first", "second", "third"}
	for i, object := range objects {
		c.Nodes[(i+1)%2].Exec(object, "CREATE TABLE t(a)")
		must(c.Nodes[(i+1)%2].Send(ctx, nodetest.Request(object, "BEGIN", "SELECT * FROM t")))
	}
	all := must(f.Queries(ctx, client.QueriesOptions{Limit: 2}))
	if len(all.Queries) != 2 || all.Total != 3 || len(all.Unanswered) != 1 || all.Unanswered[0].Name != c.Nodes[2].Name {
		t.Fatalf("%+v", all)
	}
	for i, q := range all.Queries {
		if q.Object != objects[i] || q.Node != c.Nodes[(i+1)%2].Name || q.State != "idle" || q.SQL != "SELECT * FROM t" || q.TransactionSeconds <= 0 {
			t.Errorf("query %d: %+v", i, q)
		}
	}
	if one := must(f.Queries(ctx, client.QueriesOptions{Object: "THIRD"})); one.Total != 1 || one.Queries[0].Object != "third" {
		t.Errorf("of one object: %+v", one)
	}
	top := must(f.Top(ctx, client.TopOptions{Sort: "transactions", Limit: 2, Interval: 100 * time.Millisecond}))
	if len(top.Objects) != 2 || top.Objects[0].OpenTransactions != 1 || top.Total.OpenTransactions != 3 || len(top.Unanswered) != 1 {
		t.Errorf("%+v", top)
	}

	err := f.Cancel(ctx, c.Nodes[2].ID().Short()+"-0000000000000001")
	if wantCode(t, err, client.CodeOutcomeUnknown); err == nil || !strings.Contains(err.Error(), c.Nodes[2].Name) {
		t.Errorf("the error does not name the node: %v", err)
	}
	check(t, f.Cancel(ctx, all.Queries[0].ID))
	wantCode(t, f.Cancel(ctx, all.Queries[0].ID), client.CodeNotFound)
	if left := must(f.Queries(ctx, client.QueriesOptions{})); left.Total != 2 || left.Queries[0].ID != all.Queries[1].ID {
		t.Errorf("after a cancel: %+v", left)
	}
}
