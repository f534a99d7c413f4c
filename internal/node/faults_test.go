package node_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/storage/disk"
)

// These tests pin what happens when something hangs, crawls or panics, and does not die.

// hookedDisk lets a test step in before a read or a write. An operation is named like "write wal/db".
type hookedDisk struct {
	disk.FS
	hook atomic.Pointer[func(operation string)]
}

type hookedFile struct {
	disk.File
	disk *hookedDisk
	path string
}

func (d *hookedDisk) before(verb, path string) {
	if hook := d.hook.Load(); hook != nil {
		(*hook)(verb + " " + filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path))
	}
}

func (d *hookedDisk) Open(path string, flag int) (disk.File, error) {
	d.before("open", path)
	f, err := d.FS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return hookedFile{f, d, path}, nil
}

func (f hookedFile) ReadAt(p []byte, at int64) (int, error) {
	f.disk.before("read", f.path)
	return f.File.ReadAt(p, at)
}

func (f hookedFile) WriteAt(p []byte, at int64) (int, error) {
	f.disk.before("write", f.path)
	return f.File.WriteAt(p, at)
}

func restartOnHookedDisk(n *nodetest.Node) *hookedDisk {
	d := &hookedDisk{FS: disk.OS}
	n.Crash()
	n.FS = d
	n.Start()
	return d
}

// hang holds back, until the test ends, the first so many operations with a prefix. It counts them.
func (d *hookedDisk) hang(t *testing.T, prefix string, limit int64) (met *atomic.Int64) {
	met = new(atomic.Int64)
	d.hook.Store(new(func(operation string) {
		if strings.HasPrefix(operation, prefix) && met.Add(1) <= limit {
			<-t.Context().Done()
		}
	}))
	return met
}

const all = 1 << 30

func seal(t *testing.T, n *nodetest.Node, object string) {
	t.Helper()
	if err := n.WhileSealed(t.Context(), object, func(*archive.Manifest) error { return nil }); err != nil {
		t.Fatal(err)
	}
}

func flush(t *testing.T, n *nodetest.Node, object string) {
	t.Helper()
	if _, err := n.Flush(t.Context(), object); err != nil {
		t.Fatal(err)
	}
}

func TestT13_ClaimantWhoseDiskHangsGivesTheLeaseBack(t *testing.T) {
	t.Parallel()
	for _, operation := range []string{"open state/db", "write wal/db"} {
		t.Run(strings.Fields(operation)[0], func(t *testing.T) {
			cluster, a, _, _ := three(t, func(s *config.Settings) { s.AckGate, s.RotateBytes = time.Minute, 1<<30 })
			a.Exec("db", create, insertMegabytes(1))
			seal(t, a, "db")
			claimant := cluster.Add()
			met := restartOnHookedDisk(claimant).hang(t, operation, all)

			served := claimant.Exec("db", insert).GetServedBy()
			if met.Load() == 0 || served == claimant.Name {
				t.Errorf("%s served the call, after %d operations hung", served, met.Load())
			}
			a.Want("db", count, "2")
		})
	}
}

func TestT13_OwnerWhoseCheckpointIsStuckIsNotReadyAndHandsOver(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	d := restartOnHookedDisk(a)
	a.Exec("db", create)
	met := d.hang(t, "write state/", all)
	for rows := 0; met.Load() == 0 && rows < 40; rows++ {
		a.Exec("db", insertMegabytes(1))
	}
	cluster.Eventually("the node is not ready", func() bool { return a.Ready() != nil })
	cluster.Eventually("its object has moved", func() bool { return cluster.Owner("db") != a })
	if served := a.Exec("db", insert).GetServedBy(); served == a.Name {
		t.Error("the node took the object back")
	}
	b.Exec("db", insert)
}

// claimant counts the answers to its questions.
type claimant struct {
	peer.Sender
	answers atomic.Int64
}

func (c *claimant) Answer(_, _ *pb.Message) { c.answers.Add(1) }

