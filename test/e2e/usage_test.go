//go:build linux

package e2e_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/test/cluster"
)

// savedCalls is the total in the book of usage on a node's disk.
func savedCalls(n *cluster.Node) (calls uint64) {
	data, _ := disk.Format{Magic: "CVYU", Version: 1}.Read(disk.OS, filepath.Join(n.Dir, "store", "usage"))
	saved := new(pb.Letter)
	_ = proto.Unmarshal(data, saved)
	for _, total := range saved.GetTotals() {
		calls += total.GetCalls()
	}
	return calls
}

// A1 to A3.
func TestUsageSurvivesAKillAndIsExactAcrossARestart(t *testing.T) {
	t.Parallel()
	s, calls := start(t, slowBucket), uint64(2)
	run(t, s.Nodes[0], "db", "CREATE TABLE t (v)")
	run(t, s.Nodes[0], "db", "INSERT INTO t VALUES (1), (2), (3)")
	readEverywhere := func() {
		t.Helper()
		for _, n := range s.Running() {
			await(t, n.Name+" serves a run of reads", func() (served bool) {
				for range 20 {
					served = strings.HasPrefix(run(t, n, "db", "SELECT count(*) FROM t").servedBy, n.Name+";")
					calls++
				}
				return served
			})
		}
	}
	wantUsage := func(when string) (usage client.Usage) {
		t.Helper()
		for _, n := range s.Running() {
			usage = must(s.through(n).Admin().Inspect(t.Context(), "db")).Usage
			if usage.Calls != calls || usage.RowsWritten != 3 || usage.PagesRead < calls || usage.RunSeconds <= 0 {
				t.Fatalf("%s, %s gives %+v; want %d calls and 3 rows", when, n.Name, usage, calls)
			}
		}
		return usage
	}
	readEverywhere()
	s.awaitObject("db", "counts the replicas' reads", func(info client.ObjectInfo) bool { return info.Usage.Calls >= calls })
	before := wantUsage("with every node up")

	await(t, "a replica has been told", func() bool { return savedCalls(s.Nodes[1]) == calls })
	if manifest := must(os.ReadFile(filepath.Join(s.Dir, "bucket", "manifests", "db"))); bytes.Contains(manifest, []byte(`"usage"`)) {
		t.Fatalf("the story needs a manifest that lacks the calls: %s", manifest)
	}
	s.Nodes[0].Kill()
	if after := wantUsage("after the owner was killed"); after != before {
		t.Fatalf("the kill took the usage from %+v to %+v", before, after)
	}
	readEverywhere()
	s.launch(s.Nodes[0])

	readEverywhere()
	owner := s.owner("db")
	check(t, owner.Terminate(t.Context()))
	wantUsage("after a handover")
	s.launch(owner)

	readEverywhere()
	for _, n := range s.Nodes {
		n.Signal(syscall.SIGTERM)
	}
	await(t, "every node exits", func() bool { return !slices.ContainsFunc(s.Nodes, (*cluster.Node).Running) })
	s.launch(s.Nodes...)
	wantUsage("after all have stopped at once")
}
