//go:build linux

package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const (
	meteredRate    = 10
	policyRequests = "covey_policy_bucket_requests_total"
)

// governed is a cluster with tokens, and one object for each control. Every node has a copy of each.
type governed struct {
	*site
	keys string
	// ended and working are tokens, each with its object.
	ended, working map[string]string
}

var governedObjects = []string{"frozen", "barred", "small", "metered", "kept", "queued", "free-a", "free-b", "tenant", "reused"}

// TestControls gives each order through one node, and sees it hold through all: with the
// first owner, with the one that takes over from it, and after a restart that loses etcd.
func TestControls(t *testing.T) {
	t.Parallel()
	g := startGoverned(t)
	g.set()
	g.revoke()
	g.wantAllToHold()
	g.wantNoRequests()

	// The owner gives an order that a frozen node misses, and dies before it can tell it again.
	first, frozen := g.Nodes[0], g.Nodes[2]
	freeze(t, frozen.Pid())
	wantWords(t, "the order", g.order(first, "set", "--prefix", "late-", "block=all"), "not yet confirmed by n3")
	first.Kill()
	frozen.Signal(syscall.SIGCONT)
	await(t, "n3 follows", func() bool {
		return must(g.through(frozen, g.Token).Admin().PrefixSettings(t.Context(), "late-")).Block == client.BlockAll
	})
	g.order(g.Nodes[2], "set", "barred", "label.set-while=n1-was-down")
	g.wantAllToHold()
	if owner := g.owner("frozen"); owner == first || len(g.takeovers("frozen")) == 0 {
		t.Fatal("there was no takeover")
	}

	for _, n := range g.Running() {
		check(t, n.Terminate(t.Context()))
	}
	check(t, g.WipeEtcd())
	check(t, g.StartEtcd(t.Context()))
	g.launch(g.Nodes...)
	g.wantAllToHold()
	wantWords(t, "what n1 missed", g.order(first, "inspect", "barred"), "block=all label.set-while=n1-was-down")

	g.lift()
	g.wantDamageToStopAStart()
}

func startGoverned(t *testing.T) *governed {
	keys := t.TempDir()
	admin := shell(t, keys, "covey token keygen >/dev/null; covey token --admin")
	s := startWith(t, cluster.Options{Nodes: 3, Token: admin, Env: []string{"COVEY_AUTH_KEYS=" + keys + "/token.pub"}})
	for _, object := range governedObjects {
		run(t, s.Nodes[0], object, "CREATE TABLE t AS SELECT 0 AS n")
	}
	for _, object := range governedObjects {
		s.awaitCopies(object, 3)
	}
	return &governed{s, keys, map[string]string{}, map[string]string{}}
}

// order runs a command through one node, and it must succeed.
func (g *governed) order(n *cluster.Node, args ...string) string {
	g.t.Helper()
	output, status := g.covey(append(args, "--url", n.URL, "--token", g.Token)...)
	if status != 0 {
		g.t.Fatalf("covey %s: %s", args[0], output)
	}
	return output
}

func (g *governed) through(n *cluster.Node, token string) *client.Client {
	driver := must(client.New(client.Config{URLs: []string{n.URL}, Token: token}))
	g.t.Cleanup(func() { driver.Close() })
	return driver
}

func (g *governed) wantRefusal(a answer, status int, words ...string) {
	g.t.Helper()
	if a.status != status {
		g.t.Errorf("got %v, want %d", a, status)
	}
	wantWords(g.t, "the refusal", a.body, words...)
}

func (g *governed) wantError(err error, code string) {
	g.t.Helper()
	if client.ErrorCode(err) != code {
		g.t.Errorf("got %v, want %s", err, code)
	}
}

