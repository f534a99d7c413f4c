package node_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/coveydb/covey/internal/node/nodetest"
)

// writeSecret gives db a row of random bytes, and returns them once every member's disk has them.
func writeSecret(t *testing.T, cluster *nodetest.Cluster, through *nodetest.Node) (marker []byte) {
	marker = []byte(rand.Text())
	through.Exec("db", create, fmt.Sprintf("INSERT INTO t (body) VALUES (x'%x')", marker))
	cluster.AwaitReplicated("db", 3)
	for _, n := range cluster.Nodes {
		if !holds(n, marker) {
			t.Fatalf("the story needs the marker on %s", n.Name)
		}
	}
	return marker
}

func holds(n *nodetest.Node, marker []byte) (found bool) {
	_ = filepath.WalkDir(n.Dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, marker)
		return nil
	})
	return found
}

func awaitGone(cluster *nodetest.Cluster, marker []byte, from ...*nodetest.Node) {
	cluster.Eventually("no disk has the marker", func() bool {
		return !slices.ContainsFunc(from, func(n *nodetest.Node) bool { return holds(n, marker) })
	})
}

func remove(t *testing.T, through *nodetest.Node, purge bool) {
	t.Helper()
	if err := historyOn(t, through).Delete(t.Context(), "db", purge); err != nil {
		t.Fatal(err)
	}
}

func TestP8_PurgeOfADeletedObjectReachesTheJournals(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	marker := writeSecret(t, cluster, a)
	a.Exec("neighbour", create, insert)
	remove(t, b, false)
	for _, n := range cluster.Nodes {
		if cluster.Eventually("the copy goes", func() bool { return !hasCopy(t, n, "db") }); !holds(n, marker) {
			t.Fatalf("the story needs the marker in the journal of %s", n.Name)
		}
	}
	remove(t, b, true)
	awaitGone(cluster, marker, cluster.Nodes...)
	b.Want("neighbour", count, "1")
}

func TestP8_PurgeEndsTheReadsThatHoldItsFilesAndSparesTheNextObject(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	marker := writeSecret(t, cluster, a)
	// The restart's checkpoint moves the marker to an extent.
	b.Crash()
	b.Start()
	cluster.AwaitReplicated("db", 3)
	cluster.Eventually("the replica holds a view", func() bool {
		return leaveOpen(t, b, "db", "BEGIN TRANSACTION READONLY", count).GetByReplica()
	})
	remove(t, c, true)
	b.Exec("db", create, insert, insert)
	awaitGone(cluster, marker, cluster.Nodes...)
	cluster.AwaitReplicated("db", 3)
	b.Crash()
	a.Want("db", count, "2")
}

func TestP8_NodeThatMissedThePurgeHearsOfItFromAnother(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	marker := writeSecret(t, cluster, a)
	c.Crash()
	cluster.Add()
	remove(t, b, true)
	// With an owner, and a set that it is not in, the name gives the absent node no reason to read the manifest.
	b.Crash()
	cluster.Add()
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	c.Start()
	awaitGone(cluster, marker, a, c)
	if hasCopy(t, c, "db") {
		t.Fatal("the story needs a node that is not in the new set")
	}
}

func TestP8_NodeThatNobodyTellsFindsThePurgeWhenItStarts(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	marker := writeSecret(t, cluster, a)
	c.Crash()
	remove(t, b, true)
	a.Crash()
	b.Crash()
	for _, n := range cluster.Nodes {
		n.Start()
	}
	awaitGone(cluster, marker, cluster.Nodes...)
}
