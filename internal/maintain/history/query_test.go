package history_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/govalue"
)

// query joins the values as plain does.
func (w *world) query(s *history.Service, at time.Time, sql string) (string, error) {
	n := w.Nodes[0]
	memory := n.Memory().Begin(w.t.Context(), "a")
	defer memory.End()
	rows, err := s.Query(memory, n.Scratch(), "a", at, &call.Statement{Sql: []byte(sql)})
	var words []string
	for _, value := range rows.GetValues() {
		words = append(words, fmt.Sprint(govalue.Decode(value)))
	}
	return strings.Join(words, " "), err
}

func (w *world) wantAt(s *history.Service, at time.Time, sql, want string) {
	w.t.Helper()
	if got, err := w.query(s, at, sql); err != nil || got != want {
		w.t.Fatalf("%s at %v gave %.200q, %v; want %.200q", sql, at, got, err, want)
	}
}

func TestAQuerySeesWhatARestoreWould(t *testing.T) {
	t.Parallel()
	const all = "SELECT count(*) || ':' || coalesce(group_concat(id || '=' || length(v) || hex(substr(v, -4))), '') FROM t"
	atLevels(t, func(w *world, s *history.Service, _ bool) {
		n, ctx, random := w.Nodes[0], w.t.Context(), rand.New(rand.NewPCG(1, 2))
		_, err := s.Create(ctx, "a", history.Origin{})
		w.check(err)
		empty := instant()
		n.Exec("a", table)
		var times []time.Time
		for i := range 120 {
			switch id := random.IntN(30); {
			case i%40 == 25:
				w.check(s.Restore(ctx, "a", times[random.IntN(len(times))]))
			case i%30 == 29:
				n.Exec("a", "DELETE FROM t WHERE id % 2", "VACUUM")
			case i == 50:
				n.Exec("a", overwrite(id, 3<<20))
			default:
				w.keyed(n, "a", fmt.Sprint("key", i), overwrite(id, 1+random.IntN(6000)))
			}
			times = append(times, instant())
		}
		// The last write is not in the bucket yet.
		n.Exec("a", overwrite(99, 1))
		w.wantAt(s, instant(), "SELECT max(id) FROM t", "99")
		w.check(s.Delete(ctx, "a", false))
		deleted := w.manifest("a").Revision
		for i := 0; i < len(times); i += 3 {
			w.wantAt(s, times[i], all, w.plain(w.export(s, "a", times[i]), all))
			w.wantAt(s, times[i], "PRAGMA integrity_check", "ok")
		}
		w.wantAt(s, empty, "SELECT count(*) FROM sqlite_schema", "0")

		w.wantAt(s, times[9], "SELECT name FROM sqlite_schema", "t")
		_, err = w.query(s, times[9], "SELECT * FROM "+engine.KeysTable)
		w.wantCode(err, "SQLITE_AUTH", "belongs to Covey")
		for _, sql := range []string{"DELETE FROM t", "WITH c AS (SELECT 1) INSERT INTO t(v) SELECT * FROM c", "DROP TABLE t", "PRAGMA user_version = 3", "VACUUM"} {
			_, err = w.query(s, times[9], sql)
			w.wantCode(err, call.CodeBadRequest, "can only be read")
		}
		_, err = w.query(s, times[9], "SELECT 1; SELECT 2")
		w.wantCode(err, call.CodeManyStatements)
		_, err = w.query(s, instant(), "SELECT 1")
		w.wantCode(err, call.CodeBadRequest, "had been deleted")
		if w.manifest("a").Revision != deleted {
			w.t.Error("a query changed the manifest")
		}
	})
}

// largePast leaves an object with a base of many chunks, all changed since, and returns a time after that.
func (w *world) largePast(s *history.Service) time.Time {
	n := w.Nodes[0]
	n.Exec("a", table, "CREATE TABLE small AS SELECT 'here' AS v",
		"WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 3000) INSERT INTO t SELECT i, 'a' || hex(randomblob(1500)) FROM c")
	w.check(s.Restore(w.t.Context(), "a", instant()))
	n.Exec("a", "UPDATE t SET v = 'b' || substr(v, 2) WHERE id % 100 = 0")
	w.seal()
	return instant()
}

