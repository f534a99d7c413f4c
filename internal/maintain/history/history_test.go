package history_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/storage/wal"
)

func TestImportThenExport(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	ctx, s, n := t.Context(), w.on(w.Nodes[0]), w.Nodes[1]
	for i, setup := range []string{"PRAGMA journal_mode=wal", "PRAGMA auto_vacuum=full", "PRAGMA encoding='UTF-16le'"} {
		name, path := fmt.Sprint("db", i), w.path()
		w.plain(path, setup, table, "PRAGMA user_version=7", overwrite(1, 3<<20),
			"CREATE VIRTUAL TABLE f USING fts5(x)", "INSERT INTO f VALUES ('red fox')",
			"CREATE TABLE bare(x)", "INSERT INTO bare(rowid, x) VALUES (70, 'y')")
		w.check(s.Import(ctx, name, path, false))
		imported := instant()
		w.wantPlain(w.export(s, name, now), "PRAGMA journal_mode", "delete")
		w.wantCode(s.Import(ctx, name, path, false), call.CodeExists, name)

		w.keyed(n, name, "k", "INSERT INTO t VALUES (2, 'new')")
		w.wantPlain(w.export(s, name, now),
			"SELECT (SELECT count(*) FROM t), (SELECT x FROM f('fox')), (SELECT rowid FROM bare), * FROM pragma_user_version, pragma_integrity_check",
			"2 red fox 70 7 ok")
		w.check(s.Restore(ctx, name, imported))
		n.Want(name, "SELECT id, length(v) FROM t", "1 3145728")
	}
	w.wantSound()
}

func TestAForkKeepsAVectorIndexAndAnExportParksIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	s, n := w.on(w.Nodes[0]), w.Nodes[1]
	n.Exec("a", "CREATE TABLE t (e F32_BLOB(2))", "CREATE INDEX i ON t (libsql_vector_idx(e, 'metric=l2'))", "INSERT INTO t VALUES ('[1,0]'), ('[0,1]')")
	w.check(s.Fork(t.Context(), "a", "b", now))
	for _, n := range w.Nodes {
		n.Want("b", "SELECT id FROM vector_top_k('i', '[0,2]', 1)", "2")
	}
	w.wantPlain(w.export(s, "a", now), "SELECT sql, (SELECT count(*) FROM pragma_index_list('t')) FROM _covey_vector_indexes",
		"CREATE INDEX i ON t (libsql_vector_idx(e, 'metric=l2')) 0")
}

func TestReplacingImportCanBeUndone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	ctx, s, n, path := t.Context(), w.on(w.Nodes[0]), w.Nodes[1], w.path()
	n.Exec("a", table, "INSERT INTO t VALUES (1, 'old')")
	before := instant()
	w.plain(path, table, "INSERT INTO t VALUES (1, 'imported')")
	w.check(s.Import(ctx, "A", path, true))
	for _, n := range w.Nodes {
		n.Want("a", "SELECT v FROM t", "imported")
	}
	w.check(s.Restore(ctx, "a", before))
	n.Want("a", "SELECT v FROM t", "old")
}

func TestFailedImportLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	n, path := w.Nodes[0], w.path()
	w.plain(path, "PRAGMA page_size=8192", table)
	w.wantCode(w.on(n).Import(t.Context(), "a", path, false), call.CodeBadRequest, "4096")
	w.wantCode(w.on(n).Import(t.Context(), "../a", path, false), call.CodeInvalidName)

	path = w.path()
	w.plain(path, table, overwrite(1, 3<<20))
	ctx, cancel := context.WithCancel(t.Context())
	if err := w.interrupting(n, cancel).Import(ctx, "a", path, false); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled import gave %v", err)
	}
	puts := 0
	w.Bucket.SetFaults(func(op, _ string) buckettest.Fault {
		if op == bucket.OpPut {
			if puts++; puts == 2 {
				return buckettest.LoseAnswer
			}
		}
		return buckettest.Healthy
	})
	w.wantCode(w.on(n).Import(t.Context(), "a", path, false), call.CodeUnavailable, "changed nothing")
	overtaken := w.interrupting(n, func() { n.Exec("a", "SELECT 1") })
	w.wantCode(overtaken.Import(t.Context(), "a", path, false), call.CodeExists)
	n.Want("a", "SELECT count(*) FROM sqlite_schema", "0")
	if left := w.Bucket.Keys("data/"); len(left) > 0 {
		t.Fatalf("left %v", left)
	}
}

func TestExportAndForkHaveNoTraceOfKeys(t *testing.T) {
	t.Parallel()
	withBothKeys(t, exportAndForkHaveNoTraceOfKeys)
}

