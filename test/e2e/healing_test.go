//go:build linux

package e2e_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/test/cluster"
)

// S3, T12.
func TestEveryNodeIsKilledWipedAndReplacedInTurn(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 3, Embedded: true, Env: []string{slowBucket}})
	first, firstIDs := s.Nodes[0], s.ids()
	// One uncalled object loses its owner first, and the other its replicas.
	busy, uncalled := newLedger(t, first, "busy"), []*ledger{newLedger(t, first, "uncalled-1"), newLedger(t, s.Nodes[2], "uncalled-3")}
	for _, l := range uncalled {
		l.write(first, 20)
		s.wantBucketBehind(l.object)
	}
	stop := busy.load(s.Nodes...)

	for _, n := range s.Nodes {
		busy.awaitMore(50)
		s.awaitObject("busy", "is ahead of the bucket", func(info client.ObjectInfo) bool { return info.Bucket.LagBytes > 0 })
		check(t, n.Wipe())
		s.launch(n)
		if s.ids()[n.Name] == firstIDs[n.Name] {
			t.Fatalf("%s kept its id through a wipe", n.Name)
		}
		s.awaitCopies("busy", 3)
		for _, l := range uncalled {
			s.awaitObject(l.object, "is sealed or repaired", func(info client.ObjectInfo) bool {
				return info.Sealed || s.hasCopies(info, 3, info.Position.Length)
			})
		}
	}
	busy.awaitMore(50)
	stop()
	for _, l := range append(uncalled, busy) {
		l.audit(s.Nodes...)
	}
}

// R2.
func TestReadOnAnotherMemberSeesTheWrite(t *testing.T) {
	t.Parallel()
	const rounds, writesPerRound = 3, 100
	s := start(t, slowBucket, oftenRotate)
	run(t, s.Nodes[0], "dial", "CREATE TABLE dial AS SELECT 0 AS value, x'' AS padding")
	value, byReplica := 0, 0
	turn := func(writer, reader *cluster.Node) (servedBy string) {
		value++
		run(t, writer, "dial", "UPDATE dial SET value = ?, padding = randomblob(3000)", value)
		a := run(t, reader, "dial", "SELECT value FROM dial")
		if a.value() != fmt.Sprint(value) {
			t.Fatalf("wrote %d through %s, and %s answered %v", value, writer.Name, a.servedBy, a)
		}
		return a.servedBy
	}
	for range rounds {
		before, owner := s.awaitCopies("dial", 3), s.owner("dial")
		replicas := slices.DeleteFunc(s.Running(), func(n *cluster.Node) bool { return n == owner })
		for i := range writesPerRound {
			switch reader := replicas[i%2]; turn(owner, reader) {
			case reader.Name + "; role=replica":
				byReplica++
			case owner.Name + "; role=owner":
			default:
				t.Fatalf("a read through %s was served by neither it nor the owner", reader.Name)
			}
		}
		if after := s.inspect("dial"); after.Position.Generation <= before.Position.Generation {
			t.Fatalf("no rotation: %+v, and then %+v", before.Position, after.Position)
		}

		owner.Kill()
		for _, reader := range replicas {
			wantValue(t, reader, "dial", "SELECT value FROM dial", value)
		}
		turn(replicas[0], replicas[1])
		turn(replicas[1], replicas[0])
		s.launch(owner)
		turn(replicas[0], owner)
	}
	if reads := rounds * writesPerRound; byReplica < reads*9/10 {
		t.Errorf("replicas served %d reads of %d", byReplica, reads)
	}
	if takeovers := len(s.takeovers("dial")); takeovers < rounds {
		t.Errorf("%d takeovers, want %d", takeovers, rounds)
	}
}

