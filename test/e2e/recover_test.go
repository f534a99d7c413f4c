//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/test/cluster"
)

var recoverAll = []string{"recover", "--all", "--accept-loss"}

func (s *site) recoverAll() (report client.Recovery) {
	s.t.Helper()
	output, status := s.covey(append(recoverAll, "--json")...)
	if err := json.Unmarshal([]byte(output), &report); err != nil || status != 0 {
		s.t.Fatalf("exit status %d, %v: %.3000s", status, err, output)
	}
	return report
}

// T8.
func TestRecoverAllAfterEveryDiskIsWiped(t *testing.T) {
	t.Parallel()
	// One after another, their votes would outlast the command's two minutes.
	const tenants = 100
	s, ctx := start(t, "OBJECT_SHIP_INTERVAL_MS=100"), t.Context()
	store, revisions := must(bucket.Open(ctx, s.Bucket)), map[string]bucket.Revision{"idle-1": "", "idle-2": ""}
	for name := range revisions {
		run(t, s.Nodes[0], name, "CREATE TABLE t AS SELECT 'idle' AS a")
	}
	s.wantCommand(0, []string{"drain", s.Nodes[0].Name})
	for name := range revisions {
		_, revisions[name], _ = store.Get(ctx, archive.ManifestKey(name))
	}
	names := []string{"broken"}
	for i := range tenants {
		names = append(names, fmt.Sprintf("tenant-%04d", i))
	}
	for _, name := range names {
		run(t, s.Nodes[1], name, "CREATE TABLE t AS SELECT ? AS a", name)
	}
	for _, name := range names {
		s.awaitObject(name, "is in the bucket", func(info client.ObjectInfo) bool { return info.Bucket.LagBytes == 0 && !info.Sealed })
	}
	s.wipeAtOnce(s.Nodes...)
	s.launch(s.Nodes...)
	key := archive.ManifestKey("broken")
	good, revision, err := store.Get(ctx, key)
	check(t, err)
	revision = must(store.Swap(ctx, key, []byte("odd"), revision))

	began := time.Now()
	output, status := s.covey(recoverAll...)
	t.Logf("%d objects took %v", tenants, time.Since(began))
	if status != 1 || strings.Count(output, ": accepted the loss of any writes after 2") != tenants {
		t.Fatalf("exit status %d: %s", status, output)
	}
	wantWords(t, "the summary", strings.Join(strings.Fields(output), " "), "broken: failed: DATA_DAMAGED", "1 object could not be recovered",
		fmt.Sprintf("examined %d needed nothing 2 recovered, no loss accepted 0 recovered, loss accepted %d failed 1", tenants+3, tenants))
	for _, n := range s.Nodes {
		if s.metric("covey_resident_objects", n) == 0 {
			t.Errorf("%s was given no object", n.Name)
		}
	}

	must(store.Swap(ctx, key, good, revision))
	if report := s.recoverAll(); report.NeededNothing != tenants+2 || len(report.Losses) != 1 || report.Losses[0].Name != "broken" || len(report.EarlierLosses) != tenants {
		t.Errorf("the second run: %+v", report)
	}
	for name, before := range revisions {
		if _, after, err := store.Get(ctx, archive.ManifestKey(name)); err != nil || after != before {
			t.Errorf("the manifest of %s was written: %v", name, err)
		}
		wantValue(t, s.Nodes[2], name, "SELECT a FROM t", "idle")
	}
	for _, name := range names {
		wantValue(t, s.Nodes[2], name, "SELECT a FROM t", name)
	}
}

// T8.
func TestRecoverAllOutwaitsAHolderThatIsDeadButRegistered(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "NODE_TTL_SECS=8")
	book := newLedger(t, s.Nodes[0], "book")
	book.write(s.Nodes[0], 20)
	s.wantBucketBehind("book")
	s.wipeAtOnce(s.Nodes[:2]...)
	if len(s.ids()) != 3 {
		t.Fatal("the story needs dead nodes that are still registered")
	}
	if report := s.recoverAll(); report.Examined != 1 || len(report.Losses) != 1 {
		t.Fatalf("%+v", report)
	}
	wantOpenedWithoutAVote(s, book)
}

// wipeAtOnce freezes the nodes first, or one could take over from another before it dies.
func (s *site) wipeAtOnce(nodes ...*cluster.Node) {
	var pids []int
	for _, n := range nodes {
		if n.Running() {
			pids = append(pids, n.Pid())
		}
	}
	freeze(s.t, pids...)
	for _, n := range nodes {
		check(s.t, n.Wipe())
	}
}
