//go:build linux

package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

func TestOwnerIsKilledAndWipedUnderLoad(t *testing.T) {
	t.Parallel()
	killAndWipeOwners(start(t, slowBucket, oftenRotate), (*cluster.Node).Kill)
}

// killAndWipeOwners has kill end the owner of a busy object, twice. The owner also
// has a quiet object, too small to rotate, whose writes the bucket surely lacks.
func killAndWipeOwners(s *site, kill func(owner *cluster.Node)) {
	t := s.t
	busy := newLedger(t, s.Nodes[0], "busy")
	stop := busy.load(s.Nodes...)
	for round := range 2 {
		owner, before := s.owner("busy"), s.awaitCopies("busy", 3)
		quiet := newLedger(t, owner, fmt.Sprint("quiet-", round))
		quiet.write(owner, 10)
		s.wantBucketBehind(quiet.object)
		s.awaitObject("busy", "has rotated thrice, and is ahead of the bucket", func(info client.ObjectInfo) bool {
			return info.Position.Generation >= before.Position.Generation+3 && info.Bucket.Position.Length < info.Released.Length
		})

		kill(owner)
		check(t, owner.Wipe())
		busy.awaitMore(100)
		busy.audit(s.Running()...)
		quiet.audit(s.Running()...)
		if last := s.takeovers(quiet.object)[0]; last.FromOwner != owner.Name || last.Source == "" {
			t.Fatalf("want a takeover from %s, out of a replica's copy: %+v", owner.Name, last)
		}
		s.launch(owner)
	}
	stop()
	busy.audit(s.Nodes...)
	s.wantCommand(0, []string{"verify"})
}

// T4, T5.
func TestCallLandsOnTheReplicaThatLacksRecord101(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 1, Env: []string{slowBucket, "NODE_TTL_SECS=600"}})
	a, b, c, front, etcd := s.Nodes[0], s.Add(), s.Add(), s.FreeAddress(), s.FreeAddress()
	wayToC, wayToEtcd := startRelay(t, front, c.Flag("--peer-listen")), startRelay(t, etcd, b.Flag("--placement"))
	c.Flags = append(c.Flags, "--advertise", front)
	b.Flags[slices.Index(b.Flags, "--placement")+1] = etcd
	s.launch(b, c)

	records := newLedger(t, a, "records")
	records.write(a, 100)
	at100 := s.awaitCopies("records", 3).Position
	wayToC.cut()
	records.write(a, 1)
	info := s.inspect("records")
	if info.Bucket.Position.Length >= at100.Length {
		t.Fatalf("the story needs a bucket that lacks record 101: %+v", info)
	}
	// Without etcd B can vote, but cannot adopt the orphan before C's call arrives (T12).
	wayToEtcd.cut()
	a.Kill()
	wayToC.mend()

	wantValue(t, c, "records", "SELECT count(*) FROM entries", 101)
	wayToEtcd.mend()
	records.audit(b, c)
	takeover := s.takeovers("records")[0]
	refusal := takeover.Refusal
	if takeover.Owner != c.Name || takeover.Source != b.Name || refusal == nil {
		t.Fatalf("want C to have caught up from B: %+v", takeover)
	}
	if want := (client.Verdict{Outcome: "CandidateBehindVoters", Candidate: at100, Votes: 1, Required: 2, MostComplete: b.Name}); *refusal != want {
		t.Errorf("C was refused with %+v, want %+v", *refusal, want)
	}
}

// F7, R3, T11.
func TestFrozenOwnerIsReplacedAndServesNothingStale(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "NODE_SUSPECT_MS=1000")
	book := newLedger(t, s.Nodes[0], "book")
	run(t, s.Nodes[0], "book", "CREATE TABLE era AS SELECT 'old' AS name")
	stop := book.load(s.Nodes...)
	book.awaitMore(100)
	s.awaitCopies("book", 3)
	frozen := s.owner("book")
	heir := s.other(frozen)

	freeze(t, frozen.Pid())
	await(t, "another node takes a write", func() bool { return try(t, heir, "book", "UPDATE era SET name = 'new'").ok() })
	book.write(heir, 20)

	// These reads wait in the frozen node's sockets, and are the first that it sees on waking.
	var sent sync.WaitGroup
	reads := []string{"SELECT name FROM era", "UPDATE era SET name = 'stale' WHERE name = 'old' RETURNING name", "SELECT max(name) FROM era"}
	answers := make([]chan answer, len(reads))
	for i, sql := range reads {
		answers[i] = make(chan answer, 1)
		sent.Add(1)
		wrote := sync.OnceFunc(sent.Done)
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { wrote() }})
		go func() {
			defer wrote()
			answers[i] <- send(frozen, sqlRequest(ctx, frozen, "book", sql))
		}()
	}
	sent.Wait()
	frozen.Signal(syscall.SIGCONT)
	for i, want := range []string{"new", "", "new"} {
		// A write that ran on the old owner is in doubt, though it was never released.
		if a := <-answers[i]; (!a.ok() || a.value() != want) && (want != "" || a.Code != client.CodeOutcomeUnknown) {
			t.Errorf("%s on the woken node: %v", reads[i], a)
		}
	}

	book.awaitMore(100)
	stop()
	book.audit(s.Nodes...)
	wantValue(t, frozen, "book", "SELECT name FROM era", "new")
	if !slices.ContainsFunc(s.takeovers("book"), func(r client.Transition) bool { return r.FromOwner == frozen.Name }) {
		t.Errorf("%s was never replaced", frozen.Name)
	}
}