func TestQuestionsDoNotPileUpBehindAHungDisk(t *testing.T) {
	t.Parallel()
	const kept = 1 << 14
	cluster := nodetest.New(t, 1, nil)
	n := cluster.Nodes[0]
	d := restartOnHookedDisk(n)
	n.Exec("db", create)
	seal(t, n, "db")
	o, err := n.Objects().Hold("db")
	if err != nil {
		t.Fatal(err)
	}
	defer o.Release()
	ask := func(from *claimant) {
		o.Receive(from, &pb.Message{Object: "db", Body: &pb.Message_Ask{Ask: &pb.Ask{Epoch: 9}}})
	}

	hung, resume := context.WithCancel(t.Context())
	d.hook.Store(new(func(operation string) {
		if strings.HasPrefix(operation, "write journal/") {
			<-hung.Done()
		}
	}))
	var during, after claimant
	for range 2 * kept {
		ask(&during)
	}
	resume()
	cluster.Eventually("a later question is answered", func() bool { ask(&after); return after.answers.Load() > 0 })
	if answers := during.answers.Load(); answers != kept {
		t.Errorf("%d questions were answered, want %d", answers, kept)
	}
}

func TestSlowStateFileHoldsUpOnlyItsObject(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	met := restartOnHookedDisk(b).hang(t, "open state/slow", all)
	a.Exec("slow", create)
	cluster.Eventually("b is reading the file", func() bool { return met.Load() > 0 })
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	if response := b.Exec("slow", count); response.GetByReplica() || b.Ready() != nil {
		t.Errorf("a read got %v, and the node says %v; want it forwarded by a node that is ready", response, b.Ready())
	}
}

func TestFlightThatIsReadFromDiskHoldsUpNoCall(t *testing.T) {
	cluster, a, _, c := three(t, nil)
	d := restartOnHookedDisk(a)
	a.Exec("db", create)
	cluster.AwaitReplicated("db", 3)
	c.Inbound.Shut()
	// Too large to trail (F9), so that the insert needs a flight of its own.
	a.Exec("db", "CREATE TABLE large AS SELECT randomblob(300000)")
	a.Exec("db", insert)
	// Its checkpoint leaves the flight that c lacks on the disk alone.
	if err := a.Store.ResetFence("other", 1); err != nil {
		t.Fatal(err)
	}
	met := d.hang(t, "read wal/db", 1)
	c.Inbound.Open()
	cluster.Eventually("the flight is being read", func() bool { return met.Load() > 0 })
	a.Exec("db", insert)
	a.Want("db", count, "2")
}

func TestM1_CopyThatIsReadIsNotIdle(t *testing.T) {
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.ReplicaIdle = 4 * time.Second })
	a.Exec("db", create, insert)
	flush(t, a, "db")
	// Each of these is written later, so two scans have passed db over when both have gone.
	for _, unread := range []string{"unread", "unread-too"} {
		a.Exec(unread, create)
		flush(t, a, unread)
		cluster.AwaitReplicated(unread, 3)
		cluster.Eventually("the copy that nobody reads has left", func() bool {
			b.Want("db", count, "1")
			return !hasCopy(t, b, unread)
		})
	}
	cluster.Eventually("b serves a read", func() bool { return b.Exec("db", count).GetByReplica() })
}

func TestLateDiscardSparesTheEpochsThatFollowIt(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	seal(t, a, "db")
	a.Exec("db", insert)
	flush(t, a, "db")
	cluster.AwaitReplicated("db", 3)
	for _, n := range []*nodetest.Node{a, b} {
		if n.Discard(t.Context(), "db", 2); !hasCopy(t, n, "db") {
			t.Errorf("%s dropped a copy of epoch 2, when those before it were meant", n.Name)
		}
	}
	if b.Discard(t.Context(), "db", 3); hasCopy(t, b, "db") {
		t.Error("b kept a copy of epoch 2, when those before epoch 3 were meant")
	}
}

