//go:build linux

package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

var statusCheck = []string{"status", "--check"}

func TestAKilledNodeIsMissingUntilItReturnsOrIsRemoved(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 4, Env: []string{"NODE_TTL_SECS=5"}})
	victim := s.Nodes[3]
	s.wantCommand(0, statusCheck, "Nothing needs an operator")
	s.wantCommand(1, []string{"remove", "n4"}, "n4 is running")
	s.wantCommand(1, []string{"status", "--can-stop", "n1", "--can-stop", "n2"}, "one node at a time")
	s.wantCommand(1, []string{"remove", "n9"}, `no node named "n9"`)

	missing := func(h client.Health) bool { return len(h.Missing) > 0 }
	killed := time.Now()
	victim.Kill()
	s.wantCommand(1, statusCheck, "n4")
	s.awaitHealth("it is missing", missing)
	noticed := time.Now()
	await(t, "the first node knows", func() bool { return s.metric("covey_missing_nodes", s.Nodes[0]) == 1 })
	status := must(must(s.Client(s.Nodes[0])).Admin().Status(t.Context(), client.NodesOptions{}))
	if m := status.Missing[0]; m.Name != "n4" || m.Stopped || m.Since.Before(killed.Add(-5*time.Second)) || m.Since.After(noticed) || len(status.Nodes) != 3 {
		t.Errorf("it was killed at %v: %+v", killed, status)
	}
	s.wantCommand(1, statusCheck, "n4 has been missing since 2")
	s.wantCommand(1, []string{"drain", "n4"}, "it is missing", "covey remove")
	s.wantCommand(0, []string{"status", "--json"}, `"missing": [`, `"since": "2`)

	check(t, victim.Wipe())
	s.launch(victim)
	s.wantCommand(0, statusCheck)

	victim.Kill()
	s.awaitHealth("it is missing again", missing)
	s.wantCommand(0, []string{"remove", "n4"})
	s.wantCommand(0, statusCheck)
}

func TestStatusNamesTheObjectsThatAreShortOrWaitForAVote(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "NODE_TTL_SECS=5")
	newLedger(t, s.Nodes[0], "theirs").write(s.Nodes[0], 5)
	newLedger(t, s.Nodes[2], "ours").write(s.Nodes[2], 5)
	s.awaitCopies("theirs", 3)
	s.Nodes[1].Kill()
	s.awaitHealth("both are short", func(h client.Health) bool {
		return slices.Equal(h.Objects.ShortOfCopies.Names, []string{"ours", "theirs"})
	})
	s.wantCommand(1, []string{"status", "--can-stop", "n1"}, "too few other nodes", "fewer than 2 copies")
	s.launch(s.Nodes[1])
	s.awaitNoProblem()

	s.Nodes[0].Signal(syscall.SIGKILL)
	s.Nodes[1].Kill()
	s.Nodes[0].Kill()
	s.awaitHealth("one waits", func(h client.Health) bool { return slices.Equal(h.Objects.WaitingForVote.Names, []string{"theirs"}) })
	s.wantCommand(1, statusCheck, "waiting for a vote: theirs")
	s.launch(s.Nodes[:2]...)
	s.awaitNoProblem()
}

func TestAnOwnerThatWasOnlyAwayLeavesNothingWaitingForAVote(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "NODE_TTL_SECS=5")
	var books []*ledger
	for i := range 20 {
		books = append(books, newLedger(t, s.Nodes[0], fmt.Sprint("tenant-", i)))
		s.awaitCopies(books[i].object, 3)
	}
	freeze(t, s.Nodes[0].Pid(), s.Nodes[1].Pid())
	await(t, "they wait", func() bool { return s.metric("covey_objects_waiting_for_vote", s.Nodes[2]) == 20 })
	s.Nodes[0].Signal(syscall.SIGCONT)
	s.Nodes[1].Signal(syscall.SIGCONT)
	s.awaitNoProblem()
	for _, book := range books {
		book.audit(s.Nodes[2])
	}
}

