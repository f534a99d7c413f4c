package placement

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/internal/protocol"
)

// testCluster starts each node with the same settings every time: "a" with no
// --join, and the others joining "a".
type testCluster struct {
	t          testing.TB
	dir        string
	bucket     *buckettest.Memory
	tls        *pki.Peer
	quotaBytes int64

	mu     sync.Mutex
	stores map[string]*Store
	gates  map[string]*gate
}

func newTestCluster(t testing.TB) *testCluster {
	c := &testCluster{t: t, dir: t.TempDir(), bucket: buckettest.NewMemory(), stores: map[string]*Store{}, gates: map[string]*gate{}}
	t.Cleanup(func() {
		for name := range c.stores {
			c.stop(name)
		}
	})
	return c
}

func (c *testCluster) address(name string) string {
	return must(readSeat(filepath.Join(c.dir, name))).Address
}

func (c *testCluster) settings(name string) Embedded {
	e := Embedded{Dir: filepath.Join(c.dir, name), Listen: "127.0.0.1:0", Bucket: c.bucket, TLS: c.tls, ReplaceAfter: time.Hour, QuotaBytes: c.quotaBytes}
	if name != "a" {
		e.Join = []string{c.address("a")}
	}
	return e
}

func (c *testCluster) embed(name string, e Embedded) *Store {
	s, w, err := embedWithSteward(c.t.Context(), Options{Cluster: "c", Log: testLog(c.t).With("node", name)}, e)
	if err != nil {
		panic(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stores[name], c.gates[name] = s, w.gate
	return s
}

func (c *testCluster) start(names ...string) *Store {
	var group sync.WaitGroup
	for _, name := range names {
		settings := c.settings(name)
		group.Go(func() { c.embed(name, settings) })
	}
	group.Wait()
	for _, name := range names {
		eventually(c.t, name+" registers", func() bool {
			return c.stores[name].Register(c.t.Context(), Node{ID: protocol.NodeID(name)}, testTTL) == nil
		})
	}
	return c.stores[names[0]]
}

func (c *testCluster) stop(names ...string) {
	for _, name := range names {
		c.stores[name].Close()
		delete(c.stores, name)
	}
}

// wipe keeps only the port, which a real node has on its command line.
func (c *testCluster) wipe(names ...string) {
	c.stop(names...)
	for _, name := range names {
		check(c.t, os.RemoveAll(etcdDir(filepath.Join(c.dir, name))))
	}
}

func (c *testCluster) roster() roster { return must(readRoster(c.t.Context(), c.bucket)) }

func (c *testCluster) wantVoters(names ...string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the voters are ", names), func() bool {
		voters := c.roster().Voters
		return len(voters) == len(names) && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(voters, c.address(name)) })
	})
}

// wantOneCluster checks that every running node sees one new lease.
func (c *testCluster) wantOneCluster(claimant string) {
	c.t.Helper()
	object := fmt.Sprint("o", time.Now().UnixNano())
	eventually(c.t, "all nodes agree on a lease", func() bool {
		lease, err := c.stores[claimant].Claim(c.t.Context(), object, Lease{})
		for _, s := range c.stores {
			if seen, _ := s.Holder(c.t.Context(), object); seen != lease {
				return false
			}
		}
		return err == nil
	})
}

func makeTLS(t testing.TB) *pki.Peer {
	dir := t.TempDir()
	ca := must(pki.OpenCA(dir))
	check(t, ca.Issue(filepath.Join(dir, "node"), []string{"127.0.0.1"}, time.Hour))
	return must(pki.LoadPeer(filepath.Join(dir, "node")))
}

func TestThreeVoteAndAFourthReplacesADeadOne(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.tls = makeTLS(t)
	c.start("a")
	c.start("b", "c")
	fourth := c.settings("d")
	fourth.ReplaceAfter = time.Second
	d := register(t, c.embed("d", fourth), "d")
	c.wantVoters("a", "b", "c")
	awaitNodes(t, d, "a", "b", "c", "d")

	noCertificate := newSurveyor(&tls.Config{RootCAs: c.tls.Client.RootCAs})
	if answer := noCertificate.survey(t.Context(), []string{c.address("a")})[c.address("a")]; answer.err == nil || answer.silent() {
		t.Fatalf("a peer with no certificate got %+v", answer)
	}

	c.stop("a")
	c.wantOneCluster("d")
	c.wantVoters("b", "c", "d")
	c.start("a")
	c.stop("b")
	c.wantOneCluster("a")
}