func TestEveryNodeIsKilledAtOnce(t *testing.T) {
	t.Parallel()
	killAllAndRestart(startWith(t, cluster.Options{Nodes: 3, Embedded: true, Env: []string{slowBucket, oftenRotate}}))
}

func killAllAndRestart(s *site) {
	busy, quiet := newLedger(s.t, s.Nodes[0], "busy"), newLedger(s.t, s.Nodes[1], "quiet")
	quiet.write(s.Nodes[1], 20)
	s.wantBucketBehind("quiet")
	stop := busy.load(s.Nodes...)
	busy.awaitMore(300)
	ids := s.ids()

	s.killAll()
	s.launch(s.Nodes...)
	busy.awaitMore(50)
	stop()
	busy.audit(s.Nodes...)
	quiet.audit(s.Nodes...)
	if now := s.ids(); fmt.Sprint(now) != fmt.Sprint(ids) {
		s.t.Errorf("the nodes were %v, and are %v", ids, now)
	}
}

func (s *site) killAll() {
	for _, n := range s.Nodes {
		n.Signal(syscall.SIGKILL)
	}
	for _, n := range s.Nodes {
		n.Kill()
	}
}

// M3.
func TestWithoutFsyncAKillLosesNothingAndARebootMakesANewNode(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "OBJECT_REPLICA_SYNC=os")
	book := newLedger(t, s.Nodes[0], "book")
	book.write(s.Nodes[0], 200)
	if fsyncs := s.metric("covey_journal_fsyncs_total"); fsyncs >= 200 {
		t.Errorf("200 writes in a row took %v fsyncs", fsyncs)
	}
	killAllAndRestart(s)

	rebooted := s.owner("busy")
	id := s.ids()[rebooted.Name]
	rebooted.Kill()
	bootID := filepath.Join(rebooted.Dir, "store", "unsynced")
	wantFile(t, bootID)
	check(t, os.WriteFile(bootID, []byte("an earlier boot"), 0o600))
	s.launch(rebooted)
	if s.ids()[rebooted.Name] == id {
		t.Errorf("%s may have lost what it acknowledged, and kept its id", rebooted.Name)
	}
	book.audit(s.Nodes...)
}

// T10.
func TestOnlyTheBucketIsLeft(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, oftenRotate)
	busy, quiet := newLedger(t, s.Nodes[0], "busy"), newLedger(t, s.Nodes[1], "quiet")
	quiet.write(s.Nodes[1], 20)
	s.wantBucketBehind("quiet")
	stop := busy.load(s.Nodes...)
	busy.awaitMore(300)

	for _, n := range s.Nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range s.Nodes {
		check(t, n.Terminate(t.Context()))
		check(t, n.Wipe())
	}
	stop()
	check(t, s.WipeEtcd())

	check(t, s.StartEtcd(t.Context()))
	s.launch(s.Nodes...)
	busy.audit(s.Nodes...)
	quiet.audit(s.Nodes...)
	if incidents := s.metric("covey_durability_incidents_total"); incidents != 0 {
		t.Errorf("%v durability incidents", incidents)
	}
}

// loseQuorum leaves one voter of three, with writes that the bucket lacks.
func loseQuorum(s *site) (book *ledger, survivor *cluster.Node) {
	book = newLedger(s.t, s.Nodes[0], "book")
	book.write(s.Nodes[0], 20)
	s.wantBucketBehind("book")
	owner := s.owner("book")
	replica := s.other(owner)
	// Frozen first, or it could vote before it dies.
	freeze(s.t, replica.Pid())
	owner.Kill()
	replica.Kill()
	survivor = s.Running()[0]
	await(s.t, "the dead nodes' leases end", func() bool { return len(s.ids()) == 1 })
	return book, survivor
}

// T8.
func TestOneVoterWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, shortLease)
	book, survivor := loseQuorum(s)

	for _, a := range []answer{book.tryWrite(survivor), try(t, survivor, "book", "SELECT * FROM entries")} {
		if a.status != http.StatusServiceUnavailable || a.Code != client.CodeUnavailable {
			t.Fatalf("with one voter: %v", a)
		}
		wantWords(t, "the error", a.Message, "covey recover book --accept-loss")
	}
	wantWords(t, "the log", survivor.Log(), "durability incident", "object=book")
	if s.metric("covey_durability_incidents_total") == 0 {
		t.Error("no incident was counted")
	}

	s.wantCommand(1, []string{"recover", "book"}, "accept-loss")
	if a := book.tryWrite(survivor); a.Code != client.CodeUnavailable {
		t.Fatalf("after a recover that accepts no loss: %v", a)
	}
	s.wantCommand(0, []string{"recover", "book", "--accept-loss", "--yes"})
	wantOpenedWithoutAVote(s, book)
}

// T8.
func TestOneVoterProceedsIfSetTo(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, shortLease, "OBJECT_QUORUM_LOSS=proceed")
	book, _ := loseQuorum(s)
	wantOpenedWithoutAVote(s, book)
}

func wantOpenedWithoutAVote(s *site, book *ledger) {
	survivor := s.Running()[0]
	book.write(survivor, 3)
	// The survivor held every write, and its copy is the one to go on from.
	book.audit(survivor)
	wantWords(s.t, "the log", survivor.Log(), "durability incident: took over without a vote")
	if info := s.inspect("book"); info.Loss == nil {
		s.t.Errorf("the accepted loss is not on record: %+v", info)
	}
}
