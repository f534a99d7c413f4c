package node_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/protocol"
)

func hasCopy(t *testing.T, n *nodetest.Node, object string) bool {
	t.Helper()
	names, err := n.Store.Names()
	if err != nil {
		t.Fatal(err)
	}
	return slices.Contains(names, object)
}

func onlyReads(op, _ string) buckettest.Fault {
	if op == bucket.OpGet {
		return buckettest.Healthy
	}
	return buckettest.Refuse
}

func awaitBase(cluster *nodetest.Cluster, t *testing.T) {
	t.Helper()
	cluster.Eventually("the bucket and every member have the newest base", func() bool {
		status := cluster.Status("db")
		for _, n := range cluster.Running() {
			c, err := n.Store.Copy("db")
			if err != nil {
				t.Fatal(err)
			}
			base := c.Member().Lineage.Base()
			if c.Release(); base.Generation != status.Progress.Head.Generation || base != status.Manifest.Lineage.Base() {
				return false
			}
		}
		return true
	})
}

func TestG2_RotationOfALargeObjectMovesOnlyTouchedChunks(t *testing.T) {
	const megabytes = 200
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.MaxSegments, s.RotateBytes, s.RotateFraction = 1, 1<<40, 0 })
	flush := func() {
		if _, err := a.Flush(t.Context(), "db"); err != nil {
			t.Fatal(err)
		}
	}
	rotateAfter := func(sql ...string) {
		before := a.Metric("covey_rotations_total")
		a.Exec("db", sql...)
		// A member that still lacked this WAL when the owner folded would be sent chunks.
		cluster.AwaitReplicated("db", 3)
		flush()
		cluster.Eventually("the object rotates", func() bool { return a.Metric("covey_rotations_total") > before })
		cluster.Eventually("the bucket has all of the WAL in its base", func() bool {
			flush()
			m := cluster.Status("db").Manifest
			return m.Lineage.Base() == m.Position()
		})
		awaitBase(cluster, t)
	}
	rotateAfter(create)
	for range megabytes / 50 {
		rotateAfter(insertMegabytes(50))
	}
	if chunks := len(cluster.Status("db").Manifest.Image.Chunks); chunks < megabytes {
		t.Fatalf("the object has only %d chunks", chunks)
	}

	uploads := countRequests(cluster, bucket.OpPut, ".chunk")
	folded, fetched := b.Metric("covey_chunks_folded_total"), b.Metric("covey_chunks_fetched_total")
	rotateAfter(insert)
	// One row touches the header, the table's root and its last leaf.
	if n := uploads.Load(); n < 1 || n > 3 {
		t.Errorf("the rotation uploaded %d chunks, want 1 to 3", n)
	}
	if n := b.Metric("covey_chunks_folded_total") - folded; n < 1 || n > 3 {
		t.Errorf("a replica rebuilt %v chunks, want 1 to 3", n)
	}
	if n := b.Metric("covey_chunks_fetched_total") - fetched; n != 0 {
		t.Errorf("a replica was sent %v chunks, want none", n)
	}

	reads := countRequests(cluster, bucket.OpGet, ".chunk")
	a.Wipe()
	b.Want("db", count, strconv.Itoa(megabytes+1))
	if n := reads.Load(); n != 0 {
		t.Errorf("a member's takeover read %d chunks from the bucket", n)
	}
}

func TestR2_ReplicasServeFreshReadsThroughRotationsAndTakeovers(t *testing.T) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.RotateBytes = 4 << 10 })
	a.Exec("db", create)
	const rounds = 600
	byReplica := 0
	for i := 1; i <= rounds; i++ {
		if i%200 == 100 {
			old := cluster.Owner("db")
			old.Crash()
			old.Start()
		}
		// The reads just after a takeover race its first flights; how long those take is not the point.
		if i%200 == 110 {
			cluster.AwaitReplicated("db", 3)
		}
		owner := cluster.Nodes[i%3].Exec("db", insert).GetServedBy()
		others := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *nodetest.Node) bool { return n.Name == owner })
		response := others[i%2].Exec("db", count)
		if got := nodetest.Text(response); got != strconv.Itoa(i) {
			t.Fatalf("after %d writes, %s read %s", i, response.GetServedBy(), got)
		}
		if response.GetByReplica() {
			byReplica++
		}
	}
	if byReplica < rounds*9/10 {
		t.Errorf("replicas served %d of %d reads", byReplica, rounds)
	}
	if generation := cluster.Status("db").Progress.Head.Generation; generation < 10 {
		t.Errorf("the object reached only generation %d", generation)
	}
}