func exportAndForkHaveNoTraceOfKeys(t *testing.T, keyOf func(string) string) {
	w := newWorld(t, 1)
	ctx, s, n := t.Context(), w.on(w.Nodes[0]), w.Nodes[0]
	n.Exec("a", table)
	for i := range 50 {
		w.keyed(n, "a", keyOf(fmt.Sprint("secret-key-", i)), "INSERT INTO t(v) VALUES (1) RETURNING 'secret' || printf('%.*c', "+fmt.Sprint(i%2*3000)+", '-')")
	}
	w.check(s.Fork(ctx, "a", "b", now))
	offline := w.path()
	w.check(w.exportFromBucket("a", offline))
	for _, path := range []string{w.export(s, "a", now), w.export(s, "b", now), offline} {
		data, err := os.ReadFile(path)
		if w.check(err); bytes.Contains(data, []byte("secret")) || bytes.Contains(data, []byte("covey_keys")) {
			t.Fatal("the file has a trace of the keys")
		}
		w.wantPlain(path, "SELECT count(*) FROM t", "50")
	}
	w.keyed(n, "b", keyOf("secret-key-0"), "DELETE FROM t")
	n.Want("b", "SELECT count(*) FROM t", "0")
}

func TestExportAndForkHaveNoTraceOfDeletedRows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	ctx, s, n := t.Context(), w.on(w.Nodes[0]), w.Nodes[0]
	n.Exec("a", table, "CREATE INDEX by_v ON t(v)", "CREATE VIRTUAL TABLE f USING fts5(body)", "CREATE VIRTUAL TABLE g USING fts5(body)",
		"INSERT INTO t VALUES (1, 'secret'), (2, 'secret' || printf('%.9000c', '-') || 'secret'), (3, 'secret'), (9, 'kept')",
		"INSERT INTO f(rowid, body) VALUES (1, 'secret'), (9, 'kept')", "CREATE TABLE dropped AS SELECT 'secret' AS x", "ANALYZE",
		"DELETE FROM t WHERE id < 3", "UPDATE t SET v = 1 WHERE id = 3", "DELETE FROM f WHERE rowid = 1", "DROP TABLE dropped",
		"BEGIN", "INSERT INTO g VALUES ('secret')", "DELETE FROM g", "COMMIT")
	w.check(s.Fork(ctx, "a", "b", now))
	offline, fork := w.path(), w.path()
	w.check(w.exportFromBucket("a", offline))
	// The fork as it is stored, which an export of it would clean again.
	file, err := os.Create(fork)
	w.check(err)
	defer file.Close()
	m := w.manifest("b")
	w.check(wal.Restore(ctx, file, w.archive.Source("b", m.Lineage, m.Image), nil))
	for _, path := range []string{w.export(s, "a", now), fork, offline} {
		data, err := os.ReadFile(path)
		if w.check(err); bytes.Contains(data, []byte("ecret")) {
			t.Fatal("the file has a trace of a deleted row")
		}
		w.wantPlain(path, "SELECT * FROM t", "3 1 9 kept")
		w.wantPlain(path, "SELECT rowid FROM f('kept')", "9")
		w.wantPlain(path, "PRAGMA integrity_check", "ok")
	}
}

// The first release imported such files, so they are in buckets.
func TestASchemaThatNeedsItsApplicationIsExportedAsItIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s, n, path := w.on(w.Nodes[0]), w.Nodes[0], w.path()
	w.plain(path, "CREATE TABLE t(a COLLATE NOCASE)", "CREATE TABLE u(a, b AS (lower(a)) STORED, c AS (upper(a)))", "INSERT INTO t VALUES ('b'), ('A')", "INSERT INTO u VALUES ('X')",
		"PRAGMA writable_schema = on", "UPDATE sqlite_schema SET sql = replace(replace(replace(sql, 'NOCASE', 'localized'), 'lower', 'fold'), 'upper', 'shout')")
	w.check(s.Import(t.Context(), "a", path, false))
	n.Want("a", "SELECT * FROM t", "b A")
	_, err := n.Try("a", "INSERT INTO u VALUES ('Y')")
	w.wantCode(err, "SQLITE_ERROR", "function")
	const schema = "SELECT sql FROM sqlite_schema"
	exported := w.export(s, "a", now)
	w.wantPlain(exported, schema, w.plain(path, schema))
	w.wantPlain(exported, "SELECT t.a, b FROM t, u", "b x A x")
}

func TestASchemaThatNeedsADeepStackIsExported(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	columns := "g0"
	for i := range 6 {
		columns += fmt.Sprintf(", g%d AS (g%d%s)", i+1, i, strings.Repeat(" + 1", 60))
	}
	w.Nodes[0].Exec("a", "CREATE TABLE t("+columns+")", "CREATE INDEX i ON t(g6)", "INSERT INTO t VALUES (1)")
	w.check(w.on(w.Nodes[0]).Fork(t.Context(), "a", "b", now))
	w.Nodes[0].Want("b", "SELECT g6 FROM t", "361")
	w.wantSound()
}

