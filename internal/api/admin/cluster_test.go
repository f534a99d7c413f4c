package admin_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func slowBucket(s *config.Settings) { s.ShipInterval = time.Hour }

func TestNodesInspectAndDrain(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 3, slowBucket), t.Context()
	serve(t, c.Nodes[0], nil)
	serve(t, c.Nodes[1], nil)
	f := serve(t, c.Nodes[2], nil)
	c.Nodes[0].Exec("acme", "CREATE TABLE t(a)")
	c.AwaitReplicated("acme", 3)

	plain, loaded := must(f.Nodes(ctx, client.NodesOptions{})), must(f.Nodes(ctx, client.NodesOptions{Load: true}))
	if len(plain) != 3 || plain[0].Name != "n1" || plain[0].Load != nil || loaded[0].Load.Resident != 1 || loaded[1].Load.Resident != 0 {
		t.Errorf("nodes: %+v, and with load %+v", plain, loaded)
	}
	info := must(f.Inspect(ctx, "ACME"))
	if *info.Owner != "n1" || !slices.Equal(slices.Sorted(slices.Values(info.Set)), []string{"n1", "n2", "n3"}) || info.Restorable == nil ||
		info.Bucket.LagBytes != info.Position.Length || info.Bucket.LagBytes == 0 || *info.Members[1].Position != info.Position {
		t.Errorf("resident: %+v", info)
	}

	wantCode(t, f.Drain(ctx, "n/9"), client.CodeNotFound)
	check(t, f.Drain(ctx, "n1"))
	for range 2 { // The first look must not have woken it.
		f.want("GET objects/acme", http.StatusOK, `"epoch":1,"generation":1,"owner":null,"set":["n1",`)
		f.want("GET objects/acme", http.StatusOK, `"sealed":true`)
	}
	if info = must(f.Inspect(ctx, "acme")); info.SizeBytes != 8192 || info.Bucket.LagBytes != 0 {
		t.Errorf("sealed: %+v", info)
	}
}

// T9.
func TestHistoryNamesTheVotesAndTheRecordThatFails(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 3, slowBucket), t.Context()
	c.Nodes[0].Exec("acme", "CREATE TABLE t(a)")
	for i := range 3 {
		c.AwaitReplicated("acme", 3)
		owner := c.Owner("acme")
		owner.Crash()
		c.Running()[0].Exec("acme", fmt.Sprintf("INSERT INTO t VALUES (%d)", i))
		owner.Start()
	}
	f := serve(t, c.Nodes[0], nil)
	all := must(f.History(ctx, "acme", client.HistoryOptions{}))
	if len(all.Transitions) != 3 || all.Failed != 0 || all.More {
		t.Fatalf("%+v", all)
	}
	first, votes := all.Transitions[2], map[string]string{}
	for _, vote := range first.Votes {
		votes[vote.Node] = vote.Vote
	}
	if first.FromOwner != "n1" || first.Verdict.Outcome != "Promoted" || fmt.Sprint(votes) != "map[n1:absent n2:granted n3:granted]" {
		t.Errorf("%+v", first)
	}

	c.Bucket.SetFaults(func(_, key string) buckettest.Fault {
		if key == first.Key {
			return buckettest.Refuse
		}
		return buckettest.Healthy
	})
	f.want("GET objects/acme/history?verify", http.StatusServiceUnavailable, "UNAVAILABLE")
	c.Bucket.SetFaults(func(_, _ string) buckettest.Fault { return buckettest.Healthy })

	stored, _, err := c.Bucket.Get(ctx, first.Key)
	check(t, err)
	check(t, c.Bucket.Delete(ctx, first.Key))
	check(t, c.Bucket.Put(ctx, first.Key, append(bytes.Clone(stored), ' ')))
	if newest := must(f.History(ctx, "acme", client.HistoryOptions{Limit: 1})); newest.Checked != 1 || newest.Failed != 0 || !newest.More {
		t.Errorf("the newest alone: %+v", newest)
	}
	verified := must(f.History(ctx, "acme", client.HistoryOptions{Limit: 1, Verify: true}))
	if verified.Checked != 3 || verified.Failed != 1 || verified.Transitions[1].Key != first.Key || verified.Transitions[1].Problem == "" {
		t.Errorf("verified: %+v", verified)
	}
}

// T8.
func TestRecoverSaysWhatWasLost(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 3, slowBucket), t.Context()
	f := serve(t, c.Nodes[2], nil)
	c.Nodes[0].Exec("acme", "CREATE TABLE t AS SELECT 'kept' AS a")
	c.AwaitReplicated("acme", 3)
	if loss := must(f.RecoverAcceptingLoss(ctx, "acme")); loss != nil {
		t.Errorf("a healthy object lost %+v", loss)
	}
	head := must(f.Inspect(ctx, "acme")).Position
	// With no bucket, the set cannot be repaired between the two deaths.
	c.Bucket.SetFault(buckettest.Refuse)
	c.Nodes[0].Wipe()
	c.Nodes[1].Wipe()
	c.Bucket.SetFault(buckettest.Healthy)
	f.want("POST objects/acme/recover", http.StatusBadRequest, "accept_loss")

	loss := must(f.RecoverAcceptingLoss(ctx, "acme"))
	if loss == nil || loss.From != head || loss.LastCommit.IsZero() {
		t.Fatalf("loss %+v, from %+v", loss, head)
	}
	c.Nodes[2].Want("acme", "SELECT a FROM t", "kept")
	if again := must(f.RecoverAcceptingLoss(ctx, "acme")); again != nil || must(f.Inspect(ctx, "acme")).Loss == nil {
		t.Errorf("the old loss is reported as new, or forgotten: %+v", again)
	}
}