func TestR2_LaggingReplicaWaitsAndThenForwards(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	b.Inbound.Shut()
	a.Exec("db", insert)

	began := time.Now()
	response := b.Exec("db", count)
	if nodetest.Text(response) != "1" || response.GetByReplica() {
		t.Errorf("got %v, want 1 from the owner", response)
	}
	if waited := time.Since(began); waited < 50*time.Millisecond {
		t.Errorf("the replica gave its copy only %s to catch up", waited)
	}
	b.Inbound.Open()
	cluster.AwaitReplicated("db", 3)
	if !b.Exec("db", count).GetByReplica() {
		t.Error("the replica does not serve once it has caught up")
	}
}

func TestR2_ReplicaNeverShowsUnreleasedFrames(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 5, func(s *config.Settings) { bucketFarBehind(s); s.Replicas = 5 })
	a, b := cluster.Nodes[0], cluster.Nodes[1]
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 5)
	// Writes cannot be released, while the manifest can still confirm reads.
	cluster.Bucket.SetFaults(onlyReads)
	for _, n := range cluster.Nodes[2:] {
		n.Inbound.Shut()
	}
	var writer errgroup.Group
	writer.Go(func() error { _, err := a.Try("db", insert); return err })
	cluster.Eventually("b holds the unreleased write", func() bool {
		p := cluster.Status("db").Progress
		for _, member := range p.Members {
			if member.ID == b.ID() {
				return p.Watermark.Before(member.Position)
			}
		}
		return false
	})
	if response := b.Exec("db", count); nodetest.Text(response) != "0" || !response.GetByReplica() {
		t.Errorf("got %v, want 0 from the replica", response)
	}
	a.Want("db", count, "0")
	cluster.Nodes[2].Inbound.Open()
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}
	b.Want("db", count, "1")
}

func TestR2_ReadTransactionOnAReplicaKeepsItsSnapshot(t *testing.T) {
	t.Parallel()
	// A large commit reaches a member as a lay. Whether that holds WAL or the next base
	// depends on whether the owner has folded by then, so each case decides that race.
	for name, way := range map[string]struct {
		metric string
		write  func(cluster *nodetest.Cluster, owner, replica *nodetest.Node)
	}{
		"it folds its WAL": {"covey_chunks_folded_total", func(cluster *nodetest.Cluster, owner, _ *nodetest.Node) {
			cluster.Bucket.SetFaults(onlyReads)
			owner.Exec("db", insertMegabytes(2))
			cluster.AwaitReplicated("db", 3)
			cluster.Bucket.SetFaults(nil)
		}},
		"it is sent a base": {"covey_chunks_fetched_total", func(cluster *nodetest.Cluster, owner, replica *nodetest.Node) {
			replica.Inbound.Shut()
			owner.Exec("db", insertMegabytes(2))
			cluster.Eventually("the owner has folded", func() bool {
				status := cluster.Status("db")
				return status.Manifest.Lineage.Base().Length == status.Progress.Head.Length
			})
			replica.Inbound.Open()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, a, b, c := three(t, func(s *config.Settings) { s.RotateBytes = 4 << 10 })
			a.Exec("db", create, insert)
			cluster.AwaitReplicated("db", 3)
			open, err := b.Send(t.Context(), nodetest.Request("db", "BEGIN TRANSACTION READONLY", "SELECT count(*) FROM sqlite_schema"))
			if err != nil || !open.GetByReplica() {
				t.Fatalf("got %v, %v; want a transaction on the replica", open, err)
			}
			way.write(cluster, a, b)
			cluster.AwaitReplicated("db", 3)
			cluster.Eventually("the base moves on", func() bool { return b.Metric(way.metric) >= 2 })
			awaitBase(cluster, t)
			a.Crash()
			c.Exec("db", insert)

			again := nodetest.Request("db", count)
			again.Stream, again.Close = open.GetStream(), true
			if response, err := c.Send(t.Context(), again); err != nil || nodetest.Text(response) != "1" {
				t.Errorf("got %v, %v; want the snapshot's 1 row", response, err)
			}
		})
	}
}

