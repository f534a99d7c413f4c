//go:build linux

package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

func TestAbusiveStatementsFailWhileANeighbourWrites(t *testing.T) {
	t.Parallel()
	const capKB = 1 << 20
	s := startWith(t, cluster.Options{Embedded: true, Env: []string{"OBJECT_REPLICAS=1", "LIMIT_STATEMENT_SECS=3"}})
	n := s.Add()
	n.Command = []string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, capKB), s.Binary}
	s.launch(n)
	neighbour := newLedger(t, n, "neighbour")
	stop := neighbour.load(n)

	const endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) "
	for _, abuse := range []struct{ name, sql, limit string }{
		{"an endless query", endless + "SELECT count(*) FROM c", "LIMIT_STATEMENT_SECS"},
		{"a gigabyte value", "SELECT randomblob(1000000000)", "LIMIT_VALUE_MB"},
		{"a value that doubles", "WITH RECURSIVE c(x) AS (SELECT 'x' UNION ALL SELECT x || x FROM c) SELECT max(length(x)) FROM c", "LIMIT_"},
		{"5,000 brackets", "SELECT " + strings.Repeat("(", 5000) + "1" + strings.Repeat(")", 5000), "deep"},
		// A slow machine meets the limit on time before that on size.
		{"an endless result", endless + "SELECT x FROM c", "LIMIT_"},
		{"an endless result of large rows", endless + "SELECT zeroblob(1000000) FROM c", "LIMIT_"},
	} {
		before := neighbour.acked.Load()
		a := try(t, n, "abuser", abuse.sql)
		if a.Code != client.CodeLimitExceeded || !strings.Contains(a.Message, abuse.limit) {
			t.Errorf("%s: %v; want a refusal with %q", abuse.name, a, abuse.limit)
		}
		if strings.Contains(a.Message, "LIMIT_STATEMENT_SECS") && neighbour.acked.Load() <= before+writers {
			t.Errorf("the neighbour stood still during %s", abuse.name)
		}
		neighbour.awaitMore(10)
		wantValue(t, n, "abuser", "SELECT 1", 1)
	}
	stop()
	neighbour.wantNoFailure()
	neighbour.audit(n)
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Pid())))
	peakKB := must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1])))
	if t.Logf("peak memory: %d MB", peakKB>>10); peakKB > capKB {
		t.Error("the node passed its cap")
	}
}

// M4.
func TestFullDiskStopsAcknowledgementsAndLosesNothing(t *testing.T) {
	t.Parallel()
	isolated(t, func() {
		disks := t.TempDir()
		s := startWith(t, cluster.Options{Env: []string{slowBucket, "OBJECT_ACK_GATE_MS=3000"}})
		for range 3 {
			n := s.Add()
			disk := filepath.Join(disks, n.Name)
			n.Dir = filepath.Join(disk, "data")
			check(t, os.Mkdir(disk, 0o700))
			check(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=96m"))
			t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
		}
		s.launch(s.Nodes...)
		book := newLedger(t, s.Nodes[0], "book")
		stop := book.load(s.Nodes...)
		book.awaitMore(100)
		s.awaitCopies("book", 3)

		// With one disk full, the other two go on.
		first := s.owner("book")
		fillDisk(s, first)
		book.awaitMore(50)
		for _, n := range s.Nodes {
			if n != first {
				fillDisk(s, n)
			}
		}
		stop()
		for _, n := range s.Nodes {
			a := book.tryWrite(n)
			if a.ok() {
				t.Errorf("with every disk full, %s acknowledged a write", n.Name)
			}
			wantWords(t, "the refusal", a.Message, "no space left")
			if strings.Contains(a.Message, "/store/") {
				t.Errorf("the refusal shows a path, which names another tenant's object: %s", a.Message)
			}
		}

		for _, n := range s.Nodes {
			check(t, os.Remove(ballast(n)))
		}
		check(t, s.AwaitLinked(t.Context()))
		stop = book.load(s.Nodes...)
		book.awaitMore(50)
		s.awaitCopies("book", 3)
		stop()
		book.audit(s.Nodes...)

		// What the nodes serve must be on their disks, too.
		s.killAll()
		s.launch(s.Nodes...)
		await(t, "the object opens", func() bool { return book.tryWrite(s.Nodes[0]).ok() })
		book.audit(s.Nodes...)
	})
}

func ballast(n *cluster.Node) string { return filepath.Join(filepath.Dir(n.Dir), "ballast") }

// fillDisk takes all the space beside a node's data, and writes until the node says so.
func fillDisk(s *site, n *cluster.Node) {
	t := s.t
	t.Helper()
	file, zeros := must(os.Create(ballast(n))), must(os.Open("/dev/zero"))
	defer file.Close()
	defer zeros.Close()
	var notReady error
	await(t, n.Name+" finds its disk full", func() bool {
		if _, err := io.Copy(file, zeros); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		// The journal has space set aside, which small writes would take long to use up.
		try(t, n, "filler-"+n.Name, "CREATE TABLE IF NOT EXISTS t (x)")
		try(t, n, "filler-"+n.Name, "INSERT INTO t VALUES (randomblob(1000000))")
		_, notReady = n.Get(t.Context(), "/readyz")
		return notReady != nil
	})
	wantWords(t, "/readyz", notReady.Error(), "503", "no space left")
	wantWords(t, "the log", n.Log(), "no space left")
}