func (g *governed) set() {
	t, ctx, owner, replica, other := g.t, g.t.Context(), g.Nodes[0], g.Nodes[1], g.Nodes[2]
	driver := g.through(replica, g.Token)

	// A restore to before a setting leaves it.
	before := time.Now()
	g.order(other, "set", "small", "max_size_mb=1")
	must(driver.Admin().Restore(ctx, "small", before))
	g.order(other, "set", "metered", fmt.Sprint("max_calls_per_sec=", meteredRate))
	g.order(other, "set", "kept", "protected=true", "label.plan=gold")
	g.order(other, "set", "queued", "begin=immediate")
	g.order(other, "set", "--prefix", "free-", "block=writes", "label.plan=free")
	if a := send(replica, newRequest(ctx, replica, g.Token, http.MethodPatch, "/admin/objects/free-b", `{"block": "none"}`)); !a.ok() || strings.Contains(a.body, "pending") {
		t.Fatalf("the PATCH: %v", a)
	}

	open := driver.Object("frozen").Session()
	must(open.Exec(ctx, "BEGIN IMMEDIATE; UPDATE t SET n = 1"))
	g.order(other, "set", "frozen", "block=writes")
	_, err := open.Exec(ctx, "COMMIT")
	g.wantError(err, client.CodeBlocked)
	check(t, open.Close())

	// The replica runs one query, and the owner holds a transaction.
	open = driver.Object("barred").Session()
	must(open.Exec(ctx, "BEGIN IMMEDIATE; UPDATE t SET n = 1"))
	endless := must(driver.Object("barred").Query(ctx, "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c"))
	defer endless.Close()
	g.order(other, "set", "barred", "block=all")
	for endless.Next() {
	}
	g.wantError(endless.Err(), client.CodeCancelled)
	// Were the transaction still open, it could commit now.
	g.order(other, "set", "barred", "block=")
	if _, err := open.Exec(ctx, "COMMIT"); err == nil {
		t.Error("a transaction outlived block=all")
	}
	wantValue(t, owner, "barred", "SELECT n FROM t", 0)
	g.order(other, "set", "barred", "block=all")
}

func (g *governed) wantAllToHold() {
	t := g.t
	for _, n := range g.Running() {
		admin := g.through(n, g.Token).Admin()
		g.wantRefusal(try(t, n, "frozen", "UPDATE t SET n = 1"), http.StatusForbidden, "BLOCKED", "block=writes")
		wantValue(t, n, "frozen", "SELECT n FROM t", 0)
		_, err := admin.Import(t.Context(), "frozen", strings.NewReader("n\n1\n"), client.ImportOptions{Table: "t"})
		g.wantError(err, client.CodeBlocked)

		g.wantRefusal(try(t, n, "barred", "SELECT n FROM t"), http.StatusForbidden, "BLOCKED", "block=all")

		g.wantRefusal(try(t, n, "small", "INSERT INTO t VALUES (zeroblob(1100000))"), http.StatusBadRequest, "1 MB (the object's max_size_mb)")
		run(t, n, "small", "INSERT INTO t VALUES (zeroblob(1000))")

		g.wantError(admin.Delete(t.Context(), "kept", client.DeleteOptions{}), client.CodeBlocked)
		_, err = admin.Restore(t.Context(), "kept", time.Now())
		g.wantError(err, client.CodeBlocked)
		_, err = admin.Import(t.Context(), "kept", strings.NewReader("CREATE TABLE u (a);"), client.ImportOptions{Replace: true})
		g.wantError(err, client.CodeBlocked)
		if got := must(admin.Inspect(t.Context(), "kept")).Settings; !got.Protected || got.Labels["plan"] != "gold" {
			t.Errorf("%s shows %+v", n.Name, got)
		}

		g.wantRefusal(try(t, n, "free-a", "UPDATE t SET n = 1"), http.StatusForbidden, "block=writes")
		g.wantRefusal(try(t, n, "free-new", "CREATE TABLE t (n)"), http.StatusNotFound)
		run(t, n, "free-b", "UPDATE t SET n = 1")
		g.wantTokensToHold(n)
	}
	wantWords(t, "an export of a blocked object", g.order(g.Running()[0], "export", "barred", "-"), "SQLite format 3", "CREATE TABLE t")
	g.wantOneRate()
	run(t, g.Running()[0], "queued", "UPDATE t SET n = 0")
	g.wantBeginToQueue(g.other(g.owner("queued")))
}

