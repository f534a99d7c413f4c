//go:build linux

package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/test/cluster"
)

const (
	upgradeVariable = "COVEY_TEST_UPGRADE"
	holdLevel       = "COVEY_MAX_FORMAT_LEVEL=1"
	// A rise waits for this long too.
	upgradeLease = "NODE_TTL_SECS=10"
)

var buildRelease = sync.OnceValues(func() (string, error) { return cluster.BuildRelease(context.Background(), buildDir) })

// startReleased runs three nodes of the last release. The site's commands are that release's too.
func startReleased(t *testing.T, embedded bool, env ...string) *site {
	if os.Getenv(upgradeVariable) == "" {
		t.Skipf("set %s=1 to build %s from the repository's history", upgradeVariable, cluster.Release)
	}
	t.Parallel()
	released, err := buildRelease()
	check(t, err)
	return startWith(t, cluster.Options{Binary: released, Nodes: 3, Embedded: embedded, Env: append(env, slowBucket, oftenRotate, upgradeLease)})
}

// roll restarts a node on a binary, with settings beside the site's.
func (s *site) roll(n *cluster.Node, binary string, env ...string) {
	s.t.Helper()
	check(s.t, n.Terminate(s.t.Context()))
	n.Command, n.Env = []string{binary}, slices.Concat(s.Env, env)
	s.launch(n)
}

// upgraded is the site as this build's commands see it.
func (s *site) upgraded() *site {
	c := *s.Cluster
	c.Binary = binary(s.t)
	return &site{&c, s.t}
}

func (s *site) awaitLevel(level format.Level, nodes ...*cluster.Node) {
	s.t.Helper()
	for _, n := range nodes {
		await(s.t, fmt.Sprint(n.Name, " is at level ", level), func() bool { return s.metric("covey_format_level", n) == float64(level) })
	}
}

func (s *site) wantStoredVersion(key string, want format.Level) {
	s.t.Helper()
	data, _, err := must(bucket.Open(s.t.Context(), s.Bucket)).Get(s.t.Context(), key)
	check(s.t, err)
	var stored struct{ Version format.Level }
	if check(s.t, json.Unmarshal(data, &stored)); stored.Version != want {
		s.t.Fatalf("%s has version %d, want %d", key, stored.Version, want)
	}
}

func TestANewClusterStartsAtTheNewestLevelUnlessItIsHeld(t *testing.T) {
	t.Parallel()
	for level, env := range map[format.Level][]string{format.Newest: nil, format.First: {holdLevel}} {
		s := startWith(t, cluster.Options{Nodes: 1, Env: append(env, "OBJECT_REPLICAS=1")})
		run(t, s.Nodes[0], "a", "CREATE TABLE t (x)")
		s.wantCommand(0, []string{"status"}, fmt.Sprintf("Format level %d.", level))
		s.wantCommand(0, []string{"status", "--json"}, fmt.Sprintf(`"format_level": %d`, level))
		s.wantStoredVersion("cluster", level)
		s.wantStoredVersion(archive.ManifestKey("a"), level)
	}
}

