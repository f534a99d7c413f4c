//go:build linux

// Package large_test takes a database past SQLite's lock page through real
// processes. It needs COVEY_LONG=1, a few minutes, and 15 GB of disk.
package large_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const (
	leastBytes     = 1536 << 20
	maxMemoryBytes = 512 << 20
	// A cold object of this size takes longer to open than one call waits.
	patience = 5 * time.Minute

	// Random values, so that nothing compresses.
	fill = `PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;
		CREATE TABLE t(id INTEGER PRIMARY KEY, tag TEXT, body BLOB);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 395000)
		INSERT INTO t SELECT i, 'tag ' || (i * 7919 % 100003), randomblob(3900) FROM n;
		CREATE INDEX by_tag ON t(tag); PRAGMA journal_mode=WAL`
	// These touch pages on both sides of the lock page, and grow the file.
	firstWrites = `UPDATE t SET tag = 'first ' || id WHERE id % 100 = 0;
		INSERT INTO t SELECT id + 1000000, 'copy', body FROM t WHERE id <= 5000; DELETE FROM t WHERE id BETWEEN 261000 AND 263000`
	laterWrites = `UPDATE t SET tag = 'later ' || id WHERE id % 1000 = 1; INSERT INTO t SELECT id + 2000000, 'again', body FROM t WHERE id <= 3000`
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLargeDatabaseInBoundedMemory(t *testing.T) {
	if os.Getenv("COVEY_LONG") != "1" {
		t.Skip("set COVEY_LONG=1 to run it")
	}
	dir := t.TempDir()
	binary, err := cluster.Build(t.Context(), dir)
	check(t, err)
	// The writes scan the whole table, which on a busy machine takes more than the usual minute.
	slow := []string{"LIMIT_STATEMENT_SECS=600", "LIMIT_TRANSACTION_SECS=1200"}
	c, err := cluster.Start(t.Context(), cluster.Options{Binary: binary, Dir: dir, Nodes: 3, Embedded: true, Env: slow})
	check(t, err)
	defer c.Close()
	config := client.Config{RetryFor: patience}
	for _, node := range c.Nodes {
		config.URLs = append(config.URLs, node.URL)
	}
	driver, err := client.New(config)
	check(t, err)
	defer driver.Close()

	source, exported := filepath.Join(dir, "source.db"), filepath.Join(dir, "exported.db")
	reference, err := sqlite3.Open(source)
	check(t, err)
	defer reference.Close()
	check(t, reference.Exec(fill))
	if info, err := os.Stat(source); err != nil || info.Size() < leastBytes {
		t.Fatalf("the source is too small: %v, %v", info.Size(), err)
	}
	write := func(sql string) {
		began := time.Now()
		_, err := driver.Object("big").Exec(t.Context(), sql)
		check(t, err)
		t.Logf("the writes took %.1f s", time.Since(began).Seconds())
		check(t, reference.Exec(sql))
	}

	covey(t, c, "import", "big", source)
	write(firstWrites)
	owner := c.Named(awaitReplicas(t, driver.Admin()))
	checkPeak(t, owner)
	check(t, owner.Wipe())
	write(laterWrites)
	if history := covey(t, c, "history", "big", "--verify"); !strings.Contains(history, owner.Name+" -> ") {
		t.Errorf("no takeover from %s:\n%s", owner.Name, history)
	}
	covey(t, c, "export", "big", exported)
	for _, node := range c.Running() {
		checkPeak(t, node)
	}

	result, err := sqlite3.Open(exported)
	check(t, err)
	defer result.Close()
	for _, query := range []string{"SELECT * FROM t", "SELECT sql FROM sqlite_schema ORDER BY name", "PRAGMA integrity_check"} {
		if got, want := digest(t, result, query), digest(t, reference, query); got != want {
			t.Errorf("%s: %s, want %s", query, got, want)
		}
	}
}

// awaitReplicas returns the owner's name once every member holds the whole object.
func awaitReplicas(t *testing.T, admin client.Admin) (owner string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for poll := time.Tick(time.Second); ctx.Err() == nil; <-poll {
		info, err := admin.Inspect(ctx, "big")
		behind := func(m client.Member) bool { return m.Position == nil || *m.Position != info.Position }
		if err == nil && len(info.Members) == 3 && !slices.ContainsFunc(info.Members, behind) {
			return *info.Owner
		}
	}
	t.Fatal("the replicas never caught up")
	return ""
}

// covey runs a command, and checks its memory.
func covey(t *testing.T, c *cluster.Cluster, args ...string) string {
	t.Helper()
	command, began := exec.CommandContext(t.Context(), c.Binary, append(args, "--url", c.Running()[0].URL)...), time.Now()
	out, err := command.CombinedOutput()
	if err != nil {
		for _, node := range c.Nodes {
			t.Logf("%s:\n%s", node.Name, node.Log())
		}
		t.Fatalf("covey %s: %v\n%s", args[0], err, out)
	}
	checkMemory(t, fmt.Sprintf("covey %s (%.1f s)", args[0], time.Since(began).Seconds()), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
	return string(out)
}

func checkPeak(t *testing.T, node *cluster.Node) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.Pid()))
	check(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, err = fmt.Sscan(line, &kilobytes)
	check(t, err)
	checkMemory(t, "node "+node.Name, kilobytes<<10)
}

func checkMemory(t *testing.T, process string, peakBytes int64) {
	t.Helper()
	t.Logf("%s: a peak of %d MB", process, peakBytes>>20)
	if peakBytes > maxMemoryBytes {
		t.Errorf("%s passed %d MB", process, maxMemoryBytes>>20)
	}
}

func digest(t *testing.T, conn *sqlite3.Conn, query string) string {
	t.Helper()
	stmt, _, err := conn.Prepare(query)
	check(t, err)
	hash, rows := sha256.New(), 0
	for ; stmt.Step(); rows++ {
		for i := range stmt.ColumnCount() {
			kind, value := stmt.ColumnType(i), stmt.ColumnRawBlob(i)
			fmt.Fprintln(hash, kind, len(value))
			hash.Write(value)
		}
	}
	check(t, stmt.Close())
	return fmt.Sprintf("%d rows with SHA-256 %x", rows, hash.Sum(nil))
}
