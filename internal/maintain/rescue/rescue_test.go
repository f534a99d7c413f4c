package rescue_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/maintain/rescue"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/router"
)

const create = "CREATE TABLE t AS SELECT 'kept' AS a"

var usual = rescue.Options{MaxCalls: config.Default().MaxCalls}

func slowBucket(s *config.Settings) { s.ShipInterval = time.Hour }

// oneCopy makes a lone node the whole quorum. Otherwise the bucket has every write, and no vote is needed.
func oneCopy(s *config.Settings) { s.Replicas = 1 }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shipped makes objects that are in the bucket, and not sealed.
func shipped(t *testing.T, n *nodetest.Node, names ...string) {
	for _, name := range names {
		n.Exec(name, create)
		must(n.Flush(t.Context(), name))
	}
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("db%03d", i))
	}
	return names
}

// wipe replaces nodes at one stroke: with no bucket, no set is repaired in between.
func wipe(c *nodetest.Cluster, nodes ...*nodetest.Node) {
	c.Bucket.SetFault(buckettest.Refuse)
	for _, n := range nodes {
		n.Wipe()
	}
	c.Bucket.SetFault(buckettest.Healthy)
	for _, n := range nodes {
		n.Start()
	}
}

func wantCounts(t *testing.T, r client.Recovery, neededNothing, recovered, losses, failures int) {
	t.Helper()
	got, want := []int{r.NeededNothing, r.Recovered, len(r.Losses), len(r.Failures)}, []int{neededNothing, recovered, losses, failures}
	if !slices.Equal(got, want) || r.Examined != neededNothing+recovered+losses+failures {
		t.Fatalf("%+v; want the counts %v", r, want)
	}
}

// intercepted is a node whose orders go through a test.
type intercepted struct {
	*node.Node
	recover func(ctx context.Context, name string, how router.Recovery) error
}

func (i intercepted) Recover(ctx context.Context, name string, how router.Recovery) error {
	return i.recover(ctx, name, how)
}

// doubting is a node that hears nothing from an owner when it first asks.
type doubting struct {
	*node.Node
	meanwhile func(name string)
	asked     sync.Map
}

func (d *doubting) Inspect(ctx context.Context, name string) (node.ObjectStatus, error) {
	status, err := d.Node.Inspect(ctx, name)
	if _, again := d.asked.LoadOrStore(name, true); !again {
		status.Progress = nil
		d.meanwhile(name)
	}
	return status, err
}

func TestSealedAndOwnedObjectsAreLeftAlone(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 3, slowBucket), t.Context()
	a, b := c.Nodes[0], c.Nodes[1]
	seal := func(name string) {
		if err := a.WhileSealed(ctx, name, func(*archive.Manifest) error { return nil }); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"owned", "sealed", "sealing"} {
		a.Exec(name, create)
	}
	seal("sealed")
	owned, sealed := c.Status("owned").Manifest, c.Status("sealed").Manifest

	wantCounts(t, must(rescue.All(ctx, b.Node, usual)), 3, 0, 0, 0)
	wantCounts(t, must(rescue.All(ctx, &doubting{Node: b.Node, meanwhile: func(name string) {
		if name == "sealing" {
			seal(name)
		}
	}}, usual)), 3, 0, 0, 0)
	if c.Status("owned").Manifest.Revision != owned.Revision || c.Status("sealed").Manifest.Revision != sealed.Revision {
		t.Error("a manifest was written")
	}
	if m := c.Status("sealing").Manifest; !m.Sealed || m.Epoch != 1 {
		t.Errorf("an object was woken just after its seal: %+v", m)
	}
}

// T8.
func TestLossesAreSpreadAndAFailureStopsNoOther(t *testing.T) {
	t.Parallel()
	c, ctx, names := nodetest.New(t, 3, slowBucket), t.Context(), numbered(40)
	shipped(t, c.Nodes[0], append(names, "dbad", "other")...)
	c.Nodes[0].Exec("db000", "INSERT INTO t VALUES ('lost')")
	wipe(c, c.Nodes...)
	key := archive.ManifestKey("dbad")
	good, revision, _ := c.Bucket.Get(ctx, key)
	revision = must(c.Bucket.Swap(ctx, key, []byte("odd"), revision))

	options, steps := usual, []rescue.Progress{}
	options.Prefix, options.Progress = "DB", func(p rescue.Progress) { steps = append(steps, p) }
	report := must(rescue.All(ctx, c.Nodes[0].Node, options))
	wantCounts(t, report, 0, 0, len(names), 1)
	if f := report.Failures[0]; f.Name != "dbad" || f.Code != call.CodeDamaged || !strings.Contains(f.Message, key) {
		t.Errorf("the failure: %+v", f)
	}
	if len(steps) != 42 || steps[0] != (rescue.Progress{Total: 41}) || steps[41].Done != 41 {
		t.Errorf("progress: %+v", steps)
	}
	owners := map[string]int{}
	for i, l := range report.Losses {
		if l.Name != names[i] || l.LastCommit.IsZero() || l.LastCommit.After(l.Time) {
			t.Errorf("loss %d: %+v", i, l)
		}
		owners[c.Owner(l.Name).Name]++
		c.Nodes[1].Want(l.Name, "SELECT a FROM t", "kept")
	}
	if len(owners) != 3 {
		t.Errorf("owners: %v", owners)
	}
	if m := c.Status("other").Manifest; m.Epoch != 1 {
		t.Errorf("an object outside the prefix: %+v", m)
	}

	must(c.Bucket.Swap(ctx, key, good, revision))
	wantCounts(t, must(rescue.All(ctx, c.Nodes[2].Node, usual)), len(names), 0, 2, 0)
}

