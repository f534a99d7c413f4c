package node_test

import (
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node/nodetest"
)

// openFromBucket leaves nothing but the bucket, and returns a fresh node.
func openFromBucket(cluster *nodetest.Cluster) *nodetest.Node {
	for _, n := range cluster.Running() {
		n.Stop()
	}
	first := cluster.Nodes[0]
	first.Wipe()
	first.Start()
	return first
}

func TestG3_ReaderKeepsItsSnapshotAcrossAFoldWhoseUploadFails(t *testing.T) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.RotateBytes = 64 << 10 })
	a.Exec("db", create, "INSERT INTO t (body) VALUES ('before')")
	open, err := a.Send(t.Context(), nodetest.Request("db", "BEGIN", "SELECT count(*) FROM sqlite_schema"))
	if err != nil {
		t.Fatal(err)
	}
	var refused atomic.Bool
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op != bucket.OpPut || !strings.HasSuffix(key, ".chunk") {
			return buckettest.Healthy
		}
		refused.Store(true)
		return buckettest.Refuse
	})
	a.Exec("db", "UPDATE t SET body = 'after'", insertMegabytes(2))
	cluster.Eventually("the owner has folded, and failed to upload", refused.Load)

	again := nodetest.Request("db", "SELECT body FROM t")
	again.Stream, again.Close = open.GetStream(), true
	if response, err := a.Send(t.Context(), again); err != nil || nodetest.Text(response) != "before" {
		t.Errorf("the reader got %.80v, %v", response, err)
	}
	a.Exec("db", insert)
	fresh := openFromBucket(cluster)
	fresh.Want("db", "SELECT count(*), (SELECT body FROM t WHERE id = 1) FROM t", "4 after")
	fresh.Want("db", "PRAGMA integrity_check", "ok")
}

func TestDatabaseGrowsDropsATableAndIsVacuumedWithinOneSegment(t *testing.T) {
	for _, mode := range []string{"NONE", "FULL", "INCREMENTAL"} {
		t.Run("auto_vacuum="+mode, func(t *testing.T) {
			cluster, a, b, _ := three(t, func(s *config.Settings) { s.RotateBytes = 1 << 30 })
			importWith(t, a, "PRAGMA auto_vacuum="+mode+"; CREATE TABLE kept (x); INSERT INTO kept VALUES ('first')")
			a.Exec("db", "SELECT 1")
			cluster.AwaitReplicated("db", 3)
			// With no bucket, nothing can be shipped early.
			cluster.Bucket.SetFault(buckettest.Refuse)
			a.Exec("db", create, insertMegabytes(1), "DROP TABLE t", "VACUUM", "INSERT INTO kept VALUES (zeroblob(50000))")
			pages := a.Query("db", "PRAGMA page_count")
			const content = "SELECT group_concat(length(x)) FROM kept"
			b.Want("db", content, "5,50000")
			cluster.Bucket.SetFault(buckettest.Healthy)

			fresh := openFromBucket(cluster)
			if segments := cluster.Status("db").Manifest.Image.Segments; len(segments) != 1 {
				t.Fatalf("the story needs one segment, and has %d", len(segments))
			}
			fresh.Want("db", content, "5,50000")
			fresh.Want("db", "PRAGMA page_count", pages)
			fresh.Want("db", "PRAGMA integrity_check", "ok")
			fresh.Want("db", "PRAGMA auto_vacuum", map[string]string{"NONE": "0", "FULL": "1", "INCREMENTAL": "2"}[mode])
		})
	}
}

func importWith(t *testing.T, n *nodetest.Node, sql string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db.sqlite")
	file, err := sqlite3.Open(path)
	if err == nil {
		err = errors.Join(file.Exec(sql), file.Close())
	}
	if err == nil {
		service := history.New(history.Options{Cluster: n.Node, Archive: n.Archive(), Retention: time.Hour, TempDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
		err = service.Import(t.Context(), "db", path, false)
	}
	if err != nil {
		t.Fatal(err)
	}
}
