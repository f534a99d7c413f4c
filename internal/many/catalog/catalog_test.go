package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
)

func (w *world) seal(name string) {
	w.t.Helper()
	w.check(w.n1.WhileSealed(w.t.Context(), name, func(*archive.Manifest) error { return nil }))
}

func TestRowsFollowObjects(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3, patient)
	ctx, n2 := t.Context(), w.Nodes[1]
	w.want("SELECT count(*) FROM objects", "0")

	n2.Exec("a_1", "CREATE TABLE t (v)", "INSERT INTO t VALUES (1), (2), (3)")
	owner := w.Owner("a_1")
	w.want("SELECT name, state, owner, labels, parent, expires_at, migration, migration_error, calls, rows_written FROM objects",
		"a_1 resident "+owner.Name+" {} NULL NULL NULL NULL 1 3")
	w.want(`SELECT created_at > datetime('now', '-1 minute'), last_write_at >= created_at, last_write_at < datetime('now', '+1 second'),
		last_write_at = strftime('%Y-%m-%d %H:%M:%f', last_write_at) FROM objects`, "1 1 1 1")

	// Commits show with no request for a manifest, of any kind.
	w.AwaitReplicated("a_1", 3)
	first, requests := w.query("SELECT last_write_at FROM objects"), w.requests()
	for range 20 {
		owner.Exec("a_1", "INSERT INTO t VALUES (zeroblob(5000))")
	}
	size := owner.Query("a_1", "SELECT page_count * 4096 FROM pragma_page_count")
	w.want("SELECT size_bytes, rows_written, last_write_at > '"+first+"' FROM objects", size+" 23 1")
	if n := requests(bucket.OpSwap) + requests(bucket.OpPut) + requests(bucket.OpList); n != 0 {
		t.Fatalf("20 commits and a query made %d writes and listings of manifests", n)
	}

	for _, r := range owner.Objects().Residencies() {
		r.NoteMigration(&archive.Migration{Number: 1, Name: "001_init", Error: "no such table: u"})
	}
	w.want("SELECT migration, migration_error FROM objects", "001_init no such table: u")
	written := w.query("SELECT last_write_at FROM objects")
	w.seal("a_1")
	w.want("SELECT state, owner, size_bytes, rows_written, migration, abs(unixepoch(last_write_at) - unixepoch('"+written+"')) < 5 FROM objects",
		"sealed NULL "+size+" 23 001_init 1")

	w.check(w.history.Fork(ctx, "a_1", "ab", time.Time{}))
	n2.Exec("b", "CREATE TABLE t (v)")
	_, err := w.policy.SetPrefix(ctx, "a", w.change(`{"labels": {"plan": "free", "team": "<x>"}}`))
	w.check(err)
	_, err = w.policy.Set(ctx, "ab", w.change(`{"labels": {"plan": "pro"}}`))
	w.check(err)
	w.want("SELECT name, labels FROM objects", `a_1 {"plan":"free","team":"<x>"} ab {"plan":"pro","team":"<x>"} b {}`)
	_, err = w.policy.Set(ctx, "ab", w.change(`{"labels": {"plan": null}}`))
	w.check(err)
	w.want("SELECT name FROM objects WHERE labels->>'plan' = 'free'", "a_1 ab")

	// Another node builds the same from the bucket.
	entries, err := w.catalogs[2].Entries(ctx, "a_")
	if w.check(err); len(entries) != 1 || entries[0].Name != "a_1" || entries[0].Migration.Name != "001_init" || fmt.Sprint(entries[0].SizeBytes) != size {
		t.Fatalf("the entries under a_ are %+v", entries)
	}

	w.check(w.history.Delete(ctx, "b", false))
	w.check(w.history.Delete(ctx, "a_1", true))
	w.want("SELECT name FROM objects", "ab")
	n2.Exec("b", "CREATE TABLE u (v)")
	w.want("SELECT name, state, calls FROM objects WHERE name = 'b'", "b resident 1")
}

