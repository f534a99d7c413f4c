package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
)

// damageLastPage flips a bit in a base's last page, which only a full scan reads.
func damageLastPage(t *testing.T, cluster *nodetest.Cluster, n *nodetest.Node) {
	t.Helper()
	var chunks []string
	// It may fold its own WAL, or be laid the owner's base.
	cluster.Eventually(n.Name+" has a base", func() bool {
		c, err := n.Store.Copy("db")
		if err != nil {
			t.Fatal(err)
		}
		defer c.Release()
		chunks, _ = filepath.Glob(filepath.Join(n.Dir, "store", "chunks", "db@*"))
		return len(chunks) == 1 && c.Member().Lineage.Base().Length > 200000
	})
	// A restart empties the page cache, and leaves the chunk whole and at rest.
	n.Crash()
	flipBit(t, chunks[0], 100)
	n.Start()
}

// flipBit damages a file, so many bytes before its end.
func flipBit(t *testing.T, path string, beforeEnd int) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	data[len(data)-beforeEnd] ^= 1
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestM3CallThatFindsACopyDamagedIsServedFromAnother(t *testing.T) {
	const scan = "SELECT length(hex(body)) FROM t"
	for _, role := range []string{"replica", "owner"} {
		t.Run(role, func(t *testing.T) {
			cluster, a, b, _ := three(t, func(s *config.Settings) { s.RotateBytes = 64 << 10 })
			a.Exec("db", create)
			cluster.AwaitReplicated("db", 3)
			a.Exec("db", "INSERT INTO t (body) VALUES (randomblob(200000))")
			damageLastPage(t, cluster, b)
			if role == "owner" {
				cluster.Eventually("it owns the object", func() bool {
					if owner := cluster.Owner("db"); owner != nil && owner != b {
						// It must come back: with the damaged copy, its absence would be a second fault.
						owner.Stop()
						b.Want("db", count, "1")
						owner.Start()
					}
					b.Want("db", count, "1")
					return cluster.Owner("db") == b
				})
			} else {
				cluster.Eventually("the replica serves reads", func() bool { return b.Exec("db", count).GetByReplica() })
			}
			cluster.Eventually("the damage has been found", func() bool {
				b.Want("db", scan, "400000")
				return b.Metric("covey_damaged_copies_total") > 0
			})
			b.Want("db", "PRAGMA integrity_check", "ok")
		})
	}
}

// stopOwnerOfOneRow writes a row and stops its owner, which seals. It returns that node, and its file of WAL.
func stopOwnerOfOneRow(t *testing.T, cluster *nodetest.Cluster) (*nodetest.Node, string) {
	t.Helper()
	cluster.Nodes[0].Exec("db", create, insert)
	cluster.AwaitReplicated("db", len(cluster.Nodes))
	owner := cluster.Owner("db")
	owner.Stop()
	files, _ := filepath.Glob(filepath.Join(owner.Dir, "store", "wal", "db@*"))
	if len(files) != 1 {
		t.Fatalf("the WAL is in %q, want one file", files)
	}
	return owner, files[0]
}

func TestM3ClaimantThatFindsItsOwnWALDamagedFailsNoCall(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			cluster := nodetest.New(t, nodes, nil)
			claimant, wal := stopOwnerOfOneRow(t, cluster)
			flipBit(t, wal, 20)
			claimant.Start()
			claimant.Exec("db", insert)
			claimant.Want("db", count, "2")
			if claimant.Metric("covey_damaged_copies_total") == 0 {
				t.Error("the damage was not found")
			}
		})
	}
}

// The damage is in WAL that the bucket has. The last write is only on the disks, and with one node only on the claimant's.
func TestM3ClaimantWithDamagedOldWALKeepsItsLastWrite(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			cluster := nodetest.New(t, nodes, func(s *config.Settings) {
				// A set of one has no other voter.
				s.Replicas, s.ShipInterval, s.ProceedOnQuorumLoss = nodes, time.Hour, nodes == 1
			})
			claimant, oldWAL := stopOwnerOfOneRow(t, cluster)
			claimant.Start()
			claimant.Want("db", count, "1")
			cluster.AwaitReplicated("db", nodes)
			claimant.Exec("db", insert)
			cluster.AwaitReplicated("db", nodes)
			claimant.Crash()
			flipBit(t, oldWAL, 20)
			claimant.Start()
			claimant.Want("db", count, "2")
		})
	}
}

// The dead owner is still registered, and so is in the claimant's set: the next vote needs both of the others.
func TestM3ClaimantWithDamagedOldWALStillVotes(t *testing.T) {
	t.Parallel()
	cluster := nodetest.New(t, 3, nil)
	stopOwnerOfOneRow(t, cluster)
	for _, n := range cluster.Running() {
		n.Stop()
	}
	for _, n := range cluster.Nodes {
		n.Start()
	}
	owner, claimant := cluster.Nodes[0], cluster.Nodes[2]
	cluster.Eventually("the owner knows every node", func() bool { return len(owner.Nodes()) == 3 })
	owner.Exec("db", insert)
	cluster.AwaitReplicated("db", 3)
	files, _ := filepath.Glob(filepath.Join(claimant.Dir, "store", "wal", "db@*"))
	if len(files) != 1 {
		t.Fatalf("the WAL is in %q, want one file", files)
	}
	flipBit(t, files[0], 20)
	owner.Kill()
	claimant.Exec("db", insert)
	claimant.Want("db", count, "3")
	if claimant.Metric("covey_damaged_copies_total") == 0 {
		t.Error("the damage was not found")
	}
}
