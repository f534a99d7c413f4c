package react_test

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

var newFixture = flag.String("new-fixture", "", "also write what this version stores to testdata/NAME.zip")

// Nothing in a fixture may expire, and its call must not be set aside.
var fixtureSettings = []string{withMethods, "OBJECT_REPLICAS=1", "OBJECT_RETENTION_HOURS=876000", "LIMIT_CALL_TRIES=100"}

func onBucket(test *testing.T, dir string) *tenants {
	c := must(cluster.Start(test.Context(), cluster.Options{Binary: shared.Binary, Dir: dir, Nodes: 1, Env: fixtureSettings}))
	s := &site{c, must(c.Client())}
	test.Cleanup(s.close)
	t := s.tenants(test)
	t.prefix = "stored-"
	return t
}

// TestStoredNotesAndCallsOpen opens a bucket from each release that changed how those are kept.
// Never change or remove one: add another, with `go test ./test/react -run Stored -new-fixture NAME`.
func TestStoredNotesAndCallsOpen(test *testing.T) {
	test.Parallel()
	if *newFixture != "" {
		writeFixture(onBucket(test, test.TempDir()), filepath.Join("testdata", *newFixture+".zip"))
	}
	fixtures := must(filepath.Glob("testdata/*.zip"))
	if len(fixtures) == 0 {
		test.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		archive, dir := must(zip.OpenReader(fixture)), test.TempDir()
		defer archive.Close()
		must(0, os.CopyFS(filepath.Join(dir, "bucket"), archive))
		t := onBucket(test, dir)
		// Only its alarm can wake the sender.
		t.await("the stored call is made", func() bool { return t.cents("b") == "103" })
		t.awaitMade("a")
		t.equal([]string{t.cents("a"), t.cents("b")}, "[97 103]")
		events := t.changes("c", client.ChangesOptions{})
		t.equal(brief(events...), "schema <nil>+-1+2.5+text+[255] update delete")
		t.equal(events[2].Changes[0], "{t update map[k:1 v:-1] map[k:1 v:7] }")
	}
}

func writeFixture(t *tenants, path string) {
	_, err := t.admin.SetPrefix(t.ctx, t.prefix, client.SettingsChange{Set: client.SettingValues{Capture: new(true)}})
	t.check(err)
	t.exec("c", "CREATE TABLE t(k DEFAULT 1, v); INSERT INTO t(v) VALUES (NULL), (-1), (2.5), ('text'), (x'ff'); UPDATE t SET v = 7 WHERE v = -1; DELETE FROM t WHERE v = 7")
	t.accounts("a", "b")
	t.pay("a", "b", 1, time.Time{})
	t.awaitMade("a")
	t.pay("a", "b", 2, time.Now().Add(10*time.Second))
	t.check(t.Nodes[0].Terminate(t.ctx))

	t.check(os.MkdirAll(filepath.Dir(path), 0o755))
	file := must(os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644))
	archive := zip.NewWriter(file)
	t.check(archive.AddFS(os.DirFS(filepath.Join(t.Dir, "bucket"))))
	t.check(archive.Close())
	t.check(file.Close())
}