func TestRestartsAndWipesKeepOneCluster(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	c.start("b", "c")
	token := c.roster().Token
	check(t, c.stores["a"].PublishSequence(t.Context(), "a", 7))

	c.stop("a", "b", "c")
	c.start("a", "b", "c")
	for _, name := range []string{"a", "b"} {
		c.wipe(name)
		c.start(name)
	}
	c.wantOneCluster("a")
	if got := must(c.stores["a"].Sequence(t.Context(), "a")); got != 7 || c.roster().Token != token {
		t.Fatalf("etcd lost its data: sequence %d", got)
	}
}

func TestLostQuorumIsFoundedAnew(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	c.start("b", "c")
	c.wipe("b", "c")
	c.start("b", "c")
	c.wantVoters("a", "b", "c")
	c.wantOneCluster("a")

	c.wipe("a", "b", "c")
	c.start("a")
	c.start("b")
	c.wantVoters("a", "b")
	c.wantOneCluster("b")
}

func TestNodesWithNoJoinFoundOnlyOneCluster(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	var group sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		group.Go(func() {
			c.embed(name, Embedded{Dir: filepath.Join(c.dir, name), Listen: "127.0.0.1:0", Bucket: c.bucket})
		})
	}
	group.Wait()
	register(t, c.stores["a"], "a")
	c.wantVoters("a", "b", "c")
	c.wantOneCluster("a")
}

func TestJoinWithAnotherBucketIsRefused(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	stranger := c.settings("b")
	stranger.Bucket = buckettest.NewMemory()
	if _, err := Embed(t.Context(), Options{Cluster: "other"}, stranger); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "--bucket") {
		t.Fatal(err)
	}
	c.wantVoters("a")
}

func TestDamagedMemberStartsAfresh(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	c.stop("a")
	for _, file := range must(filepath.Glob(filepath.Join(c.dir, "a", "etcd", "member", "wal", "*.wal"))) {
		check(t, os.WriteFile(file, []byte(strings.Repeat("rot", 4096)), 0o600))
	}
	wantClaim(t, c.start("a"), "x", Lease{}, "a")
}

func TestFrozenEndpointIsPassedOver(t *testing.T) {
	t.Parallel()
	frozen := must(net.Listen("tcp", "127.0.0.1:0"))
	defer frozen.Close()
	s := register(t, dial(t, frozen.Addr().String(), startLocal(t, "127.0.0.1:0").Endpoint), "a")
	wantClaim(t, s, "x", Lease{}, "a")
}

func TestExternalEtcdWithTLSAndPassword(t *testing.T) {
	binary, err := exec.LookPath("etcd")
	if err != nil {
		t.Skip("no etcd in PATH")
	}
	t.Parallel()
	certs, address, peerURL := makeTLS(t), buckettest.FreeAddress(t), "http://"+buckettest.FreeAddress(t)
	etcd := exec.CommandContext(t.Context(), binary, "--data-dir", t.TempDir(), "--bcrypt-cost", "4",
		"--listen-client-urls", "https://"+address, "--advertise-client-urls", "https://"+address,
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--initial-cluster", "default="+peerURL,
		"--cert-file", certs.CertFile, "--key-file", certs.KeyFile, "--trusted-ca-file", certs.CAFile)
	check(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	login := func(user, password string) *Store {
		s := Dial(Options{Cluster: "c", Log: testLog(t)}, External{[]string{address}, certs.Client, user, password})
		t.Cleanup(s.Close)
		return s
	}

	anonymous := login("", "")
	eventually(t, "etcd starts", func() bool { return anonymous.Refresh(t.Context()) == nil })
	_, admin, _ := anonymous.pool.pick()
	ctx := context.Background()
	must(admin.RoleAdd(ctx, "root"))
	must(admin.RoleAdd(ctx, "covey"))
	must(admin.RoleGrantPermission(ctx, "covey", "/covey/", "/covey0", clientv3.PermissionType(clientv3.PermReadWrite)))
	for _, user := range []string{"root", "covey"} {
		must(admin.UserAdd(ctx, user, "secret"))
		must(admin.UserGrantRole(ctx, user, user))
	}
	must(admin.AuthEnable(ctx))

	if err := login("covey", "wrong").Adopt(ctx); !errors.Is(err, ErrRefused) {
		t.Fatalf("wrong password: %v", err)
	}
	testLeases(t, login("covey", "secret"), login("covey", "secret"))
}
