//go:build linux

package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/test/cluster"
)

func (l *ledger) promises() []fate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.fates)
}

// P1, P3, T8. How soon a write is in a pack is for the simulator to check, since here it is the machine's.
func TestEveryDiskIsWipedUnderLoadOnMinIO(t *testing.T) {
	t.Parallel()
	minio := buckettest.StartMinIO(t)
	s := startWith(t, cluster.Options{Nodes: 3, Bucket: minio.URL("e2e"), Env: append(minio.Env(), "OBJECT_SHIP_INTERVAL_MS=500")})
	var books []*ledger
	var stops []func()
	for i, n := range s.Nodes {
		books = append(books, newLedger(t, n, fmt.Sprint("book", i)))
		stops = append(stops, books[i].load(n))
	}
	kept := make([][]fate, len(books))
	for i, book := range books {
		book.awaitMore(50)
		kept[i] = book.promises()
		released := s.inspect(book.object).Released
		s.awaitObject(book.object, "is in the bucket so far", func(info client.ObjectInfo) bool { return info.Bucket.Position.Length >= released.Length })
	}
	s.wipeAtOnce(s.Nodes...)
	for i, book := range books {
		stops[i]()
		// What was acknowledged later may be lost.
		for id := range book.fates {
			if book.fates[id] == acknowledged && (id >= len(kept[i]) || kept[i][id] != acknowledged) {
				book.fates[id] = inDoubt
			}
		}
	}

	offline := func(args ...string) string {
		command := fmt.Sprintf("%s %s %s --bucket %s", strings.Join(minio.Env(), " "), binary(t), strings.Join(args, " "), s.Bucket)
		return shell(t, s.Dir, command+" 2>&1")
	}
	wantWords(t, "the verification", offline("verify"), "0 problems", "That includes the recent writes in")
	unprefixed := strings.TrimSuffix(s.Bucket, "/e2e")
	wantWords(t, "a verification without the prefix", shell(t, s.Dir, fmt.Sprintf("! %s %s verify --bucket %s 2>&1", strings.Join(minio.Env(), " "), binary(t), unprefixed)), "with its prefix")
	for _, book := range books {
		wantWords(t, "the export", offline("export", book.object, book.object+".db"), "is not sealed")
	}
	s.launch(s.Nodes...)
	if report := s.recoverAll(); len(report.Losses) != len(books) {
		t.Fatalf("%+v", report)
	}
	for _, book := range books {
		book.audit(s.Nodes[0])
		recovered := run(t, s.Nodes[0], book.object, "SELECT count(*) FROM entries").value()
		s.wantCommand(0, []string{"import", "exported-" + book.object, filepath.Join(s.Dir, book.object+".db")})
		book.object = "exported-" + book.object
		book.audit(s.Nodes[0])
		if exported := run(t, s.Nodes[0], book.object, "SELECT count(*) FROM entries").value(); exported != recovered {
			t.Errorf("the export has %s entries, and the recovery %s", exported, recovered)
		}
	}
}

// P7.
func TestPurgeTakesAnObjectOutOfThePacksThatOthersNeed(t *testing.T) {
	t.Parallel()
	// The other object's manifest is at least four minutes away.
	s := startWith(t, cluster.Options{Nodes: 1, Env: []string{"OBJECT_REPLICAS=1", "OBJECT_SHIP_INTERVAL_MS=1000"}})
	n, store := s.Nodes[0], must(bucket.Open(t.Context(), s.Bucket))
	packed := func() (objects [][]string) {
		for item, err := range bucket.All(t.Context(), store, bucket.Query{Prefix: "packs/"}) {
			check(t, err)
			if data, _, err := store.Get(t.Context(), item.Key); err == nil {
				var names []string
				for _, e := range must(pack.Entries(data)) {
					names = append(names, e.Object)
				}
				objects = append(objects, names)
			}
		}
		return objects
	}
	for _, name := range []string{"secret", "other"} {
		run(t, n, name, "CREATE TABLE t (x)")
	}
	writes := 0
	await(t, "both objects share a pack", func() bool {
		run(t, n, "secret", "INSERT INTO t VALUES (1)")
		run(t, n, "other", "INSERT INTO t VALUES (1)")
		writes++
		return slices.ContainsFunc(packed(), func(names []string) bool { return len(names) == 2 })
	})
	for _, name := range []string{"secret", "other"} {
		s.awaitObject(name, "is in the bucket", func(info client.ObjectInfo) bool { return info.Bucket.LagBytes == 0 })
	}
	info := s.inspect("other")
	if size := run(t, n, "other", "SELECT page_count * 4096 FROM pragma_page_count").value(); fmt.Sprint(info.SizeBytes) != size || time.Since(info.Bucket.LastCommit) > time.Hour {
		t.Errorf("an object of %s bytes is described as %+v", size, info)
	}

	s.wantCommand(0, []string{"delete", "secret", "--purge", "--yes"})
	if left := slices.Concat(packed()...); slices.Contains(left, "secret") || !slices.Contains(left, "other") {
		t.Fatalf("the packs hold %v", left)
	}
	check(t, n.Wipe())
	s.launch(n)
	if unowned := s.inspect("other"); unowned.Bucket != info.Bucket || unowned.SizeBytes != info.SizeBytes {
		t.Errorf("with its owner it was %+v, and without it is %+v", info, unowned)
	}
	s.recoverAll()
	wantValue(t, n, "other", "SELECT count(*) FROM t", writes)
	s.wantCommand(0, []string{"restore", "other", "--at", info.Bucket.LastCommit.Format(time.RFC3339Nano), "--yes"})
	if loss := s.inspect("other").Loss; loss == nil || !loss.LastCommit.Equal(info.Bucket.LastCommit) {
		t.Errorf("after a restore the loss is %+v, but the last write that was kept is from %v", loss, info.Bucket.LastCommit)
	}
	if s.metric(`covey_bucket_requests_by_purpose_total{op="list",purpose="open"}`, n) == 0 {
		t.Error("the listing of packs was not counted towards opening")
	}
}
