//go:build linux

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// crowd is many ledgers, which a few writers go round.
type crowd struct {
	books []*ledger
	stop  func()
}

// newCrowd creates objects through one node, and writes to them through a driver until stop.
func newCrowd(t *testing.T, through *cluster.Node, driver *client.Client, objects int) *crowd {
	c := new(crowd)
	for i := range objects {
		c.books = append(c.books, newLedger(t, through, fmt.Sprint("tenant-", i)))
	}
	var mu sync.Mutex
	next := 0
	c.stop = c.books[0].repeat(func(int) {
		mu.Lock()
		book := c.books[next%objects]
		next++
		mu.Unlock()
		book.writeWithDriver(driver)
	})
	return c
}

// goOn waits until each object has taken another write.
func (c *crowd) goOn() {
	var waiting sync.WaitGroup
	for _, book := range c.books {
		waiting.Go(func() { book.awaitMore(1) })
	}
	waiting.Wait()
}

func (c *crowd) audit(n *cluster.Node) {
	c.stop()
	for _, book := range c.books {
		book.wantNoFailure()
		book.audit(n)
	}
}

func (s *site) health() client.Health {
	s.t.Helper()
	driver := must(s.Client(s.Running()...))
	defer driver.Close()
	health, err := driver.Admin().Health(s.t.Context())
	check(s.t, err)
	return health
}

func (s *site) awaitHealth(what string, holds func(client.Health) bool) (health client.Health) {
	s.t.Helper()
	if err := cluster.Await(s.t.Context(), what, func() bool { health = s.health(); return holds(health) }); err != nil {
		s.t.Fatalf("%v; last seen: %+v", err, health)
	}
	return health
}

func (s *site) awaitNoProblem() client.Health {
	s.t.Helper()
	return s.awaitHealth("nothing needs an operator", func(h client.Health) bool { return len(h.Problems) == 0 })
}

func seats(h client.Health) (names []string) {
	for _, m := range h.Placement.Members {
		names = append(names, m.Node)
	}
	slices.Sort(names)
	return names
}

func (s *site) awaitSeats(names ...string) {
	s.t.Helper()
	s.awaitHealth(fmt.Sprint("the seats are with ", names), func(h client.Health) bool { return slices.Equal(seats(h), names) && h.Placement.Quorum })
}

func wantEven(t *testing.T, what string, counts []int) {
	t.Helper()
	total := 0
	for _, count := range counts {
		total += count
	}
	if even := float64(total) / float64(len(counts)); float64(slices.Min(counts)) < 0.75*even || float64(slices.Max(counts)) > 1.25*even {
		t.Errorf("%s are not within 25%% of an even share: %v", what, counts)
	}
}

func TestThreeNodesGrowToNineAndShrinkAgainUnderLoad(t *testing.T) {
	t.Parallel()
	const objects = 200
	s := startWith(t, cluster.Options{Nodes: 3, Embedded: true, Env: []string{slowBucket}})
	s.awaitSeats("n1", "n2", "n3")
	for range 6 {
		s.Add()
	}
	// The first node gets every call at first.
	load := newCrowd(t, s.Nodes[0], s.driver(), objects)
	for _, n := range s.Nodes[:3] {
		if owned := s.metric("covey_resident_objects", n); owned < objects/5 || owned > objects/2 {
			t.Errorf("%s owns %v of %d", n.Name, owned, objects)
		}
	}

	s.launch(s.Nodes[3:]...)
	load.goOn()
	s.wantCommand(0, []string{"rebalance", "--dry-run"}, "tenant-", "Nothing was changed")
	if taken := s.metric("covey_resident_objects", s.Nodes[3:]...); taken != 0 {
		t.Errorf("%v healthy objects moved with no order", taken)
	}
	s.wantCommand(0, []string{"rebalance", "--rate", "100"}, "moving: ", "Moved ")
	var owned, copies []int
	for _, n := range must(s.driver().Admin().Rebalance(t.Context(), client.RebalanceOptions{DryRun: true})).Nodes {
		owned, copies = append(owned, int(s.metric("covey_resident_objects", s.Named(n.Name)))), append(copies, n.Before.Copies)
	}
	wantEven(t, "the owners", owned)
	wantEven(t, "the copies", copies)
	s.wantCommand(0, []string{"rebalance"}, "nothing needs to move")
	s.wantCommand(0, []string{"move", "tenant-7", "n9"}, "n9")
	if owner := s.owner("tenant-7"); owner.Name != "n9" {
		t.Errorf("it is on %s", owner.Name)
	}
	load.goOn()

	began := time.Now()
	for i, n := range s.Nodes[:6] {
		output, status := s.covey("drain", n.Name)
		if status != 0 || i < 3 && !strings.Contains(output, "has taken its etcd seat") || strings.Contains(output, "keeps") {
			t.Fatalf("the drain of %s: %s", n.Name, output)
		}
		check(t, n.Terminate(t.Context()))
	}
	t.Logf("six nodes were drained and stopped in %v", time.Since(began))
	load.goOn()
	if health := s.awaitNoProblem(); len(health.Nodes) != 3 || !slices.Equal(seats(health), []string{"n7", "n8", "n9"}) {
		t.Errorf("at the end: %+v", health)
	}
	newLedger(t, s.Nodes[8], "cold").write(s.Nodes[7], 1)
	load.audit(s.Nodes[8])
	if votes := s.metric("covey_takeovers_total"); votes != 0 {
		t.Errorf("%v objects changed hands without a seal", votes)
	}
}

