package history_test

import (
	"os"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

func TestVerifyNamesTheObjectAndTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 3)
	ctx, n := t.Context(), w.Nodes[1]
	w.Nodes[0].Exec("a", table)
	w.Nodes[0].Crash()
	w.rotate(n, "a", overwrite(1, 20_000))
	w.rotate(n, "a", overwrite(1, 20_000))
	n.Exec("a", overwrite(2, 10))
	w.check(w.on(n).Fork(ctx, "a", "b", now))
	for _, n := range w.Running() {
		n.Stop()
	}
	if r := w.verify(); len(r.Problems) > 0 || r.Objects != 2 || r.Unsealed > 0 || r.HistoryRecords < 2 || r.Transitions == 0 {
		t.Fatalf("a sound bucket gave %+v", r)
	}
	wantNamed := func(key string) {
		t.Helper()
		if p := w.verify().Problems; len(p) != 1 || p[0].Object != "a" || p[0].Key != key {
			t.Fatalf("damage to %s gave %v", key, p)
		}
	}
	for _, key := range append(w.Bucket.Keys("data/a/"), "manifests/a") {
		data, _, err := w.Bucket.Get(ctx, key)
		w.check(err)
		w.check(w.Bucket.Delete(ctx, key))
		wantNamed(key)
		data[len(data)/2] ^= 4
		w.check(w.Bucket.Put(ctx, key, data))
		wantNamed(key)
		data[len(data)/2] ^= 4
		w.check(w.Bucket.Put(ctx, key, data))
	}

	chunk, path := w.manifest("b").Image.Chunks[0].Key("b"), w.path()
	w.check(w.Bucket.Delete(ctx, chunk))
	w.wantCode(w.exportFromBucket("b", path), call.CodeDamaged, chunk)
	if _, err := os.Stat(path); err == nil {
		t.Fatal("a failed export left a file")
	}
	var seen []string
	progress := func(_, _ int, object string) { seen = append(seen, object) }
	if r, err := history.Verify(ctx, w.archive, history.VerifyOptions{Prefix: "a", TempDir: w.temp, Progress: progress}); err != nil || len(r.Problems) > 0 || len(seen) != 1 {
		t.Fatalf("one prefix gave %+v after %v: %v", r, seen, err)
	}
	w.Bucket.SetFault(buckettest.Refuse)
	_, err := history.Verify(ctx, w.archive, history.VerifyOptions{})
	w.wantCode(err, call.CodeUnavailable)
}

func TestVerifyRunsIntegrityCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	path := w.path()
	w.plain(path, table, "CREATE INDEX i ON t(v)", "INSERT INTO t VALUES (1, 'needle')")
	data, err := os.ReadFile(path)
	w.check(err)
	w.check(os.WriteFile(path, []byte(strings.Replace(string(data), "needle", "noodle", 1)), 0o600))
	w.check(w.on(w.Nodes[0]).Import(t.Context(), "a", path, false))
	if p := w.verify().Problems; len(p) != 1 || !strings.Contains(p[0].Message, "missing from index") {
		t.Fatalf("got %v", p)
	}
}
