package node_test

import (
	"os"
	"path/filepath"
	"testing"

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
	data, err := os.ReadFile(chunks[0])
	if err != nil {
		t.Fatal(err)
	}
	data[len(data)-100] ^= 1
	if err := os.WriteFile(chunks[0], data, 0o600); err != nil {
		t.Fatal(err)
	}
	n.Start()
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