func TestUpgradeUnderLoad(t *testing.T) {
	old := startReleased(t, true)
	s, n1, n2, n3 := old.upgraded(), old.Nodes[0], old.Nodes[1], old.Nodes[2]
	past := leavePast(old)
	plain, driven := newLedger(t, n1, "plain"), newLedger(t, n2, "driven")
	stops := []func(){plain.load(s.Nodes...), driven.loadWithDriver(s.driver())}
	step := func(n *cluster.Node, binary string, env ...string) {
		t.Helper()
		s.roll(n, binary, env...)
		plain.awaitMore(100)
		driven.awaitMore(100)
		plain.audit(s.Nodes...)
	}

	step(n1, s.Binary)
	// A node of the release knows nothing of levels, and any node may answer first.
	s.wantCommand(0, []string{"status", "--url", n1.URL}, "Format level 1.", "waits for the upgrade of n2, n3")
	// An owner of the release refuses a method, and does not pass over it.
	for _, n := range s.Nodes {
		if err := s.driverAt(n).Object("driven").Call(t.Context(), "m", nil, nil); client.ErrorCode(err) != client.CodeBadRequest {
			t.Errorf("a method through %s: %v", n.Name, err)
		}
	}
	step(n2, s.Binary, holdLevel)
	step(n3, s.Binary, holdLevel)
	s.wantCommand(0, []string{"status"}, "Format level 1.", "held by --max-format-level on n2, n3")
	// While the level is held, the release still reads all that this build writes.
	step(n3, old.Binary)
	old.wantOffline(0, "verify")
	step(n3, s.Binary)
	s.wantStoredVersion("cluster", format.First)
	step(n2, s.Binary)
	s.awaitLevel(format.Newest, s.Nodes...)
	s.wantCommand(0, []string{"status"}, fmt.Sprintf("Format level %d.", format.Newest))

	// The release is turned away, from its own data directory too, and the node comes back whole.
	check(t, n3.Terminate(t.Context()))
	n3.Command = []string{old.Binary}
	s.wantRefusedStart(n3, "has version 2", "upgrade it")
	n3.Command = []string{s.Binary}
	s.launch(n3)
	s.awaitCopies("driven", 3)
	killed := s.owner("driven")
	killed.Kill()
	driven.awaitMore(100)
	s.launch(killed)

	for _, stop := range stops {
		stop()
	}
	driven.wantNoFailure()
	plain.audit(s.Nodes...)
	driven.audit(s.Nodes...)
	s.wantStoredVersion(archive.ManifestKey("driven"), format.Newest)
	old.wantOffline(1, "verify", "written by a newer Covey")
	past.wantWhole(s)
	wantEveryCommandWorks(old)
	s.wantCommand(0, []string{"verify"})
}

// wantOffline runs a command on the bucket, with no node.
func (s *site) wantOffline(status int, verb string, words ...string) {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), s.Binary, verb, "--bucket", s.Bucket)
	command.Env = bareEnv(s.t)
	out, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != status {
		s.t.Fatalf("covey %s --bucket: exit status %d, want %d: %s", verb, got, status, out)
	}
	wantWords(s.t, verb, string(out), words...)
}

// releasedPast is what the release stored of an object that nobody calls during the upgrade.
type releasedPast struct {
	book *ledger
	// early is when the book had ten entries, and its fork was not yet deleted.
	early string
}

func sendOldKey(t *testing.T, n *cluster.Node) answer {
	request := sqlRequest(t.Context(), n, "past", "INSERT INTO keyed VALUES (random()) RETURNING x")
	request.Header.Set("Idempotency-Key", "old")
	return send(n, request)
}

func leavePast(old *site) releasedPast {
	t, n := old.t, old.Nodes[0]
	book := newLedger(t, n, "past")
	book.write(n, 10)
	run(t, n, "past", "CREATE TABLE keyed (x)")
	if a := sendOldKey(t, n); !a.ok() {
		t.Fatal(a)
	}
	old.wantCommand(0, []string{"fork", "past", "deleted"})
	early := time.Now().Format(time.RFC3339Nano)
	old.wantCommand(0, []string{"delete", "deleted", "--yes"})
	before := old.inspect("past").Bucket.Position.Generation
	book.write(n, 200)
	old.awaitObject("past", "has rotated", func(info client.ObjectInfo) bool { return info.Bucket.Position.Generation > before })
	old.awaitCopies("past", 3)
	n.Kill()
	book.audit(old.other(n))
	old.launch(n)
	return releasedPast{book, early}
}

func (p releasedPast) wantWhole(s *site) {
	t, n := s.t, s.Nodes[0]
	p.book.audit(s.Nodes...)
	wantKey := func() {
		t.Helper()
		wantValue(t, n, "past", "SELECT group_concat(x) FROM keyed", sendOldKey(t, n).value())
	}
	wantKey()
	if !slices.ContainsFunc(s.takeovers("past"), func(r client.Transition) bool { return r.FromOwner == n.Name }) {
		t.Error("the record of the release's takeover is gone")
	}
	for _, object := range []string{"past", "deleted"} {
		s.wantCommand(0, []string{"restore", object, "--at", p.early, "--yes"})
		wantValue(t, n, object, "SELECT count(*) FROM entries", 10)
	}
	wantKey()
}

