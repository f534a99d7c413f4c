package store

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/storage/disk/faulty"
)

func filesWith(t *testing.T, s *Store, marker []byte) (paths []string) {
	t.Helper()
	check(t, filepath.WalkDir(s.root, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, marker) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// forgetSecret writes an object through both of the journal's files, forgets it, and returns some of its bytes.
func forgetSecret(t *testing.T, s *Store) (marker []byte) {
	c, r := create(t, s, "secret"), seeded(99)
	defer c.Release()
	secret := filled(r, 8)
	marker = secret.written[8][100:132]
	for range 2 {
		commit(t, c, filled(r, 8))
		commit(t, c, secret)
		check(t, s.Sync(ctx))
		check(t, s.checkpoint())
	}
	rotateAndFold(t, c)
	_, err := c.Forget(head(c))
	check(t, err)
	check(t, s.Sync(ctx))
	if synctest.Wait(); len(filesWith(t, s, marker)) != 2 {
		t.Fatalf("the story needs the marker in the journal's two files alone, not in %v", filesWith(t, s, marker))
	}
	return marker
}

func TestP8_AThousandPurgesShareAFewWipes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		marker := forgetSecret(t, s)
		for range 1000 {
			s.Wipe()
			pass(10 * time.Millisecond)
		}
		pass(wipeGatherTime)
		if left, wipes := filesWith(t, s, marker), s.Stats().Wipes; len(left) > 0 || wipes != 5 {
			t.Fatalf("after %d wipes in 10 s the marker is in %v", wipes, left)
		}
	})
}

func TestP8_WipeIsTriedAgainAndFollowsEveryStart(t *testing.T) {
	for name, mishap := range map[string]func(*faultyNode){
		"a power cut": func(n *faultyNode) { n.cutPower() },
		"a failed fsync": func(n *faultyNode) {
			check(n.t, faulty.FailNextSync(n.dir, "segment-0~"))
			n.store.Wipe()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := startFaulty(t, true)
				marker := forgetSecret(t, n.store)
				mishap(n)
				for range 3 {
					n.write()
					check(t, n.store.Sync(ctx))
					pass(wipeGatherTime)
				}
				n.cutPower()
				// The start sweeps away the files whose removal the cut has undone.
				synctest.Wait()
				if left := filesWith(t, n.store, marker); len(left) > 0 || faulty.SyncFailurePending(n.dir) {
					t.Fatal("the fsync did not fail, or the marker is in", left)
				}
				wantHead(t, n.copy, n.want)
			})
		})
	}
}

func TestACleanStopLeavesTheJournalEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		marker := forgetSecret(t, s)
		check(t, s.Close())
		if left := filesWith(t, s, marker); len(left) > 0 {
			t.Fatal("old records are in", left)
		}
	})
}

func TestAStopWhoseWipeFailsLosesNothing(t *testing.T) {
	for _, file := range []string{"segment-0~", "segment-1~"} {
		n := startFaulty(t, true)
		n.write()
		check(t, faulty.FailNextSync(n.dir, file))
		check(t, n.store.Close())
		id := n.store.ID()
		if n.cutPower(); faulty.SyncFailurePending(n.dir) || n.store.ID() != id {
			t.Fatal("the fsync did not fail, or the node has lost its identity")
		}
		wantHead(t, n.copy, n.want)
	}
}