func TestARestoredWriteHasItsKey(t *testing.T) { withBothKeys(t, aRestoredWriteHasItsKey) }

func aRestoredWriteHasItsKey(t *testing.T, keyOf func(string) string) {
	const insert = "INSERT INTO t(v) VALUES ('once')"
	w := newWorld(t, 1)
	ctx, s, n := t.Context(), w.on(w.Nodes[0]), w.Nodes[0]
	other := w.path()
	w.plain(other, table)
	for name, between := range map[string]func(name string){
		"deleted":  func(name string) { w.check(s.Delete(ctx, name, false)) },
		"replaced": func(name string) { w.check(s.Import(ctx, name, other, true)) },
		"stray": func(name string) {
			w.check(s.Delete(ctx, name, false))
			n.Exec(name, "SELECT 1")
		},
		// The retry's failure is stored under the same key.
		"retried": func(name string) {
			w.check(s.Delete(ctx, name, false))
			request := nodetest.Request(name, insert)
			request.IdempotencyKey, request.Close = keyOf("k"), true
			_, err := n.Send(ctx, request)
			w.wantCode(err, "SQLITE_ERROR", "no such table")
		},
	} {
		n.Exec(name, table)
		w.keyed(n, name, keyOf("k"), insert)
		written := instant()
		between(name)
		w.check(s.Restore(ctx, name, written))
		w.keyed(n, name, keyOf("k"), insert)
		n.Want(name, "SELECT count(*) FROM t", "1")
	}
}

func TestEmptyObjectExportsAsADatabase(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	s := w.on(w.Nodes[0])
	w.wantCode(s.Export(t.Context(), "a", now, w.path()), call.CodeNotFound)
	if keys := w.Bucket.Keys(""); len(keys) > 0 {
		t.Fatalf("left %v", keys)
	}
	w.Nodes[0].Exec("a", "SELECT 1")
	if data, _ := os.ReadFile(w.export(s, "a", now)); !bytes.HasPrefix(data, []byte("SQLite format 3")) {
		t.Fatalf("exported %.20q", data)
	}
}

func TestRestoreKeepsTheKeysAsOfItsSeal(t *testing.T) {
	t.Parallel()
	withBothKeys(t, restoreKeepsTheKeysAsOfItsSeal)
}

func restoreKeepsTheKeysAsOfItsSeal(t *testing.T, keyOf func(string) string) {
	const insert = "INSERT INTO t(v) VALUES ('once')"
	w := newWorld(t, 3)
	n := w.Nodes[1]
	n.Exec("a", table)
	empty := instant()
	w.keyed(n, "a", keyOf("before"), insert)
	s := w.interrupting(w.Nodes[0], func() {
		w.keyed(n, "a", keyOf("during"), insert)
		w.rotate(n, "a", overwrite(100, 20_000))
		w.keyed(n, "a", keyOf("last"), insert)
	})
	w.check(s.Restore(t.Context(), "a", empty))
	for _, key := range []string{"before", "during", "last", "new"} {
		w.keyed(n, "a", keyOf(key), insert)
	}
	n.Want("a", "SELECT count(*) FROM t", "1")
	w.wantSound()
}

func TestTimeOutsideTheHistoryIsRefusedWithTheRange(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	ctx, s, n := t.Context(), w.on(w.Nodes[0]), w.Nodes[0]
	unborn := instant()
	n.Exec("a", table)
	from, to, err := s.Range(ctx, "a")
	if w.check(err); from.Before(unborn) || to.Before(from) {
		t.Fatalf("the range is %v to %v", from, to)
	}
	for _, at := range []time.Time{unborn, to.Add(time.Minute)} {
		w.wantCode(s.Restore(ctx, "a", at), call.CodeBadRequest, from.Format(time.RFC3339Nano))
		w.wantCode(s.Fork(ctx, "a", "b", at), call.CodeBadRequest, from.Format(time.RFC3339Nano))
	}
	w.check(s.Restore(ctx, "a", from))
	n.Want("a", "SELECT count(*) FROM sqlite_schema", "0")
	s.Retention = time.Nanosecond
	w.wantCode(s.Restore(ctx, "a", to), call.CodeBadRequest, "outside the history")
	w.wantCode(s.Restore(ctx, "b", to), call.CodeNotFound)
}