func TestNodesFallSilentAndDie(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3, func(t *timing) { t.brief, t.ask = time.Minute, 500*time.Millisecond })
	n2, n3 := w.Nodes[1], w.Nodes[2]
	n3.Exec("a", "CREATE TABLE t (v)", "INSERT INTO t VALUES (1)")
	if owner := w.Owner("a"); owner != n3 {
		t.Fatalf("%s owns it", owner.Name)
	}
	w.AwaitReplicated("a", 3)
	w.await("SELECT state, owner, rows_written FROM objects", "resident n3 1")

	n3.Answer(topic, func(ctx context.Context, _ json.RawMessage) (any, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	n3.Exec("unheard", "CREATE TABLE t (v)")
	w.want("SELECT name, owner FROM objects", "a n3")
	began := time.Now()
	for range 20 {
		w.want("SELECT owner FROM objects WHERE name = 'a'", "n3")
	}
	if took := time.Since(began); took > 10*usualTiming.patience {
		t.Fatalf("20 queries took %s beside a silent node", took)
	}
	entries, err := w.catalogs[0].Entries(t.Context(), "un")
	if w.check(err); len(entries) != 1 || entries[0].State != Resident || entries[0].Owner != "n3" {
		t.Fatalf("a whole sync found %+v of a silent node", entries)
	}

	// With no swap, nobody can take its objects over.
	w.Bucket.SetFaults(func(op, _ string) buckettest.Fault {
		if op == bucket.OpSwap {
			return buckettest.Refuse
		}
		return buckettest.Healthy
	})
	n3.Crash()
	w.await("SELECT state, owner FROM objects WHERE name = 'a'", "orphan NULL")
	w.Bucket.SetFault(buckettest.Healthy)
	w.Eventually("the object is taken over", func() bool {
		_, err := n2.Try("a", "INSERT INTO t VALUES (2)")
		return err == nil
	})
	w.await("SELECT owner IS NOT 'n3', state != 'orphan', rows_written >= 1 FROM objects WHERE name = 'a'", "1 1 1")
}

func (w *world) overwrite(name string, data []byte) (old []byte) {
	w.t.Helper()
	old, revision, err := w.Bucket.Get(w.t.Context(), archive.ManifestKey(name))
	w.check(err)
	_, err = w.Bucket.Swap(w.t.Context(), archive.ManifestKey(name), data, revision)
	w.check(err)
	return old
}

func TestFaultsOfTheBucket(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, patient)
	for _, name := range []string{"broken", "fine", "newer", "refused"} {
		w.n1.Exec(name, "CREATE TABLE t (v)")
		w.seal(name)
	}
	// Its even size is that of a deleted object's.
	sound := w.overwrite("broken", []byte("{{"))
	w.overwrite("newer", []byte(`{"version":999,"record":{}}`))
	refuse := func(refused func(op, key string) bool) {
		w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
			if refused(op, key) {
				return buckettest.Refuse
			}
			return buckettest.Healthy
		})
	}
	const all = "SELECT name, state, size_bytes FROM objects"
	for _, failing := range []string{bucket.OpList, bucket.OpGet} {
		refuse(func(op, _ string) bool { return op == failing })
		w.wantFailure(all, call.CodeUnavailable, "the bucket cannot be read")
	}
	refuse(func(_, key string) bool { return key == archive.ManifestKey("refused") })
	w.want(all, "broken damaged NULL fine sealed 8192 newer unreadable NULL refused unreadable NULL")

	// A built catalog gives no old answer either.
	w.n1.Exec("later", "CREATE TABLE t (v)")
	refuse(func(op, _ string) bool { return op == bucket.OpGet })
	w.wantFailure(all, call.CodeUnavailable, "injected bucket fault")
	if _, err := w.catalogs[0].Entries(t.Context(), ""); !call.HasCode(err, call.CodeUnavailable) {
		t.Fatalf("Entries gave %v", err)
	}
	w.Bucket.SetFault(buckettest.Healthy)
	w.overwrite("broken", sound)
	_, err := w.catalogs[0].Entries(t.Context(), "")
	w.check(err)
	w.want(all, "broken sealed 8192 fine sealed 8192 later resident 8192 newer unreadable NULL refused sealed 8192")
}

func TestAPanicFailsOnlyItsSync(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, func(t *timing) { patient(t); t.sync = time.Hour })
	w.n1.Exec("a", "CREATE TABLE t (v)")
	var mended atomic.Bool
	in, err := w.catalogs[0].use()
	w.check(err)
	defer w.catalogs[0].release()
	in.syncer.manifests.called = func(time.Duration) bool {
		if !mended.Load() {
			panic("planted")
		}
		return false
	}
	w.wantFailure("SELECT name FROM objects", call.CodeInternal, "its log has the cause")
	mended.Store(true)
	w.Eventually("the catalog answers again", func() bool {
		got, _ := w.try("SELECT name FROM objects")
		return got == "a"
	})
}

func TestOnlyOneReadAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, patient)
	w.n1.Exec("a", "CREATE TABLE t (v)")
	for _, write := range []string{"DELETE FROM objects", "DROP TABLE objects", "CREATE TABLE t (v)", "WITH x AS (SELECT 1) UPDATE objects SET calls = 9", "PRAGMA user_version = 1"} {
		w.wantFailure(write, call.CodeBadRequest, "the catalog can only be read")
	}
	w.wantFailure("SELECT 1; SELECT 2", call.CodeManyStatements, "one statement at a time")
	w.wantFailure("SELECT size FROM objects", "SQLITE_ERROR", "no such column: size")
	w.want("BEGIN", "")

	// A query that never ends goes with its caller, and leaves the table to the next.
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := w.catalogs[0].Query(ctx, &call.Statement{Sql: []byte("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")})
		ended <- err
	}()
	w.Eventually("it runs", func() bool { return len(w.n1.Engine().Activities(databaseName)) == 1 })
	w.n1.Exec("b", "CREATE TABLE t (v)")
	if cancel(); <-ended == nil {
		t.Fatal("it ended well")
	}
	w.want("SELECT name, calls FROM objects", "a 1 b 1")
	if call.IsObjectName(databaseName) {
		t.Fatal("an object could have the catalog's name")
	}
}

func TestCostsNothingUnlessUsed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, func(t *timing) {
		patient(t)
		t.sync = 5 * time.Millisecond
	})
	c, requests := w.catalogs[0], w.requests()
	state := func() (in *instance, recording bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.feed.mu.Lock()
		defer c.feed.mu.Unlock()
		return c.current, c.feed.recording != nil
	}
	w.n1.Exec("a", "CREATE TABLE t (v)")
	if in, recording := state(); in != nil || recording || requests(bucket.OpList) != 0 {
		t.Fatal("a catalog that nobody has used is at work")
	}
	c.feed.lifetime = 200 * time.Millisecond

	// The build outlives its caller.
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Entries(gone, ""); !errors.Is(err, context.Canceled) {
		t.Fatalf("a caller that has left got %v", err)
	}
	in, _ := state()
	w.Eventually("it is built", func() bool { return len(in.entries.under("")) == 1 })
	w.want("SELECT name FROM objects", "a")

	c.mu.Lock()
	c.lastUsed = time.Now().Add(-usualTiming.idle)
	c.mu.Unlock()
	w.Eventually("all of it is gone", func() bool {
		in, recording := state()
		for _, load := range w.n1.Engine().Loads() {
			recording = recording || load.Object == databaseName
		}
		return in == nil && !recording
	})
	w.n1.Exec("b", "CREATE TABLE t (v)")
	w.want("SELECT name FROM objects", "a b")
}

// addCold gives the bucket sealed objects, as imports would.
func (w *world) addCold(n int) {
	ctx := w.t.Context()
	w.n1.Exec("model", "CREATE TABLE t (v)")
	w.seal("model")
	m, err := w.n1.Archive().Manifest(ctx, "model")
	w.check(err)
	for i := range n {
		m.Name = fmt.Sprintf("cold-%05d", i)
		data, err := blob.EncodeRecord(format.Newest, m)
		w.check(err)
		_, err = w.Bucket.Swap(ctx, archive.ManifestKey(m.Name), data, "")
		w.check(err)
	}
}

func TestManyColdObjects(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, patient)
	w.addCold(2500)
	w.want("SELECT count(*), sum(size_bytes), max(name) FROM objects WHERE name GLOB 'cold-*'", "2500 20480000 cold-02499")
	requests := w.requests()
	w.want("SELECT count(*) FROM objects WHERE state = 'sealed'", "2501")
	if n := requests(bucket.OpGet) + requests(bucket.OpList); n != 0 {
		t.Fatalf("a second query made %d requests", n)
	}
}

func BenchmarkQueryOf10000(b *testing.B) {
	w := newWorld(b, 3, func(*timing) {})
	w.addCold(10_000)
	began := time.Now()
	w.want("SELECT count(*) FROM objects", "10001")
	built := time.Since(began)
	for b.Loop() {
		w.query("SELECT name FROM objects WHERE labels->>'plan' IS NULL ORDER BY size_bytes DESC, last_write_at LIMIT 10")
	}
	b.ReportMetric(built.Seconds(), "build-s")
}