func TestSixNodesInThreeZonesLoseOneDisksAndAll(t *testing.T) {
	for name, embedded := range map[string]bool{"embedded": true, "external": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startWith(t, cluster.Options{Embedded: embedded, Env: []string{slowBucket, "NODE_TTL_SECS=10"}})
			// The founders are in two zones, so that a seat has to move.
			for _, zone := range "aabbcc" {
				n := s.Add()
				n.Flags = append(n.Flags, "--zone", string(zone))
			}
			s.launch(s.Nodes[:3]...)
			load := newCrowd(t, s.Nodes[0], s.driver(), 12)
			s.wantCommand(0, []string{"status"}, "12 with a quorum in one zone: tenant-0, ")
			s.launch(s.Nodes[3:]...)
			for _, n := range s.Nodes {
				load.books = append(load.books, newLedger(t, n, "quiet-"+n.Name))
				load.books[len(load.books)-1].write(n, 20)
			}
			s.awaitHealth("the sets and the seats span the zones", func(h client.Health) bool {
				return len(h.Problems) == 0 && len(h.Placement.Members) <= 3
			})
			s.wantBucketBehind("quiet-n1")

			for _, n := range s.Nodes[:2] {
				n.Signal(syscall.SIGKILL)
			}
			for _, n := range s.Nodes[:2] {
				check(t, n.Wipe())
			}
			(&crowd{books: load.books[:12]}).goOn()
			newLedger(t, s.Nodes[2], "cold").write(s.Nodes[5], 1)
			s.awaitHealth("every object has three copies again", func(h client.Health) bool {
				return len(h.Missing) == 2 && h.Objects.ShortOfCopies.Count+h.Objects.WaitingForVote.Count == 0
			})
			s.wantCommand(1, []string{"status", "--check"}, "n1 has been missing", "with a quorum in one zone: ")
			load.audit(s.Nodes[3])
			if incidents := s.metric("covey_durability_incidents_total"); incidents != 0 {
				t.Errorf("%v incidents", incidents)
			}

			s.launch(s.Nodes[:2]...)
			s.awaitNoProblem()
		})
	}
}

func TestADrainHandsTheSeatOverOrKeepsItOrRefuses(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 3, Embedded: true})
	s.awaitSeats("n1", "n2", "n3")
	s.launch(s.Add(), s.Add())
	book := newLedger(t, s.Nodes[0], "acme")

	check(t, s.Nodes[0].Terminate(t.Context()))
	if health := s.health(); !slices.Equal(seats(health), []string{"n1", "n2", "n3"}) || len(health.Missing) != 1 || !health.Missing[0].Stopped {
		t.Errorf("after SIGTERM alone: %+v", health)
	}
	s.wantCommand(1, []string{"status", "--can-stop", "n2"}, "etcd would lose its quorum")
	s.wantCommand(0, []string{"status", "--can-stop", "n1"})
	s.launch(s.Nodes[0])
	s.awaitNoProblem()
	s.wantCommand(0, []string{"status", "--can-stop", "n2"}, "n2 can be stopped")

	for _, n := range s.Nodes[:2] {
		s.wantCommand(0, []string{"drain", n.Name}, "has taken its etcd seat")
		n.Kill()
	}
	newLedger(t, s.Nodes[2], "cold").write(s.Nodes[3], 1)
	book.write(s.Nodes[4], 1)
	s.awaitSeats("n3", "n4", "n5")
	s.wantCommand(0, []string{"status", "--check"}, "3 of 3 members up")

	s.wantCommand(0, []string{"drain", "n3"}, "keeps its etcd seat", "a copy short")
	s.wantCommand(1, []string{"drain", "n4"}, "was not drained", "drained already")
	check(t, s.Nodes[2].Terminate(t.Context()))
	s.wantCommand(1, []string{"drain", "n4"}, "was not drained", "lose etcd's quorum")
	must(s.Nodes[3].Get(t.Context(), "/readyz"))
	s.wantCommand(1, []string{"status", "--check"}, "etcd's member n3 is down")
	s.wantCommand(0, []string{"remove", "n3"})
	s.awaitSeats("n4", "n5")
	book.audit(s.Nodes[3])
}

func TestADrainKeepsTheLastCopyOfAnAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket, "NODE_TTL_SECS=5")
	book := newLedger(t, s.Nodes[0], "acme")
	s.awaitCopies("acme", 3)
	freeze(t, s.Nodes[1].Pid())
	book.write(s.Nodes[0], 5)
	s.Nodes[0].Kill()
	s.Nodes[1].Kill()
	s.launch(s.Add())
	s.wantCommand(1, []string{"drain", "n3"}, "was not drained", "need its copies for a vote", "acme")

	s.launch(s.Nodes[1])
	s.wantCommand(0, []string{"drain", "n3"})
	check(t, s.Nodes[2].Wipe())
	book.audit(s.Nodes[1])
}

func TestAMoveLeavesAnObjectServingWhileTheBucketOrEtcdIsDown(t *testing.T) {
	t.Parallel()
	s := start(t, slowBucket)
	book, move := newLedger(t, s.Nodes[0], "acme"), []string{"move", "acme", "n2"}
	dir := filepath.Join(s.Dir, "bucket")
	check(t, os.Rename(dir, dir+".away"))
	s.wantCommand(1, move, "was not moved", "the bucket takes no write")
	book.write(s.Nodes[0], 1)
	check(t, os.Rename(dir+".away", dir))

	s.StopEtcd()
	s.wantCommand(1, append(move, "--url", s.Nodes[0].URL), "was not moved", "placement store")
	book.write(s.Nodes[0], 1)
	book.audit(s.Nodes...)
}