// R3.
func TestEtcdIsStoppedAndThenLosesItsData(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, oftenRotate, "NODE_TTL_SECS=12")
	busy, quiet := newLedger(t, s.Nodes[0], "busy"), newLedger(t, s.Nodes[0], "quiet")
	quiet.write(s.Nodes[0], 20)
	s.wantBucketBehind("quiet")
	stop := busy.load(s.Nodes...)
	busy.awaitMore(50)

	s.StopEtcd()
	await(t, "every node misses etcd", func() bool { return s.metric("covey_placement_up") == 0 })
	busy.awaitMore(200)
	busy.audit(s.Nodes...)
	quiet.audit(s.Nodes...)
	busy.wantNoFailure()

	check(t, s.WipeEtcd())
	check(t, s.StartEtcd(t.Context()))
	await(t, "every node has registered again", func() bool {
		return s.metric("covey_placement_up") == 3 && s.metric("covey_nodes") == 9
	})
	busy.awaitMore(50)
	s.awaitCopies("busy", 3)

	// The new etcd has no lease for the objects, and a takeover must not need one.
	check(t, s.owner("busy").Wipe())
	busy.awaitMore(50)
	stop()
	busy.audit(s.Running()...)
	quiet.audit(s.Running()...)
}

// T10.
func TestDrainFailsNoCall(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket)
	drained := s.Nodes[0]
	books := []*ledger{newLedger(t, drained, "one"), newLedger(t, drained, "two")}
	var stops []func()
	for _, book := range books {
		stops = append(stops, book.load(s.Nodes...))
		book.awaitMore(50)
	}
	if resident := s.metric("covey_resident_objects", drained); resident != 2 {
		t.Fatalf("%s owns %v objects", drained.Name, resident)
	}

	s.wantCommand(0, []string{"drain", drained.Name})
	for i, book := range books {
		book.awaitMore(50)
		stops[i]()
		book.wantNoFailure()
		book.audit(s.Nodes...)
		if s.owner(book.object) == drained || len(s.takeovers(book.object)) > 0 {
			t.Errorf("%s was not handed over", book.object)
		}
	}
	_, err := drained.Get(t.Context(), "/readyz")
	wantWords(t, "/readyz", fmt.Sprint(err), "503", "draining")
}

// S3, S4.
func TestRaisingObjectReplicasBringsSetsUpToSize(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "OBJECT_REPLICAS=1")
	book := newLedger(t, s.Nodes[0], "book")
	stop := book.loadWithDriver(s.driver())
	book.awaitMore(50)
	s.awaitCopies("book", 1)

	for _, n := range s.Nodes {
		check(t, n.Terminate(t.Context()))
		n.Env = append(slices.Clone(n.Env), "OBJECT_REPLICAS=3")
		s.launch(n)
	}
	if info := s.awaitCopies("book", 3); info.Quorum != 2 {
		t.Errorf("a set of three has the quorum %d", info.Quorum)
	}
	book.awaitMore(50)
	check(t, s.owner("book").Wipe())
	book.awaitMore(50)
	stop()
	book.wantNoFailure()
	book.audit(s.Running()...)
}

// T9.
func TestHistoryNamesAnAlteredAndARemovedRecord(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, slowBucket), t.Context()
	book := newLedger(t, s.Nodes[0], "book")
	for range 4 {
		s.awaitCopies("book", 3)
		owner := s.owner("book")
		owner.Kill()
		book.audit(s.other(owner))
		book.write(s.other(owner), 1)
		s.launch(owner)
	}
	verify := []string{"history", "book", "--verify"}
	s.wantCommand(0, verify, "Verified 4 records")

	// The owner's next manifest keeps only the newest record inside itself, under its own checksum (Q1).
	s.wantCommand(0, []string{"drain", s.owner("book").Name})
	store, records := must(bucket.Open(ctx, s.Bucket)), s.takeovers("book")[1:]
	for _, record := range records {
		stored, _, err := store.Get(ctx, record.Key)
		check(t, err)
		altered := bytes.Clone(stored)
		altered[len(altered)/2] ^= 1
		for harm, content := range map[string][]byte{"altered": altered, "removed": nil} {
			check(t, store.Delete(ctx, record.Key))
			if content != nil {
				check(t, store.Put(ctx, record.Key, content))
			}
			output, status := s.covey(verify...)
			_, blamed, _ := strings.Cut(output, "failed verification")
			if status != 1 || !strings.Contains(blamed, record.Key) {
				t.Errorf("with %s %s: exit status %d: %s", record.Key, harm, status, output)
			}
		}
		check(t, store.Delete(ctx, record.Key))
		check(t, store.Put(ctx, record.Key, stored))
	}
	s.wantCommand(0, verify, "Verified 4 records")
}
