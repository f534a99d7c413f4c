//go:build linux

package e2e_test

import (
	"cmp"
	"context"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const (
	// slowBucket leaves writes out of the bucket until a rotation or a seal.
	slowBucket  = "OBJECT_SHIP_INTERVAL_MS=600000"
	oftenRotate = "OBJECT_WAL_ROTATE_KB=64"
	// shortLease is for the stories that wait for a lease to end.
	shortLease = "NODE_TTL_SECS=3"

	logTailBytes = 6000
)

// patient settings keep a starved machine from looking like a frozen node. A
// killed node is still replaced at once, since its port refuses connections.
var patient = []string{"NODE_SUSPECT_MS=30000", "NODE_TTL_SECS=40", "OBJECT_ACK_GATE_MS=60000"}

// site is a cluster whose every mishap fails the test.
type site struct {
	*cluster.Cluster
	t *testing.T
}

// start runs three nodes with an external etcd and a directory bucket.
func start(t *testing.T, env ...string) *site {
	t.Helper()
	return startWith(t, cluster.Options{Nodes: 3, Env: env})
}

func startWith(t *testing.T, options cluster.Options) *site {
	t.Helper()
	options.Binary, options.Dir, options.Env = cmp.Or(options.Binary, binary(t)), t.TempDir(), slices.Concat(patient, options.Env)
	c, err := cluster.Start(t.Context(), options)
	check(t, err)
	s := &site{c, t}
	t.Cleanup(c.Close)
	t.Cleanup(s.reviewLogs)
	return s
}

func (s *site) reviewLogs() {
	for _, n := range s.Nodes {
		for _, alarm := range []string{"panic", "fatal error", "a member holds a released write"} {
			if _, rest, found := strings.Cut(n.Log(), alarm); found {
				s.t.Errorf("%s logged: %s%.3000s", n.Name, alarm, rest)
			}
		}
	}
	for _, n := range s.Nodes {
		if log := n.Log(); s.t.Failed() {
			s.t.Logf("the log of %s ends:\n%s", n.Name, log[max(0, len(log)-logTailBytes):])
		}
	}
}

// launch starts nodes together, and waits until all that run reach each other.
func (s *site) launch(nodes ...*cluster.Node) {
	s.t.Helper()
	for _, n := range nodes {
		check(s.t, n.Launch())
	}
	check(s.t, s.AwaitLinked(s.t.Context()))
}

// other returns a running node that is not n.
func (s *site) other(n *cluster.Node) *cluster.Node {
	running := s.Running()
	return running[slices.IndexFunc(running, func(o *cluster.Node) bool { return o != n })]
}

func (s *site) driver() *client.Client {
	driver := must(s.Client())
	s.t.Cleanup(func() { driver.Close() })
	return driver
}

// awaitObject waits until an object's description satisfies holds, and returns it.
func (s *site) awaitObject(object, what string, holds func(client.ObjectInfo) bool) (info client.ObjectInfo) {
	s.t.Helper()
	var body string
	var failure error
	err := cluster.Await(s.t.Context(), object+" "+what, func() bool {
		info = client.ObjectInfo{}
		body, failure = s.Running()[0].Get(s.t.Context(), "/admin/objects/"+object)
		return failure == nil && json.Unmarshal([]byte(body), &info) == nil && holds(info)
	})
	if err != nil {
		s.t.Fatalf("%v; last seen: %s %v", err, body, failure)
	}
	return info
}

func (s *site) inspect(object string) client.ObjectInfo {
	s.t.Helper()
	return s.awaitObject(object, "is described", func(client.ObjectInfo) bool { return true })
}

func (s *site) owner(object string) *cluster.Node {
	s.t.Helper()
	return s.Named(*s.awaitObject(object, "has a running owner", func(info client.ObjectInfo) bool {
		return info.Owner != nil && s.Named(*info.Owner) != nil && s.Named(*info.Owner).Running()
	}).Owner)
}

// awaitCopies waits until an object's set is that many running nodes, each with
// all that had been written when the wait began.
func (s *site) awaitCopies(object string, copies int) client.ObjectInfo {
	s.t.Helper()
	var goal uint64
	return s.awaitObject(object, "has all its copies", func(info client.ObjectInfo) bool {
		if goal == 0 && info.Owner != nil {
			goal = info.Position.Length
		}
		return s.hasCopies(info, copies, goal)
	})
}

func (s *site) hasCopies(info client.ObjectInfo, copies int, length uint64) bool {
	live := s.ids()
	return len(info.Members) == copies && !slices.ContainsFunc(info.Members, func(m client.Member) bool {
		return live[m.Name] != m.ID || !s.Named(m.Name).Running() || m.Position == nil || m.Position.Epoch != info.Epoch || m.Position.Length < length
	})
}

// ids has the id of the newest node of each name.
func (s *site) ids() map[string]string {
	var listing struct{ Nodes []client.NodeInfo }
	body, _ := s.Running()[0].Get(s.t.Context(), "/admin/nodes")
	_ = json.Unmarshal([]byte(body), &listing)
	slices.SortFunc(listing.Nodes, func(a, b client.NodeInfo) int { return a.Started.Compare(b.Started) })
	ids := map[string]string{}
	for _, n := range listing.Nodes {
		ids[n.Name] = n.ID
	}
	return ids
}

// wantBucketBehind fails unless the bucket lacks acknowledged writes of an idle object.
func (s *site) wantBucketBehind(object string) {
	s.t.Helper()
	if info := s.awaitCopies(object, len(s.inspect(object).Set)); info.Bucket.Position.Length >= info.Released.Length {
		s.t.Fatalf("the story needs a bucket that lacks writes: %+v", info)
	}
}

// metric adds up a metric over the given nodes, or all that run.
func (s *site) metric(name string, nodes ...*cluster.Node) (sum float64) {
	s.t.Helper()
	if len(nodes) == 0 {
		nodes = s.Running()
	}
	for _, n := range nodes {
		value, err := n.Metric(s.t.Context(), name)
		check(s.t, err)
		sum += value
	}
	return sum
}

func (s *site) takeovers(object string) []client.Transition {
	s.t.Helper()
	history, err := s.driver().Admin().History(s.t.Context(), object, client.HistoryOptions{Verify: true})
	if err != nil || history.Failed > 0 {
		s.t.Fatalf("the history of %s: %+v %v", object, history, err)
	}
	return history.Transitions
}

// covey runs a client command against the running nodes.
func (s *site) covey(args ...string) (output string, status int) {
	var urls []string
	for _, n := range s.Running() {
		urls = append(urls, n.URL)
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	if !slices.Contains(args, "--url") {
		args = append(args, "--url", strings.Join(urls, ","))
	}
	command := exec.CommandContext(ctx, s.Binary, args...)
	command.Env = bareEnv(s.t)
	out, _ := command.CombinedOutput()
	return string(out), command.ProcessState.ExitCode()
}

func (s *site) wantCommand(status int, args []string, words ...string) {
	s.t.Helper()
	output, got := s.covey(args...)
	if got != status {
		s.t.Fatalf("covey %v: exit status %d, want %d: %s", args, got, status, output)
	}
	wantWords(s.t, "covey "+args[0], output, words...)
}

// wantRefusedStart launches a node that must exit, and say why.
func (s *site) wantRefusedStart(n *cluster.Node, words ...string) {
	s.t.Helper()
	before := len(n.Log())
	check(s.t, n.Launch())
	await(s.t, n.Name+" gives up", func() bool { return !n.Running() })
	if n.Terminate(s.t.Context()) == nil {
		s.t.Errorf("%s exited with 0", n.Name)
	}
	wantWords(s.t, "the refusal", n.Log()[before:], words...)
}