// T8.
func TestTheLastMemberTakesWhatOnlyItHolds(t *testing.T) {
	t.Parallel()
	c, names := nodetest.New(t, 3, slowBucket), numbered(8)
	for _, name := range names {
		c.Nodes[0].Exec(name, create)
		c.AwaitReplicated(name, 3)
	}
	wipe(c, c.Nodes[0], c.Nodes[1])
	n, last := c.Nodes[0], c.Nodes[2]
	wantCounts(t, must(rescue.All(t.Context(), intercepted{n.Node, func(ctx context.Context, name string, how router.Recovery) error {
		if how.Claimant != last.ID() {
			t.Errorf("%s was offered to %s", name, n.NodeName(how.Claimant))
		}
		return n.Recover(ctx, name, how)
	}}, usual)), 0, 0, len(names), 0)
	for _, name := range names {
		c.Nodes[1].Want(name, "SELECT a FROM t", "kept")
		// Its owner is the last member, unless a new node was already trying to adopt it, and so had its lease.
		if took := n.Archive().Transitions(t.Context(), c.Status(name).Manifest, 1)[0].Transition; took.Source != last.ID() {
			t.Errorf("%s was taken from %q", name, took.Source)
		}
	}
}

// T4.
func TestAVoteIsTriedAloneWhileEnoughMembersAreLeft(t *testing.T) {
	t.Parallel()
	c := nodetest.New(t, 3, slowBucket)
	for _, name := range []string{"voted", "unvoted"} {
		c.Nodes[0].Exec(name, create)
		c.AwaitReplicated(name, 3)
	}
	// The members would adopt the orphans first, so the bucket takes no write until both are ordered.
	var ordered, insisted atomic.Int64
	c.Bucket.SetFaults(func(op, _ string) buckettest.Fault {
		if op == bucket.OpSwap && ordered.Load() < 2 {
			return buckettest.Refuse
		}
		return buckettest.Healthy
	})
	c.Nodes[0].Wipe()
	n := c.Nodes[1]
	report := must(rescue.All(t.Context(), intercepted{n.Node, func(ctx context.Context, name string, how router.Recovery) error {
		if !how.NeedsVote {
			insisted.Add(1)
		} else if ordered.Add(1); name == "unvoted" {
			return errors.New("a member abstains")
		}
		return n.Recover(ctx, name, how)
	}}, usual))
	wantCounts(t, report, 0, 2, 0, 0)
	if insisted.Load() != 1 || c.Status("voted").Manifest.Loss != nil {
		t.Errorf("%d orders allowed a loss; %+v", insisted.Load(), c.Status("voted").Manifest)
	}
	n.Want("voted", "SELECT a FROM t", "kept")
}

func TestOrdersAreBoundedAndOutlastARefusal(t *testing.T) {
	t.Parallel()
	c, names := nodetest.New(t, 1, oneCopy), numbered(8)
	n := c.Nodes[0]
	shipped(t, n, names...)
	wipe(c, n)
	var refused sync.Map
	var running, full atomic.Int64
	report := must(rescue.All(t.Context(), intercepted{n.Node, func(ctx context.Context, name string, how router.Recovery) error {
		defer running.Add(-1)
		if now := running.Add(1); now > 4 || !how.AcceptDamage {
			t.Errorf("%d orders at once, with %+v", now, how)
		} else if now == 4 {
			full.Add(1)
		}
		if _, again := refused.LoadOrStore(name, true); !again {
			return call.Fail(call.CodeUnavailable, "the node has reached NODE_MAX_CALLS")
		}
		// A loss is reported even if the order's answer is not a success.
		return errors.Join(n.Recover(ctx, name, how), errors.New("the answer was lost"))
	}}, rescue.Options{MaxCalls: 16, AcceptDamage: true}))
	wantCounts(t, report, 0, 0, len(names), 0)
	if full.Load() == 0 {
		t.Error("the orders never ran four at a time")
	}
}

func TestMoreObjectsThanMayBeResident(t *testing.T) {
	t.Parallel()
	c, names := nodetest.New(t, 1, oneCopy), numbered(200)
	n := c.Nodes[0]
	shipped(t, n, names...)
	n.Settings.MaxResident = 2
	wipe(c, n)
	wantCounts(t, must(rescue.All(t.Context(), n.Node, usual)), 0, 0, len(names), 0)
}

func TestAnInterruptedObjectHasNotFailed(t *testing.T) {
	t.Parallel()
	c := nodetest.New(t, 1, oneCopy)
	n := c.Nodes[0]
	shipped(t, n, numbered(3)...)
	wipe(c, n)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	report, err := rescue.All(ctx, intercepted{n.Node, func(ctx context.Context, _ string, _ router.Recovery) error {
		interrupt()
		return ctx.Err()
	}}, usual)
	if wantCounts(t, report, 0, 0, 0, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("the error: %v", err)
	}
	wantCounts(t, must(rescue.All(t.Context(), n.Node, usual)), 0, 0, 3, 0)
}
