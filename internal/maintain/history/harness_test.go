package history_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/receipt"
)

const table = "CREATE TABLE t(id INTEGER PRIMARY KEY, v)"

// now, as the time of an export or a fork.
var now time.Time

type world struct {
	*nodetest.Cluster
	t *testing.T
	// temp must be empty whenever no operation runs.
	temp    string
	archive *archive.Archive
}

// newWorld starts nodes that rotate often, and ship only when they have to.
func newWorld(t *testing.T, nodes int) *world { return newWorldAt(t, nodes, format.Newest) }

func newWorldAt(t *testing.T, nodes int, level format.Level) *world {
	w := &world{t: t, temp: t.TempDir(), Cluster: nodetest.New(t, nodes, func(s *config.Settings) {
		s.Replicas, s.ReplicaFsync, s.RotateBytes, s.ShipInterval = nodes, false, 32<<10, time.Hour
		s.MaxFormatLevel = int(level)
	})}
	w.archive = archive.New(w.Bucket)
	t.Cleanup(func() {
		if left, _ := os.ReadDir(w.temp); len(left) > 0 {
			t.Errorf("temporary files are left: %v", left)
		}
	})
	return w
}

func (w *world) on(n *nodetest.Node) *history.Service {
	return history.New(history.Options{Cluster: n.Node, Archive: w.archive, Retention: time.Hour, TempDir: w.temp, Log: slog.New(slog.DiscardHandler)})
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wantCode(err error, code string, words ...string) {
	w.t.Helper()
	if !call.HasCode(err, code) {
		w.t.Fatalf("got %v, want %s", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			w.t.Fatalf("%q does not say %q", err, word)
		}
	}
}

// collect lets all history expire that ended before the given time.
func (w *world) collect(cutoff time.Time) {
	w.t.Helper()
	_, err := w.archive.Collect(w.t.Context(), cutoff)
	w.check(err)
}

func (w *world) manifest(name string) *archive.Manifest {
	w.t.Helper()
	m, err := w.archive.Manifest(w.t.Context(), name)
	w.check(err)
	return m
}

func (w *world) seal() {
	w.t.Helper()
	w.check(w.Nodes[0].WhileSealed(w.t.Context(), "a", func(*archive.Manifest) error { return nil }))
}

// rotate runs a statement, which must write, until the bucket has a newer base.
func (w *world) rotate(n *nodetest.Node, name, sql string) {
	w.t.Helper()
	base := w.manifest(name).Lineage.Base()
	w.Eventually(name+" has rotated", func() bool {
		n.Exec(name, sql)
		return w.manifest(name).Lineage.Base() != base
	})
}

func (w *world) verify() client.Verification {
	w.t.Helper()
	report, err := history.Verify(w.t.Context(), w.archive, history.VerifyOptions{TempDir: w.temp})
	w.check(err)
	return report
}

func (w *world) wantSound() {
	w.t.Helper()
	if problems := w.verify().Problems; len(problems) > 0 {
		w.t.Fatal(problems)
	}
}

func (w *world) path() string { return filepath.Join(w.t.TempDir(), "a?b #.db") }

func (w *world) export(s *history.Service, name string, at time.Time) string {
	w.t.Helper()
	path := w.path()
	w.check(s.Export(w.t.Context(), name, at, path))
	return path
}

// plain runs statements on plain SQLite, and joins the last one's values as nodetest.Text does.
func (w *world) exportFromBucket(name, path string) error {
	_, err := history.BucketExport{Archive: w.archive}.To(w.t.Context(), name, path)
	return err
}

func (w *world) plain(path string, statements ...string) string {
	w.t.Helper()
	c, err := sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE|sqlite3.OPEN_CREATE)
	w.check(err)
	defer c.Close()
	w.check(engine.Register(c))
	var words []string
	for _, sql := range statements {
		rows, _, err := c.Prepare(sql)
		w.check(err)
		for words = nil; rows.Step(); {
			for i := range rows.ColumnCount() {
				words = append(words, rows.ColumnText(i))
			}
		}
		w.check(rows.Close())
	}
	return strings.Join(words, " ")
}

func (w *world) wantPlain(path, sql, want string) {
	w.t.Helper()
	if got := w.plain(path, sql); got != want {
		w.t.Fatalf("%s gave %.200q, want %.200q", sql, got, want)
	}
}

func (w *world) keyed(n *nodetest.Node, name, key, sql string) {
	w.t.Helper()
	request := nodetest.Request(name, sql)
	request.IdempotencyKey, request.Close = key, true
	_, err := n.Send(w.t.Context(), request)
	w.check(err)
}

// withBothKeys runs a test with keys as users give them, and as the driver does.
func withBothKeys(t *testing.T, test func(t *testing.T, keyOf func(string) string)) {
	t.Run("named", func(t *testing.T) { test(t, func(name string) string { return name }) })
	t.Run("numbered", func(t *testing.T) {
		test(t, func(name string) string { return receipt.NewID(uint64(crc32.ChecksumIEEE([]byte(name))), 5, 5).Key() })
	})
}

// instant returns a time after every commit so far, and before every later one.
func instant() time.Time {
	at := time.Now()
	for time.Since(at) < 2*time.Microsecond {
		continue
	}
	return at
}

// interrupted is a node on which something happens just before an operation's seal.
type interrupted struct {
	history.Cluster
	beforeSeal func()
}

func (c *interrupted) WhileSealed(ctx context.Context, name string, change func(*archive.Manifest) error) error {
	if do := c.beforeSeal; do != nil {
		c.beforeSeal = nil
		do()
	}
	return c.Cluster.WhileSealed(ctx, name, change)
}

func (w *world) interrupting(n *nodetest.Node, beforeSeal func()) *history.Service {
	s := w.on(n)
	s.Cluster = &interrupted{n.Node, beforeSeal}
	return s
}

// overwrite fills a row with bytes that do not compress.
func overwrite(id, bytes int) string {
	return fmt.Sprintf("REPLACE INTO t VALUES (%d, randomblob(%d))", id, bytes)
}

// atLevels runs a test on one node at the first format level, and on one at the newest.
func atLevels(t *testing.T, test func(w *world, s *history.Service, first bool)) {
	for _, level := range []format.Level{1, format.Newest} {
		t.Run(fmt.Sprint("level ", level), func(t *testing.T) {
			w := newWorldAt(t, 1, level)
			w.archive = w.Nodes[0].Archive()
			test(w, w.on(w.Nodes[0]), level == 1)
		})
	}
}