func TestR3_ResidentObjectsWorkWithoutEtcd(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 4, bucketFarBehind)
	cluster.Nodes[0].Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	cluster.StopEtcd()
	for i, n := range cluster.Nodes {
		n.Exec("db", insert)
		cluster.Nodes[(i+1)%4].Want("db", count, strconv.Itoa(i+1))
	}
}

func TestF4_BucketReleasesAndConfirmsWithoutAQuorum(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create)
	b.Inbound.Shut()
	c.Inbound.Shut()
	a.Exec("db", insert)
	a.Want("db", count, "1")
	if status := cluster.Status("db"); status.Manifest.Position() != status.Progress.Head {
		t.Errorf("the write was acknowledged at %s with the bucket at %s", status.Progress.Head, status.Manifest.Position())
	}
}

func TestF4_PastTheGateTheOutcomeIsUnknown(t *testing.T) {
	cluster, a, b, c := three(t, func(s *config.Settings) { s.AckGate = 2 * time.Second })
	cluster.Eventually("the object is open", func() bool { _, err := a.Try("db", "SELECT 1"); return err == nil })
	cluster.Bucket.SetFault(buckettest.Refuse)
	b.Inbound.Shut()
	c.Inbound.Shut()
	_, err := a.Try("db", create)
	wantCode(t, err, call.CodeOutcomeUnknown, "OBJECT_ACK_GATE_MS")
	_, err = a.Try("db", "SELECT 1")
	wantCode(t, err, call.CodeUnavailable, "OBJECT_ACK_GATE_MS")
}

func TestF1_WithTheBucketDownWritesGoOnUpToTheBacklog(t *testing.T) {
	cluster, a, b, c := three(t, func(s *config.Settings) { s.BacklogBytes, s.RotateBytes = 3<<20, 1<<20 })
	a.Exec("db", create)
	cluster.Bucket.SetFault(buckettest.Refuse)
	for range 3 {
		a.Exec("db", insertMegabytes(1))
	}
	_, err := a.Try("db", insert)
	wantCode(t, err, call.CodeUnavailable, "OBJECT_BACKLOG_MB")
	b.Want("db", count, "3")

	cluster.Bucket.SetFault(buckettest.Healthy)
	cluster.Eventually("writes are taken again", func() bool { _, err := a.Try("db", insert); return err == nil })
	a.Stop()
	for _, n := range []*nodetest.Node{a, b, c} {
		n.Wipe()
	}
	a.Start()
	a.Want("db", count, "4")
}

func TestS3_SetsGrowWithTheCluster(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, bucketFarBehind)
	a := cluster.Nodes[0]
	a.Exec("db", create, insertMegabytes(3))
	b, _ := cluster.Add(), cluster.Add()
	cluster.AwaitReplicated("db", 3)
	a.Exec("db", insert)
	a.Wipe()
	b.Want("db", count, "4")
}

func TestS3_DepartingNodeMovesOnlyTheCopiesThatItHeld(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 5, bucketFarBehind)
	owner, leaver := cluster.Nodes[0], cluster.Nodes[4]
	before := map[string]protocol.Set{}
	held := 0
	for i := 0; held < 3 || len(before)-held < 3; i++ {
		object := fmt.Sprintf("db%d", i)
		owner.Exec(object, create)
		if before[object] = cluster.Status(object).Manifest.Set; before[object].Has(leaver.ID()) {
			held++
		}
	}
	gone := leaver.ID()
	leaver.Crash()
	for object, old := range before {
		owner.Exec(object, insert)
		cluster.Eventually("the set is repaired", func() bool { return !cluster.Status(object).Manifest.Set.Has(gone) })
		cluster.AwaitReplicated(object, 3)
		now := cluster.Status(object).Manifest.Set
		for _, id := range old.Members {
			if id != gone && !now.Has(id) {
				t.Errorf("%s lost member %s, which was healthy", object, id.Short())
			}
		}
	}
}