func TestAQueryFetchesOnlyTheChunksThatItNeeds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s := w.on(w.Nodes[0])
	at, chunks := w.largePast(s), w.countGets(".chunk")
	w.wantAt(s, at, "SELECT v FROM small", "here")
	if got := chunks.Swap(0); got != 1 {
		t.Errorf("a small table took %d chunks", got)
	}
	w.wantAt(s, at, "SELECT count(*) FROM t WHERE v LIKE 'b%'", "30")
	if all := len(w.manifest("a").Image.Chunks); all < 10 || chunks.Load() != int64(all) {
		t.Errorf("a scan took %d of %d chunks", chunks.Load(), all)
	}
	for _, key := range w.Bucket.Keys("data/a/") {
		if strings.HasSuffix(key, ".chunk") {
			w.check(w.Bucket.Put(t.Context(), key, []byte("garbled")))
		}
	}
	_, err := w.query(s, at, "SELECT v FROM small")
	w.wantCode(err, call.CodeDamaged, ".chunk")
}

func TestAQueryHoldsUpNoPurge(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s := w.on(w.Nodes[0])
	at := w.largePast(s)
	reached, reading, done := make(chan struct{}), new(sync.Once), make(chan error)
	w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op != bucket.OpGet || !strings.HasSuffix(key, ".chunk") {
			return buckettest.Healthy
		}
		reading.Do(func() { close(reached) })
		return buckettest.Freeze
	})
	go func() {
		_, err := w.query(s, at, "SELECT count(*) FROM t WHERE v LIKE 'b%'")
		done <- err
	}()
	<-reached
	w.check(s.Delete(t.Context(), "a", true))
	w.wantNoChunks()
	w.Bucket.SetFault(buckettest.Healthy)
	w.wantCode(<-done, call.CodeNotFound)
}

func (w *world) wantNoChunks() {
	w.t.Helper()
	for _, key := range w.Bucket.Keys("data/a/") {
		if strings.HasSuffix(key, ".chunk") {
			w.t.Fatalf("%s is left", key)
		}
	}
}

func TestAnOperationThatIsCancelledAsItBeginsLeavesNoPin(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s := w.on(w.Nodes[0])
	at := w.largePast(s)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op != bucket.OpSwap || !strings.HasPrefix(key, "ledgers/") || ctx.Err() != nil {
			return buckettest.Healthy
		}
		cancel()
		return buckettest.LoseAnswer
	})
	if _, err := s.Create(ctx, "b", history.Origin{From: "a", At: at}); !errors.Is(err, context.Canceled) {
		t.Fatalf("the fork gave %v", err)
	}
	w.check(s.Delete(t.Context(), "a", true))
	w.wantNoChunks()
}

// ownerless is a cluster that cannot reach an object's owner.
type ownerless struct{ history.Cluster }

func (ownerless) Flush(context.Context, string) (*archive.Manifest, error) {
	return nil, call.Fail(call.CodeUnavailable, "too few votes")
}

func TestWhatTheBucketHasIsReadWithNoOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	n, s := w.Nodes[0], w.on(w.Nodes[0])
	n.Exec("a", table, overwrite(1, 1))
	at := instant()
	n.Exec("a", overwrite(2, 1))
	_, err := n.Flush(t.Context(), "a")
	w.check(err)
	s.Cluster = ownerless{s.Cluster}

	w.wantAt(s, at, "SELECT id FROM t", "1")
	if got := w.plain(w.export(s, "a", at), "SELECT id FROM t"); got != "1" {
		t.Errorf("the export has %s", got)
	}
	if _, total := w.commits(s, time.Time{}, at, 10); total != 2 {
		t.Errorf("%d commits, want 2", total)
	}
	_, err = w.query(s, instant(), "SELECT id FROM t")
	w.wantCode(err, call.CodeUnavailable)
}