func TestAStreamDoesNotBringItsDeletedObjectBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	n := w.Nodes[0]
	n.Exec("a", table)
	begin := nodetest.Request("a", "BEGIN IMMEDIATE")
	begin.Close = false
	open, err := n.Send(t.Context(), begin)
	w.check(err)
	w.check(w.on(n).Delete(t.Context(), "a", false))
	for _, through := range w.Nodes {
		_, err = through.Call(t.Context(), &call.Request{Object: "a", Stream: open.GetStream(), Close: true}, nil)
		if w.manifest("a").Exists() {
			t.Fatalf("the object is back, after %v", err)
		}
		commit := nodetest.Request("a", "COMMIT")
		commit.Stream = open.GetStream()
		if _, err = through.Call(t.Context(), commit, nil); !call.HasCode(err, call.CodeNotFound) || w.manifest("a").Exists() {
			t.Fatalf("a commit got %v, and the object exists: %v", err, w.manifest("a").Exists())
		}
	}
}

func TestDelete_B2(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	ctx, s, n := t.Context(), w.on(w.Nodes[0]), w.Nodes[1]
	w.wantCode(s.Delete(ctx, "a", true), call.CodeNotFound)
	n.Exec("a", table, "INSERT INTO t VALUES (1, 'kept')")
	w.AwaitReplicated("a", 3)
	w.check(s.Fork(ctx, "a", "fork", now))
	alive := instant()

	w.check(s.Delete(ctx, "a", false))
	deleted := instant()
	w.wantCode(s.Delete(ctx, "a", false), call.CodeNotFound)
	w.wantCode(s.Export(ctx, "a", now, w.path()), call.CodeNotFound)
	if names, _, _ := w.archive.Names(ctx, "", "", 0); !slices.Equal(names, []string{"fork"}) {
		t.Fatalf("listed %v", names)
	}
	for _, n := range w.Nodes {
		w.Eventually(n.Name+" has dropped its copy", func() bool {
			c, err := n.Store.Copy("a")
			w.check(err)
			defer c.Release()
			return c.Member().Lineage.Empty()
		})
	}
	n.Want("a", "SELECT count(*) FROM sqlite_schema", "0")
	w.wantCode(s.Restore(ctx, "a", deleted), call.CodeBadRequest, "deleted")
	w.check(s.Restore(ctx, "a", alive))
	n.Want("a", "SELECT v FROM t", "kept")

	w.check(s.Delete(ctx, "a", false))
	w.check(s.Delete(ctx, "a", true))
	if left := w.Bucket.Keys("data/a/"); len(left) > 0 {
		t.Fatalf("the purge left %v", left)
	}
	w.wantCode(s.Restore(ctx, "a", alive), call.CodeNotFound)
	n.Want("fork", "SELECT v FROM t", "kept")

	w.check(s.Delete(ctx, "fork", false))
	if w.collect(time.Now()); len(w.Bucket.Keys("data/")) > 0 {
		t.Fatalf("the retention left %v", w.Bucket.Keys("data/"))
	}
	w.wantSound()
}

func TestRestoreDoesNotUndoAPurgeThatOvertakesIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	n := w.Nodes[0]
	n.Exec("a", table)
	s := w.interrupting(n, func() { w.check(w.on(n).Delete(t.Context(), "a", true)) })
	w.wantCode(s.Restore(t.Context(), "a", instant()), call.CodeNotFound)
	if w.collect(time.Time{}); len(w.Bucket.Keys("data/")) > 0 {
		t.Fatalf("left %v", w.Bucket.Keys("data/"))
	}
}

func TestUndeleteSparesAnObjectThatIsCreatedMeanwhile(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, 1), t.Context()
	n := w.Nodes[0]
	n.Exec("a", table, "INSERT INTO t VALUES (1, 'old')")
	w.check(w.on(n).Delete(ctx, "a", false))
	late := w.interrupting(n, func() { n.Exec("a", table, "INSERT INTO t VALUES (1, 'new')") })
	if done, err := late.Undelete(ctx, w.manifest("a")); err != nil || !done.Repeated {
		t.Errorf("got %+v, %v", done, err)
	}
	n.Want("a", "SELECT v FROM t", "new")
}

func TestWritersRideThroughARestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	w.Nodes[0].Exec("a", table)
	at, ctx := instant(), t.Context()
	restored := make(chan error)
	go func() { restored <- w.on(w.Nodes[2]).Restore(ctx, "a", at) }()
	for i := 0; ; i++ {
		w.keyed(w.Nodes[i%3], "a", fmt.Sprint(i), fmt.Sprintf("INSERT INTO t(v) VALUES (%d)", i))
		select {
		case err := <-restored:
			w.check(err)
			w.Nodes[0].Exec("a", fmt.Sprintf("INSERT INTO t(v) VALUES (%d)", i+1))
			// What is left is an unbroken run of the last writes.
			w.Nodes[1].Want("a", "SELECT max(v), max(v) - min(v) + 1 - count(*) FROM t", fmt.Sprint(i+1, 0))
			return
		default:
		}
	}
}