func TestFailoverGoesBeforeColdObjectsThatAreWaking(t *testing.T) {
	cluster, a, b, c := three(t, nil)
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	var swaps atomic.Int64
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op != bucket.OpSwap || !strings.Contains(key, "cold") {
			return buckettest.Healthy
		}
		swaps.Add(1)
		return buckettest.Freeze
	})
	ctx, cancel := context.WithCancel(t.Context())
	var waking sync.WaitGroup
	defer waking.Wait()
	defer cancel()
	// Enough to keep every slot of both nodes taken for longer than the gate, although each takeover has a deadline.
	const slots, cold = 2 * 64, 8 * 64
	for i := range cold {
		waking.Go(func() { _, _ = []*nodetest.Node{b, c}[i%2].Send(ctx, nodetest.Request(fmt.Sprint("cold", i), count)) })
	}
	cluster.Eventually("every slot is taken", func() bool { return swaps.Load() >= slots })
	a.Crash()
	b.Want("db", count, "1")
}

func TestPanicEndsOneResidencyAndNoMore(t *testing.T) {
	t.Parallel()
	for name, where := range map[string]string{"a commit": "write wal/db", "a fold": "write chunks/db", "a shipment": "swap"} {
		t.Run(name, func(t *testing.T) {
			cluster, a, b, _ := three(t, nil)
			d := restartOnHookedDisk(a)
			a.Exec("db", create)
			a.Exec("bystander", create)
			var panicked atomic.Bool
			panicAt := func(operation string) {
				if strings.HasPrefix(operation, where) && !panicked.Swap(true) {
					panic("planted in " + name)
				}
			}
			d.hook.Store(&panicAt)
			cluster.Bucket.SetFaults(func(op, _ string) buckettest.Fault {
				panicAt(op)
				return buckettest.Healthy
			})
			// It is too large for the journal, and makes the object rotate.
			_, _ = a.Try("db", insertMegabytes(5))
			cluster.Eventually("the panic is counted", func() bool { return a.Metric("covey_panics_total") == 1 })
			cluster.Eventually("a later epoch serves", func() bool {
				_, err := b.Try("db", insert)
				return err == nil && cluster.Status("db").Manifest.Epoch > 1
			})
			if a.Exec("bystander", insert); cluster.Status("bystander").Manifest.Epoch != 1 {
				t.Error("another object's residency ended too")
			}
		})
	}
}

func TestFailedBackgroundStepIsCounted(t *testing.T) {
	cluster, a, b, _ := three(t, nil)
	a.Exec("db", create)
	cluster.Bucket.SetFault(buckettest.Refuse)
	a.Discard(t.Context(), "db", 1)
	cluster.Eventually("b has counted the manifest that it could not read", func() bool { return b.Metric("covey_background_failures_total") > 0 })
}

func TestANodeThatCanOnlyCallOutKnowsIt(t *testing.T) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.Suspect = config.Default().Suspect })
	unheard := func() int {
		return len(slices.DeleteFunc(a.Nodes(), func(n node.NodeStatus) bool { return !n.Unheard }))
	}
	a.Inbound.Shut()
	cluster.Eventually("it misses the two others", func() bool { return unheard() == 2 })
	a.Inbound.Open()
	cluster.Eventually("it hears them again", func() bool { return unheard() == 0 })
}

func TestT11_OwnerThatHearsNobodyIsReplaced(t *testing.T) {
	// The gate ends before gRPC's keepalive would break the links.
	cluster, a, b, _ := three(t, func(s *config.Settings) { s.Suspect, s.AckGate = config.Default().Suspect, 12*time.Second })
	a.Exec("db", create, insert)
	cluster.AwaitReplicated("db", 3)
	a.Inbound.Shut()
	keyed := nodetest.Request("db", insert)
	keyed.Close, keyed.IdempotencyKey = true, "once"
	if _, err := b.Send(t.Context(), keyed); err != nil {
		t.Fatal(err)
	}
	a.Inbound.Open()
	a.Want("db", count, "2")
}
