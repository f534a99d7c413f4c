//go:build linux

package e2e_test

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

var newFixture = flag.String("new-fixture", "", "also write what this version stores to testdata/NAME.zip")

// Nothing in a fixture may expire.
var fixtureSettings = []string{
	slowBucket, "OBJECT_REPLICAS=1", "OBJECT_WAL_ROTATE_KB=8", "OBJECT_RETENTION_HOURS=876000", "IDEMPOTENCY_KEY_HOURS=876000",
}

const keyedInsert = "INSERT INTO t VALUES ('keyed') RETURNING rowid"

// TestStoredFormatsOpen opens a data directory and a bucket from each release
// that changed a format. Never change or remove one: add another, with
// `go test ./test/e2e -run StoredFormats -new-fixture NAME`.
func TestStoredFormatsOpen(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture+".zip"))
	}
	fixtures := must(filepath.Glob("testdata/*.zip"))
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) { openFixture(t, fixture) })
	}
}

func sendKeyed(t *testing.T, n *cluster.Node) string {
	request := sqlRequest(t.Context(), n, "busy", keyedInsert)
	request.Header.Set("Idempotency-Key", "fixture")
	return send(n, request).value()
}

func writeFixture(t *testing.T, path string) {
	s := startWith(t, cluster.Options{Nodes: 1, Env: fixtureSettings})
	n, admin, ctx := s.Nodes[0], s.driver().Admin(), t.Context()
	run(t, n, "busy", "CREATE TABLE t (x)")
	sendKeyed(t, n)
	early := time.Now()
	for range 3 {
		run(t, n, "busy", "INSERT INTO t VALUES (printf('%.10000c', 'x'))")
	}
	s.awaitObject("busy", "has rotated", func(info client.ObjectInfo) bool { return info.Bucket.Position.Generation > 3 })
	check(t, admin.Fork(ctx, "busy", "cold", client.ForkOptions{}))
	check(t, admin.Fork(ctx, "busy", "deleted", client.ForkOptions{}))
	check(t, admin.Delete(ctx, "deleted", client.DeleteOptions{}))
	n.Kill()
	s.launch(n)
	// After the takeover, and in the journal alone.
	run(t, n, "busy", "INSERT INTO t VALUES (?)", early.Format(time.RFC3339Nano))
	s.wantBucketBehind("busy")
	n.Kill()

	check(t, s.WipeEtcd())
	check(t, os.Truncate(n.LogPath, 0))
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file := must(os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644))
	archive := zip.NewWriter(file)
	check(t, archive.AddFS(os.DirFS(s.Dir)))
	check(t, archive.Close())
	check(t, file.Close())
}

func openFixture(t *testing.T, path string) {
	s := startWith(t, cluster.Options{Env: fixtureSettings})
	archive := must(zip.OpenReader(path))
	defer archive.Close()
	check(t, os.CopyFS(s.Dir, archive))
	n := s.Add()
	s.launch(n)

	wantValue(t, n, "busy", "SELECT count(*) FROM t", 5)
	wantValue(t, n, "busy", "PRAGMA integrity_check", "ok")
	wantValue(t, n, "cold", "SELECT sum(length(x)) FROM t", len("keyed")+30_000)
	if rowid := sendKeyed(t, n); rowid != "1" {
		t.Errorf("the stored answer to an idempotency key is %q, want 1", rowid)
	}
	if takeovers := s.takeovers("busy"); len(takeovers) != 2 || takeovers[0].Verdict.Outcome != "Promoted" {
		t.Errorf("want the stored takeover, and one more with the node's stored id: %+v", takeovers)
	}
	if listed, _ := s.covey("ls"); strings.Join(strings.Fields(listed), " ") != "busy cold" {
		t.Errorf("the objects are %q", listed)
	}
	s.wantCommand(0, []string{"verify"})

	early := run(t, n, "busy", "SELECT x FROM t WHERE rowid = 5").value()
	s.wantCommand(0, []string{"restore", "busy", "--at", early, "--yes"})
	wantValue(t, n, "busy", "SELECT group_concat(x) FROM t", "keyed")
}
