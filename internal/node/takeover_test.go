package node_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/router"
)

const (
	create = "CREATE TABLE t (id INTEGER PRIMARY KEY, body BLOB)"
	insert = "INSERT INTO t (body) VALUES (randomblob(100))"
	count  = "SELECT count(*) FROM t"
)

// insertMegabytes adds rows of a megabyte each, in one transaction.
func insertMegabytes(n int) string {
	return fmt.Sprintf("WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < %d) INSERT INTO t (body) SELECT randomblob(1<<20) FROM s", n)
}

// bucketFarBehind also makes a slow machine unable to cause an early takeover.
func bucketFarBehind(s *config.Settings) {
	s.ShipInterval, s.Suspect = time.Hour, time.Hour
}

func three(t *testing.T, tweak func(*config.Settings)) (c *nodetest.Cluster, a, b, third *nodetest.Node) {
	t.Helper()
	t.Parallel()
	c = nodetest.New(t, 3, func(s *config.Settings) {
		if bucketFarBehind(s); tweak != nil {
			tweak(s)
		}
	})
	return c, c.Nodes[0], c.Nodes[1], c.Nodes[2]
}

// countRequests counts the bucket's requests of one kind to keys with a suffix.
func countRequests(c *nodetest.Cluster, op, suffix string) *atomic.Int64 {
	counter := new(atomic.Int64)
	c.Bucket.SetFaults(func(o, key string) buckettest.Fault {
		if (op == "" || o == op) && strings.HasSuffix(key, suffix) {
			counter.Add(1)
		}
		return buckettest.Healthy
	})
	return counter
}

func wantCode(t *testing.T, err error, code, mentions string) {
	t.Helper()
	if !call.HasCode(err, code) || !strings.Contains(err.Error(), mentions) {
		t.Fatalf("got %v (%s), want %s that mentions %q", err, call.AsFailure(fmt.Errorf("%w", err)).GetCode(), code, mentions)
	}
}

func newestTransition(t *testing.T, c *nodetest.Cluster, object string) protocol.Evidence {
	t.Helper()
	records := c.Running()[0].Archive().Transitions(t.Context(), c.Status(object).Manifest, 1)
	if len(records) != 1 || records[0].Problem != nil {
		t.Fatalf("the newest transition record is %+v", records)
	}
	return records[0].Transition.Evidence
}

// leaveBehind has a write, which only a and b take while c is stopped, and then
// brings c back to find a gone. Every claim is then c's to make or pass on.
func leaveBehind(cluster *nodetest.Cluster, a, c *nodetest.Node, write string) {
	cluster.AwaitReplicated("db", 3)
	// Without the bucket the set cannot change, and nobody can adopt the orphan.
	cluster.Bucket.SetFault(buckettest.Refuse)
	c.Crash()
	a.Exec("db", write)
	a.Wipe()
	c.Start()
}

func TestT5_ShortCandidateCatchesUpWithoutReadingSegments(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create, insertMegabytes(1))
	if _, err := a.Flush(t.Context(), "db"); err != nil {
		t.Fatal(err)
	}
	leaveBehind(cluster, a, c, insert)
	// A draining node still votes, but leaves the claim to others.
	if err := b.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}

	segmentReads := countRequests(cluster, bucket.OpGet, ".segment")
	c.Want("db", count, "2")
	evidence := newestTransition(t, cluster, "db")
	if r := evidence.Refusal; r == nil || r.Votes != 1 || r.Required != 2 || r.MostComplete != b.ID() || evidence.Source != b.ID() {
		t.Errorf("want a refusal with 1 vote of 2 that names b, then b's copy; got %+v from %s", r, evidence.Source.Short())
	}
	if n := segmentReads.Load(); n != 0 {
		t.Errorf("the takeover read %d segments from the bucket", n)
	}
}

func TestT5_CandidateFarBehindStandsAsideAndCopiesNothing(t *testing.T) {
	cluster, a, b, c := three(t, func(s *config.Settings) { s.CatchupBytes, s.RotateBytes = 64<<10, 1<<30 })
	a.Exec("db", create)
	leaveBehind(cluster, a, c, insertMegabytes(1))
	cluster.Bucket.SetFault(buckettest.Healthy)

	if served := c.Exec("db", insert).GetServedBy(); served != b.Name {
		t.Errorf("%s took the object, want the complete replica %s", served, b.Name)
	}
	if evidence := newestTransition(t, cluster, "db"); evidence.Source != b.ID() || evidence.Refusal != nil {
		t.Errorf("b should have won with its own copy: %+v", evidence)
	}
	c.Want("db", count, "2")
}

