//go:build linux

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// rot flips a bit in each file of a kind that a node has for an object, once there is one.
func rot(t *testing.T, n *cluster.Node, pattern string) {
	t.Helper()
	await(t, n.Name+" has "+pattern, func() (flipped bool) {
		for _, path := range must(filepath.Glob(filepath.Join(n.Dir, "store", pattern))) {
			if data, err := os.ReadFile(path); err == nil && len(data) > 0 {
				data[len(data)/2] ^= 1
				flipped = os.WriteFile(path, data, 0o600) == nil || flipped
			}
		}
		return flipped
	})
}

func TestTheScrubHasDamageMendedWithNoCall(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "NODE_SCRUB_SECS=0.05", "NODE_SCRUB_MB=100")
	owner, replica := s.Nodes[0], s.Nodes[1]
	// Writes this large go to files at once, not to the journal, and the largest makes a base.
	stories := []struct {
		object, pattern string
		victim          *cluster.Node
		bytes           int
	}{
		{"base", "chunks/base@*", replica, 5 << 20},
		{"wal", "wal/wal@*", replica, 3 << 20},
		{"own", "wal/own@*", owner, 3 << 20},
	}
	for _, story := range stories {
		run(t, owner, story.object, "CREATE TABLE t (body)")
		run(t, owner, story.object, fmt.Sprintf("INSERT INTO t VALUES (randomblob(%d))", story.bytes))
		s.awaitObject(story.object, "is at rest", func(info client.ObjectInfo) bool {
			return story.object != "base" || info.Bucket.Position.Generation > 1
		})
		s.awaitCopies(story.object, 3)
	}
	for _, story := range stories {
		rot(t, story.victim, story.pattern)
		await(t, "the copy of "+story.object+" is replaced", func() bool {
			return strings.Contains(story.victim.Log(), `has been replaced" self=`+story.victim.Name+" object="+story.object)
		})
	}

	// Now the mended copies are needed: a damaged one would abstain, and the vote fail.
	s.awaitCopies("own", 3)
	check(t, owner.Wipe())
	for _, story := range stories {
		wantValue(t, replica, story.object, "SELECT length(hex(body)) || ' digits' FROM t", fmt.Sprint(2*story.bytes, " digits"))
	}
	if incidents := s.metric("covey_durability_incidents_total"); incidents != 0 {
		t.Errorf("%v incidents", incidents)
	}
}
