package history_test

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
)

var large = flag.Bool("large", false, "run TestLargeDatabase, which takes minutes and 10 GB of disk")

// coldCluster has no resident objects. It times what calls would wait for.
type coldCluster struct {
	*archive.Archive
	pause time.Duration
}

func (*coldCluster) ID() protocol.NodeID                             { return "cold" }
func (*coldCluster) Discard(context.Context, string, protocol.Epoch) {}
func (*coldCluster) Purge(context.Context, string, protocol.Epoch)   {}
func (*coldCluster) Responsible(string) bool                         { return true }

func (c *coldCluster) Flush(ctx context.Context, name string) (*archive.Manifest, error) {
	return c.Manifest(ctx, name)
}

func (c *coldCluster) WhileSealed(ctx context.Context, name string, change func(*archive.Manifest) error) error {
	defer func(start time.Time) { c.pause = time.Since(start) }(time.Now())
	m, err := c.Manifest(ctx, name)
	if err != nil {
		return err
	}
	return change(m)
}

// 1.5 GB is past SQLite's lock page.
func TestLargeDatabase(t *testing.T) {
	if !*large {
		t.Skip("needs -large")
	}
	const digest = "SELECT count(*), sum(length(v)), sum(id * unicode(hex(substr(v, -1)))) FROM t"
	w := &world{t: t, temp: t.TempDir()}
	dir, err := bucket.OpenDir(t.TempDir())
	w.check(err)
	w.archive = archive.New(dir)
	cluster, path := &coldCluster{Archive: w.archive}, w.path()
	s := history.New(history.Options{Cluster: cluster, Archive: w.archive, Retention: time.Hour, TempDir: w.temp})
	want := w.plain(path, "PRAGMA journal_mode=off", table,
		"CREATE TABLE "+engine.KeysTable+"(key BLOB PRIMARY KEY, expires INTEGER NOT NULL, record BLOB NOT NULL) WITHOUT ROWID",
		"INSERT INTO "+engine.KeysTable+" SELECT randomblob(16), value, randomblob(60) FROM generate_series(1, 100000)",
		"INSERT INTO t(v) SELECT randomblob(100000) FROM generate_series(1, 15000)", digest)
	step := func(what string, do func() error) {
		start := time.Now()
		cluster.pause = 0
		w.check(do())
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		t.Logf("%s took %v, %v of it sealed; %d MB from the system", what, time.Since(start), cluster.pause, memory.Sys>>20)
		if memory.Sys > 256<<20 {
			t.Errorf("%s passed 256 MB", what)
		}
	}
	step("import", func() error { return s.Import(t.Context(), "a", path, false) })
	step("restore", func() error { return s.Restore(t.Context(), "a", instant()) })
	step("export", func() error { return s.Export(t.Context(), "a", now, path) })
	w.wantPlain(path, digest, want)
	step("verify", func() error {
		if problems := w.verify().Problems; len(problems) > 0 {
			return fmt.Errorf("%v", problems)
		}
		return nil
	})
}
