//go:build linux

package e2e_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// writeMarker adds a row that does not compress, and returns a part of it.
func writeMarker(t *testing.T, n *cluster.Node, object string, size int) (marker []byte) {
	t.Helper()
	row := make([]byte, size)
	rand.Read(row)
	run(t, n, object, "CREATE TABLE IF NOT EXISTS t (v)")
	run(t, n, object, fmt.Sprintf("INSERT INTO t VALUES (x'%x')", row))
	return row[100:132]
}

// filesWith searches the data directories, the logs and the bucket, and the files with no name that nodes have open.
func (s *site) filesWith(marker []byte) (found []string) {
	search := func(path, name string) {
		if data, _ := os.ReadFile(path); bytes.Contains(data, marker) {
			found = append(found, strings.TrimPrefix(name, s.Dir+"/"))
		}
	}
	_ = filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "etcd" {
			return fs.SkipDir
		}
		search(path, path)
		return nil
	})
	for _, n := range s.Running() {
		for _, open := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", n.Pid()))) {
			if name, _ := os.Readlink(open); strings.HasPrefix(name, s.Dir) && strings.HasSuffix(name, " (deleted)") {
				search(open, name)
			}
		}
	}
	return found
}

func (s *site) awaitMarkerIn(marker []byte, places ...string) {
	s.t.Helper()
	var found []string
	if cluster.Await(s.t.Context(), "the marker is everywhere", func() bool {
		found = s.filesWith(marker)
		return !slices.ContainsFunc(places, func(place string) bool {
			return !slices.ContainsFunc(found, func(path string) bool { return strings.HasPrefix(path, place) })
		})
	}) != nil {
		s.t.Fatalf("the story needs the marker in %v, and it is in %v", places, found)
	}
}

// purge requires the markers to leave every file within a minute, but for those of nodes that are down.
func (s *site) purge(through *cluster.Node, object string, markers ...[]byte) {
	s.t.Helper()
	check(s.t, s.through(through).Admin().Delete(s.t.Context(), object, client.DeleteOptions{Purge: true}))
	s.wantGone(markers...)
}

func (s *site) wantGone(markers ...[]byte) {
	s.t.Helper()
	began := time.Now()
	for _, marker := range markers {
		var left []string
		if cluster.Await(s.t.Context(), "the marker is gone", func() bool {
			left = slices.DeleteFunc(s.filesWith(marker), func(path string) bool {
				n := s.Named(strings.Split(path, "/")[0])
				return n != nil && !n.Running()
			})
			return len(left) == 0
		}) != nil || time.Since(began) > time.Minute {
			s.t.Fatalf("after %v the marker is in %v", time.Since(began), left)
		}
	}
}

// P7, P8.
func TestPurgeLeavesNoByteInTheBucketOrOnAnyDisk(t *testing.T) {
	t.Parallel()
	s := start(t, "OBJECT_SHIP_INTERVAL_MS=200", oftenRotate)
	a, b, c := s.Nodes[0], s.Nodes[1], s.Nodes[2]
	run(t, a, "db", "CREATE TABLE t (v)")
	s.awaitCopies("db", 3)
	folded := writeMarker(t, a, "db", 1000)
	run(t, a, "db", "INSERT INTO t VALUES (randomblob(100000))")
	s.awaitMarkerIn(folded, "n1/store/chunks/", "n2/store/chunks/", "n3/store/chunks/", "bucket/data/db/")
	packed, neighbours := writeMarker(t, a, "db", 3000), writeMarker(t, a, "neighbour", 3000)
	s.awaitMarkerIn(packed, "n1/store/journal/", "n2/store/journal/", "n3/store/journal/", "bucket/packs/")
	s.awaitMarkerIn(neighbours, "bucket/packs/")

	// The owner dies with its packs in the bucket, and misses the purge. A replica is still reading.
	s.awaitCopies("neighbour", 3)
	a.Kill()
	wantValue(t, b, "db", "SELECT count(*) FROM t", 3)
	run(t, b, "db", "INSERT INTO t VALUES (1)")
	replica := s.other(s.owner("db"))
	leaveOpen(t, s.through(replica).Object("db"), "BEGIN TRANSACTION READONLY", "SELECT count(*) FROM t")
	s.purge(replica, "db", folded, packed)
	s.awaitMarkerIn(packed, "n1/store/journal/")
	s.launch(a)
	s.wantGone(folded, packed)
	wantValue(t, c, "neighbour", fmt.Sprintf("SELECT count(*) FROM t WHERE instr(v, x'%x')", neighbours), 1)

	// A plain deletion leaves the history, and the journals.
	later := writeMarker(t, a, "db", 3000)
	s.awaitCopies("db", 3)
	check(t, s.through(b).Admin().Delete(t.Context(), "db", client.DeleteOptions{}))
	s.awaitMarkerIn(later, "n2/store/journal/", "n3/store/journal/")
	s.purge(c, "db", later)
}