// wantOneRate reads through every node in turn, so replicas with a rate of their own would serve too many.
func (g *governed) wantOneRate() {
	t, nodes := g.t, g.Running()
	await(t, "metered is open", func() bool { return try(t, nodes[0], "metered", "SELECT 1").ok() })
	began, served, refusedBy := time.Now(), 0, map[*cluster.Node]bool{}
	for i := 0; len(refusedBy) < len(nodes); i++ {
		if time.Since(began) > time.Minute {
			t.Fatalf("after %d calls, %d nodes have refused one", i, len(refusedBy))
		}
		n := nodes[i%len(nodes)]
		response, err := plainHTTP.Do(sqlRequest(t.Context(), n, "metered", "SELECT n FROM t"))
		check(t, err)
		response.Body.Close()
		switch {
		case response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "1":
			refusedBy[n] = true
		case response.StatusCode == http.StatusOK && strings.HasSuffix(response.Header.Get("Covey-Served-By"), "role=owner"):
			if served++; float64(served) > meteredRate*(1+time.Since(began).Seconds()) {
				t.Fatalf("%d calls were served in %v", served, time.Since(began))
			}
		default:
			t.Fatalf("through %s: %s %v", n.Name, response.Status, response.Header)
		}
	}

	// With nothing left, an import and its transaction wait. So does the driver.
	driver := g.through(g.other(g.owner("metered")), g.Token)
	must(driver.Admin().Import(t.Context(), "metered", strings.NewReader("n\n1\n"), client.ImportOptions{Table: "t"}))
	const statements = 5
	check(t, driver.Object("metered").Transact(t.Context(), func(s *client.Session) error {
		_, err := s.Exec(t.Context(), strings.Repeat("UPDATE t SET n = n + 1;", statements))
		return err
	}))
	// The import has four calls, and the transaction a BEGIN and a COMMIT.
	if served += 4 + statements + 2; float64(served) > meteredRate*(1+time.Since(began).Seconds()) {
		t.Errorf("with transactions, %d calls were served in %v", served, time.Since(began))
	}
}

// wantBeginToQueue runs transactions that read and then write, as Prisma's do.
func (g *governed) wantBeginToQueue(n *cluster.Node) {
	const transactions = 20
	ctx, object := g.t.Context(), g.through(n, g.Token).Object("queued")
	var running sync.WaitGroup
	for range transactions {
		running.Go(func() {
			s := object.Session()
			defer s.Close()
			if _, err := s.Exec(ctx, "BEGIN; SELECT n FROM t; UPDATE t SET n = n + 1; COMMIT"); err != nil {
				g.t.Error(err)
			}
		})
	}
	running.Wait()
	wantValue(g.t, n, "queued", "SELECT n FROM t", transactions)
}

func (g *governed) wantNoRequests() {
	before := g.metric(policyRequests)
	for i, n := range g.Nodes {
		run(g.t, n, fmt.Sprint("new-", i), "CREATE TABLE t (n)")
		g.inspect("kept")
		await(g.t, n.Name+" reads its own copy of frozen", func() bool {
			return n == g.owner("frozen") || strings.HasSuffix(run(g.t, n, "frozen", "SELECT n FROM t").servedBy, "role=replica")
		})
	}
	if after := g.metric(policyRequests); after != before {
		g.t.Errorf("calls and new objects cost %v requests for settings", after-before)
	}
}

// lift undoes each setting, and the next call through another node works.
func (g *governed) lift() {
	t, via, n := g.t, g.Nodes[0], g.Nodes[1]
	g.order(via, "set", "--prefix", "free-", "block=", "labels=")
	run(t, n, "free-new", "CREATE TABLE t (n)")
	g.order(via, "set", "frozen", "block=none")
	run(t, n, "frozen", "UPDATE t SET n = 1")
	g.order(via, "set", "small", "max_size_mb=")
	run(t, n, "small", "INSERT INTO t VALUES (zeroblob(1100000))")
	g.order(via, "set", "kept", "protected=")
	g.order(n, "delete", "kept", "--purge", "--yes")
	g.order(via, "delete", "barred", "--yes")
	run(t, n, "barred", "CREATE TABLE t (n)")

	must(g.through(n, g.Token).Admin().Collect(t.Context()))
	wantWords(t, "verify", g.order(n, "verify"), "0 problems")
}

func (g *governed) wantDamageToStopAStart() {
	t, n := g.t, g.Nodes[2]
	g.order(n, "set", "--prefix", "free-", "block=all")
	n.Kill()
	shard := filepath.Join(g.Dir, "bucket", "policy", "prefixes")
	check(t, os.WriteFile(shard, []byte(strings.Replace(string(must(os.ReadFile(shard))), "free-", "frxe-", 1)), 0o600))
	g.wantRefusedStart(n, "policy/prefixes", "checksum")
	await(t, "a running node finds the damage", func() bool { return strings.Contains(g.Nodes[0].Log(), "could not read the settings") })
	g.wantRefusal(try(t, g.Nodes[0], "free-a", "SELECT 1"), http.StatusForbidden, "block=all")

	check(t, os.Remove(shard))
	await(t, "it writes the shard again", func() bool { _, err := os.Stat(shard); return err == nil })
	check(t, n.Start(t.Context()))
	g.wantRefusal(try(t, n, "free-a", "SELECT 1"), http.StatusForbidden, "block=all")
}