// wantEveryCommandWorks also tries the release's Go driver, which its `covey sql` is built on.
func wantEveryCommandWorks(s *site) {
	file := filepath.Join(s.t.TempDir(), "made.db")
	for _, step := range [][2]string{
		{"status", "n3"},
		{"sql|made|CREATE TABLE t (x); BEGIN; INSERT INTO t VALUES ('first'); COMMIT; SELECT * FROM t", "first"},
		{"export|made|" + file, ""},
		{"import|again|" + file, ""},
		{"fork|again|forked", ""},
		{"sql|forked|SELECT * FROM t", "first"},
		{"ls", "forked"},
		{"inspect|driven", "driven"},
		{"history|driven|--verify", "Verified"},
		{"delete|again|--purge|--yes", ""},
		{"verify", ""},
	} {
		s.wantCommand(0, strings.Split(step[0], "|"), step[1])
	}
	s.wantCommand(1, []string{"sql", "made", "SELECT * FROM missing"}, "no such table")
	s.wantCommand(1, []string{"inspect", "again"}, "no object named")
	before := time.Now().Format(time.RFC3339Nano)
	s.wantCommand(0, []string{"sql", "made", "DELETE FROM t"})
	s.wantCommand(0, []string{"restore", "made", "--at", before, "--yes"})
	s.wantCommand(0, []string{"drain", "n3"})
	s.wantCommand(0, []string{"sql", "made", "SELECT * FROM t"}, "first")
}

func TestAnOlderNodeThatSleptThroughTheRiseDamagesNothing(t *testing.T) {
	old := startReleased(t, false, "NODE_SUSPECT_MS=5000", "OBJECT_ACK_GATE_MS=15000", "OBJECT_GC_INTERVAL_SECS=0.2")
	s, sleeper, awake := old.upgraded(), old.Nodes[2], old.Nodes[:2]
	for _, n := range awake {
		s.roll(n, s.Binary)
	}
	book := newLedger(t, sleeper, "book")
	book.write(sleeper, 50)
	s.wantBucketBehind("book")

	freeze(t, sleeper.Pid())
	s.awaitLevel(format.Newest, awake...)
	stop := book.load(awake...)
	book.awaitMore(100)
	sleeper.Signal(syscall.SIGCONT)
	stopThroughSleeper := book.load(sleeper)
	await(t, "the old node says why it cannot register", func() bool { return strings.Contains(sleeper.Log(), "upgrade it") })
	book.awaitMore(300)
	stopThroughSleeper()
	stop()

	if _, listed := s.ids()[sleeper.Name]; listed {
		t.Error("the old node is back in the cluster")
	}
	s.wantStoredVersion(archive.ManifestKey("book"), format.Newest)
	book.audit(awake...)
	s.roll(sleeper, s.Binary)
	book.audit(sleeper)
	s.wantCommand(0, []string{"verify"})
}

func TestADrainMindsTheSeatsOfTheLastRelease(t *testing.T) {
	s := startReleased(t, true)
	newer, url := s.Nodes[2], []string{"--url", s.Nodes[2].URL}
	s.upgraded().wantCommand(0, []string{"status"}, "n3")
	s.roll(newer, binary(t))
	check(t, s.Nodes[1].Terminate(t.Context()))
	s.upgraded().wantCommand(1, append([]string{"status", "--can-stop", "n1"}, url...), "etcd would lose its quorum")
	s.upgraded().wantCommand(1, append([]string{"drain", "n1"}, url...), "was not drained", "lose etcd's quorum")
	s.launch(s.Nodes[1])

	// A leader of that release removes no surplus member.
	heir := s.Add()
	heir.Command = newer.Command
	s.launch(heir)
	s.upgraded().wantCommand(0, append([]string{"drain", "n3"}, url...), "has taken its etcd seat")
	s.upgraded().wantCommand(0, append([]string{"status"}, url...), "3 of 3 members up", "not counting those of n1, n2")
}