func TestM1_IdleCopyLeavesOnlyOnceTheBucketCoversIt(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.ReplicaIdle = 100 * time.Millisecond })
	a.Exec("db", create, insert)
	cluster.Bucket.SetFaults(onlyReads)
	a.Exec("db", "UPDATE t SET body = randomblob(100)")
	cluster.AwaitReplicated("db", 3)
	looks := b.Metric("covey_bucket_requests_total")
	cluster.Eventually("b has looked at the manifest twice", func() bool { return b.Metric("covey_bucket_requests_total") >= looks+2 })
	if !hasCopy(t, b, "db") {
		t.Fatal("the copy left before the bucket had it")
	}

	cluster.Bucket.SetFault(buckettest.Healthy)
	if _, err := a.Flush(t.Context(), "db"); err != nil {
		t.Fatal(err)
	}
	cluster.Eventually("the copy leaves", func() bool { return !hasCopy(t, b, "db") })
	a.Exec("db", insert)
	cluster.AwaitReplicated("db", 3)
	b.Want("db", count, "2")
}

func TestM1_ColdObjectCostsNothing(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.Idle, s.ReplicaIdle = 200*time.Millisecond, 300*time.Millisecond })
	a.Exec("db", create, insert)
	b.Want("db", count, "1")
	cluster.Eventually("nothing is left of the object on any node", func() bool {
		for _, n := range cluster.Nodes {
			if hasCopy(t, n, "db") || n.Metric("covey_resident_objects")+n.Metric("covey_open_files")+n.Metric("covey_sqlite_connections") != 0 {
				return false
			}
		}
		return true
	})
	if status := cluster.Status("db"); !status.Manifest.Sealed || status.Owner != "" {
		t.Errorf("the object is not sealed and ownerless: %+v", status)
	}
	if lease, err := a.Placement.Holder(t.Context(), "db"); err != nil || lease.Holder != "" {
		t.Errorf("the lease is %+v, %v; want none", lease, err)
	}
	b.Exec("db", insert)
	b.Want("db", count, "2")
}

func TestNodeWithTooManyObjectsSealsItsIdlest(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, func(s *config.Settings) { s.Replicas, s.MaxResident = 1, 3 })
	a := cluster.Nodes[0]
	for i := range 5 {
		a.Exec(fmt.Sprintf("db%d", i), create)
	}
	cluster.Eventually("three are left", func() bool { return a.Metric("covey_seals_total") == 2 })
	for i := range 5 {
		if sealed := cluster.Status(fmt.Sprintf("db%d", i)).Manifest.Sealed; sealed != (i < 2) {
			t.Errorf("db%d: sealed is %v", i, sealed)
		}
	}
}

func TestT10_DrainFailsNoCall(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create)
	const each = 150
	var writers errgroup.Group
	for _, n := range []*nodetest.Node{a, a, b, b, c, c} {
		writers.Go(func() error {
			for range each {
				if _, err := n.Try("db", insert); err != nil {
					return err
				}
			}
			return nil
		})
	}
	cluster.Eventually("writes are flowing", func() bool { return a.Metric("covey_owner_calls_total") > 50 })
	if err := b.DrainNode(t.Context(), a.ID()); err != nil {
		t.Fatal(err)
	}
	if err := writers.Wait(); err != nil {
		t.Fatal(err)
	}
	a.Want("db", count, strconv.Itoa(6*each))
	if cluster.Owner("db") == a || a.Metric("covey_resident_objects") != 0 {
		t.Error("the drained node still owns the object")
	}
}

func TestWithoutAutoCreateAMissingObjectIsNotFound(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 1, func(s *config.Settings) { s.AutoCreate = false })
	_, err := cluster.Nodes[0].Try("db", create)
	wantCode(t, err, call.CodeNotFound, `"db"`)
	if keys := cluster.Bucket.Keys(""); len(keys) != 0 {
		t.Errorf("the refused call wrote %v", keys)
	}
}
