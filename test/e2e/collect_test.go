//go:build linux

package e2e_test

import (
	"path/filepath"
	"testing"

	"github.com/coveydb/covey/test/cluster"
)

func TestGarbageGoesAfterAStopAndAfterAKill(t *testing.T) {
	t.Parallel()
	const seldom, often = "OBJECT_GC_INTERVAL_SECS=3600", "OBJECT_GC_INTERVAL_SECS=0.2"
	s := startWith(t, cluster.Options{Nodes: 1, Env: []string{"OBJECT_REPLICAS=1", "OBJECT_RETENTION_HOURS=0.0003", oftenRotate, often}})
	n := s.Nodes[0]
	keys := func(pattern string) []string { return must(filepath.Glob(filepath.Join(s.Dir, "bucket", pattern))) }
	lastListing := func() (key string) {
		await(t, "one full listing is on record", func() bool {
			found := keys("collector/listed-*")
			if len(found) == 1 {
				key = found[0]
			}
			return key != ""
		})
		return key
	}
	leaveGarbage := func(object string) {
		run(t, n, object, "CREATE TABLE t AS SELECT randomblob(200000) AS v")
		await(t, object+" has a history", func() bool {
			run(t, n, object, "UPDATE t SET v = randomblob(200000)")
			return len(keys("data/"+object+"/*.chunk")) > 1
		})
		s.wantCommand(0, []string{"delete", object, "--yes"})
	}
	awaitCollected := func() {
		await(t, "the data and the notes are gone", func() bool { return len(keys("data/*/*"))+len(keys("due/*")) == 0 })
	}

	first := lastListing()
	leaveGarbage("running")
	awaitCollected()

	s.roll(n, s.Binary, seldom)
	leaveGarbage("stopped")
	check(t, n.Terminate(t.Context()))
	if notes, markers := keys("due/*"), keys("collector/run-*"); len(notes) != 1 || len(markers) != 0 {
		t.Fatalf("a clean stop left the notes %v and the markers %v", notes, markers)
	}
	n.Env = s.Env
	s.launch(n)
	awaitCollected()
	if lastListing() != first {
		t.Fatal("there was a full listing, although no node had crashed")
	}

	s.roll(n, s.Binary, seldom)
	leaveGarbage("killed")
	n.Kill()
	n.Env = s.Env
	s.launch(n)
	awaitCollected()
	await(t, "the killed run's marker is gone", func() bool { return len(keys("collector/run-*")) == 1 && lastListing() != first })
	s.wantCommand(0, []string{"verify"}, "0 problems")
}