func TestStatusAnswersWhileEtcdHasNoQuorum(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 3, Embedded: true})
	s.awaitSeats("n1", "n2", "n3")
	s.Nodes[0].Kill()
	s.Nodes[1].Kill()
	s.wantCommand(1, statusCheck, "has NO QUORUM, 1 of 3 members up", "etcd's member n1 is down", "n2 does not answer")
	s.wantCommand(1, []string{"drain", "n3"}, "was not drained", "etcd has no quorum")
	await(t, "/readyz says so", func() bool {
		return strings.Contains(must(s.Nodes[2].Get(t.Context(), "/readyz")), "etcd has no quorum")
	})

	s.Nodes[2].Kill()
	check(t, s.Nodes[2].Launch())
	await(t, "a node that cannot start says why", func() bool {
		output, _ := s.covey("status")
		return strings.Contains(output, "waits for etcd to have a quorum")
	})
}

func TestAFullExternalEtcdIsReported(t *testing.T) {
	t.Parallel()
	s := start(t)
	etcd := must(clientv3.New(clientv3.Config{Endpoints: []string{s.Nodes[0].Flag("--placement")}, Logger: zap.NewNop()}))
	defer etcd.Close()
	raiseAlarm(t, etcd)
	if _, err := etcd.Put(t.Context(), "/any", ""); !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Fatalf("etcd is not full: %v", err)
	}
	s.wantCommand(1, statusCheck, "is FULL", "etcd is at its quota")
	await(t, "every node says so", func() bool { return s.metric("covey_placement_full") == 3 })
	wantWords(t, "/readyz", must(s.Nodes[1].Get(t.Context(), "/readyz")), "at its quota")

	must(etcd.AlarmDisarm(t.Context(), &clientv3.AlarmMember{}))
	s.wantCommand(0, statusCheck)
	await(t, "every node says that it is over", func() bool { return s.metric("covey_placement_full") == 0 })
}

func TestABucketWhoseDirectoryIsGoneIsAnError(t *testing.T) {
	t.Parallel()
	s := start(t)
	newLedger(t, s.Nodes[0], "acme")
	dir := filepath.Join(s.Dir, "bucket")
	check(t, os.Rename(dir, dir+".away"))
	const gone = "the bucket's directory is gone"
	for range 2 {
		for _, args := range [][]string{{"ls"}, {"ls", "ac"}, {"verify"}, {"recover", "--all", "--accept-loss"}, statusCheck, {"status", "--can-stop", "n1"}} {
			s.wantCommand(1, args, gone)
		}
		// An empty mount point is no better.
		check(t, os.MkdirAll(dir, 0o700))
	}
	check(t, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)))
	s.wantCommand(0, []string{"ls"}, "acme")
	s.wantCommand(0, statusCheck, fmt.Sprintf("%s takes writes", s.Bucket))
}

// raiseAlarm does what etcd does at its quota, without the two gigabytes.
func raiseAlarm(t *testing.T, etcd *clientv3.Client) {
	member := must(etcd.MemberList(t.Context())).Members[0].ID
	request := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: member, Alarm: etcdserverpb.AlarmType_NOSPACE}
	must(etcdserverpb.NewMaintenanceClient(etcd.ActiveConnection()).Alarm(t.Context(), request))
}

func TestStatusRepeatsThatTheBucketIsOlderThanTheNodes(t *testing.T) {
	t.Parallel()
	s := start(t)
	restart := func(between string) {
		for _, n := range s.Nodes {
			check(t, n.Terminate(t.Context()))
		}
		shell(t, s.Dir, between)
		s.launch(s.Nodes...)
	}
	book := newLedger(t, s.Nodes[0], "acme")
	for _, between := range []string{"cp -a bucket backup", "true", "true"} {
		restart(between)
		book.write(s.Nodes[0], 1)
	}
	restart("rm -r bucket; mv backup bucket")
	wantWords(t, "the call", try(t, s.Nodes[0], "acme", "SELECT 1").String(), "older than the nodes")
	s.wantCommand(1, statusCheck, "the bucket is older than the nodes, as n1 found when it opened acme")
}