func TestT8_OneVoterWaitsUntilTheOperatorAcceptsLoss(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	cluster.Bucket.SetFault(buckettest.Refuse)
	a.Wipe()
	b.Wipe()
	cluster.Bucket.SetFault(buckettest.Healthy)

	_, err := c.Try("db", count)
	wantCode(t, err, call.CodeUnavailable, "covey recover db --accept-loss")
	if c.Metric("covey_durability_incidents_total") == 0 {
		t.Error("no incident was counted")
	}
	if err := c.Recover(t.Context(), "db", router.Recovery{}); err != nil {
		t.Fatal(err)
	}
	c.Want("db", count, "1")
	if cluster.Status("db").Manifest.Loss == nil {
		t.Error("the manifest does not record the accepted loss")
	}
}

func TestT12_OrphanIsSealedWithoutACall(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create, insert)
	a.Wipe()
	cluster.Eventually("the orphan is sealed", func() bool { return cluster.Status("db").Manifest.Sealed })
	b.Wipe()
	c.Wipe()
	a.Start()
	a.Want("db", count, "1")
}

func TestM3_DataDirectoryRestoredFromAnOldCopyTakesANewID(t *testing.T) {
	_, a, b, _ := three(t, nil)
	a.Exec("db", create)
	id := b.ID()
	b.Stop()
	yesterday := t.TempDir()
	if err := os.CopyFS(yesterday, os.DirFS(b.Dir)); err != nil {
		t.Fatal(err)
	}
	if b.Start(); b.ID() != id {
		t.Fatal("an ordinary restart changed the id")
	}
	a.Exec("db", insert)
	b.Stop()

	b.Dir = yesterday
	b.Start()
	defer b.Crash()
	if b.ID() == id {
		t.Error("the old copy kept its id, so it could vote short")
	}
	b.Want("db", count, "1")
}

func TestB3_LostAnswersFromTheBucketLoseNothing(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.ShipInterval, s.RotateBytes = time.Millisecond, 2<<10 })
	swaps := 0
	cluster.Bucket.SetFaults(func(op, _ string) buckettest.Fault {
		if op != bucket.OpSwap {
			return buckettest.Healthy
		}
		swaps++
		return []buckettest.Fault{buckettest.Healthy, buckettest.LoseAnswer, buckettest.Healthy, buckettest.Delay}[swaps%4]
	})
	a.Exec("db", create)
	for range 100 {
		a.Exec("db", insert)
		cluster.Bucket.LandDelayed()
	}
	a.Wipe()
	b.Want("db", count, "100")
	for _, n := range cluster.Running() {
		n.Stop()
	}
	cluster.Bucket.SetFault(buckettest.Healthy)
	a.Start()
	a.Want("db", count, "100")
	a.Want("db", "PRAGMA integrity_check", "ok")
}

func TestDamagedSegmentIsReportedAndNeverServed(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, nil)
	a := cluster.Nodes[0]
	a.Exec("db", create, insertMegabytes(1))
	a.Stop()
	a.Wipe()
	var damaged string
	for _, key := range cluster.Bucket.Keys("data/db/") {
		if strings.HasSuffix(key, ".segment") {
			damaged = key
		}
	}
	data, _, err := cluster.Bucket.Get(t.Context(), damaged)
	if err != nil {
		t.Fatal(err)
	}
	data[len(data)/2] ^= 1
	if err := cluster.Bucket.Put(t.Context(), damaged, data); err != nil {
		t.Fatal(err)
	}
	a.Start()
	_, err = a.Try("db", count)
	wantCode(t, err, call.CodeDamaged, damaged)
}

func TestKeyedWriteRunsOnceAcrossATakeover(t *testing.T) {
	_, a, b, _ := three(t, nil)
	a.Exec("db", create)
	send := func() {
		request := nodetest.Request("db", insert+" RETURNING id")
		request.Close, request.IdempotencyKey = true, "first-row"
		if response, err := b.Send(t.Context(), request); err != nil || nodetest.Text(response) != "1" {
			t.Fatalf("got %v, %v; want the first answer", response, err)
		}
	}
	send()
	a.Wipe()
	send()
	b.Want("db", count, "1")
}

func TestOpenTransactionExpiresWithItsOwnerAndCommitsNothing(t *testing.T) {
	_, a, b, c := three(t, nil)
	a.Exec("db", create)
	open, err := b.Send(t.Context(), nodetest.Request("db", "BEGIN IMMEDIATE", insert))
	if err != nil {
		t.Fatal(err)
	}
	more := nodetest.Request("db", insert)
	more.Stream = open.GetStream()
	if open, err = c.Send(t.Context(), more); err != nil {
		t.Fatalf("the stream does not work on another node: %v", err)
	}
	a.Crash()
	c.Want("db", count, "0")
	commit := nodetest.Request("db", "COMMIT")
	commit.Stream = open.GetStream()
	_, err = c.Send(t.Context(), commit)
	wantCode(t, err, call.CodeStreamExpired, "")
	b.Want("db", count, "0")
}
