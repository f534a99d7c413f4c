package react_test

import (
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// beyondSoon is far enough ahead for an object to be sealed meanwhile.
const beyondSoon = 36 * time.Second

func (t *tenants) pay(from, to string, cents int64, at time.Time) {
	t.Helper()
	t.check(t.object(from).Call(t.ctx, "pay", payment{To: t.prefix + to, Cents: cents, At: at}, nil))
}

func (t *tenants) calls(name string) client.ScheduledCalls {
	t.Helper()
	calls, err := t.admin.Calls(t.ctx, t.prefix+name, client.CallsOptions{})
	t.check(err)
	return calls
}

func (t *tenants) awaitMade(name string) {
	t.Helper()
	t.await(name+" has made its calls", func() bool { return len(t.calls(name).Calls) == 0 })
}

func TestCallsOutliveEveryNodeAndNeedNoCaller(test *testing.T) {
	t := newCluster(test)
	t.accounts("asleep", "awake", "payee")
	due := time.Now().Add(beyondSoon)
	t.pay("asleep", "payee", 1, due)
	t.pay("asleep", "asleep", 5, due)
	t.awaitSealed("asleep")
	t.equal(t.inspect("asleep").Calls.Pending, "2")
	t.pay("awake", "payee", 10, due)
	for _, n := range t.Nodes {
		n.Kill()
	}
	for _, n := range t.Nodes {
		t.check(n.Launch())
	}
	t.check(t.AwaitLinked(t.ctx))
	// Metrics wake nothing.
	t.await("three calls are made", func() bool {
		var made float64
		for _, n := range t.Nodes {
			count, _ := n.Metric(t.ctx, `covey_scheduled_calls_total{outcome="made"}`)
			made += count
		}
		return made >= 3
	})
	t.awaitMade("asleep")
	t.awaitMade("awake")
	t.equal([]string{t.cents("asleep"), t.cents("awake"), t.cents("payee")}, "[104 90 111]")
	for _, e := range t.changes("payee", client.ChangesOptions{})[2:] {
		if e.Time.Before(due) {
			t.Errorf("a call for %v was made at %v", due, e.Time)
		}
	}
}

func TestACallThatKeepsFailingIsSetAside(test *testing.T) {
	t := newTenants(test)
	t.accounts("a")
	t.pay("a", "b", 1, time.Time{})
	t.pay("a", "c", 2, time.Time{})
	t.await("both are set aside", func() bool { return t.calls("a").SetAside == 2 })
	t.awaitSealed("a")
	shown := t.covey("inspect", "@a")
	t.contains(shown, "0 pending, 2 set aside")
	t.contains(shown, "SQLITE_ERROR: no such table: account")

	t.accounts("b", "c")
	dropped := t.calls("a").Calls[1]
	t.equal(dropped.Object, "c")
	t.contains(t.covey("calls", "@a", "--drop", "7", "--yes"), "a has no scheduled call 7")
	t.equal(t.covey("calls", "@a", "--drop", text(dropped.ID), "--yes"), "Dropped 1 call of a.")
	t.equal(t.covey("calls", "@a", "--retry", "set-aside"), "1 call of a will be tried again.")
	t.awaitMade("a")
	t.equal([]string{t.cents("b"), t.cents("c")}, "[101 100]")
}

func TestAnOrderForCallsCreatesNoObject(test *testing.T) {
	t := newTenants(test)
	t.contains(t.covey("calls", "@absent", "--retry", "set-aside"), "NOT_FOUND")
	_, err := t.admin.Inspect(t.ctx, t.prefix+"absent")
	t.contains(text(err), "NOT_FOUND")
}

func TestACopyHasNoCalls(test *testing.T) {
	t := newTenants(test)
	t.accounts("a")
	t.pay("a", "b", 1, time.Now().Add(time.Hour))
	t.check(t.admin.Fork(t.ctx, t.prefix+"a", t.prefix+"fork", client.ForkOptions{}))
	file, err := t.admin.Snapshot(t.ctx, t.prefix+"a", client.ExportOptions{})
	t.check(err)
	defer file.Close()
	_, err = t.admin.Import(t.ctx, t.prefix+"import", file, client.ImportOptions{})
	t.check(err)
	t.equal([]int{t.calls("a").Pending, t.calls("fork").Pending, t.calls("import").Pending}, "[1 0 0]")
	t.equal(t.cents("fork"), "99")
}

func TestARestorePaysNobodyTwice(test *testing.T) {
	t := newTenants(test)
	t.accounts("a", "b")
	payments := []payment{{To: t.prefix + "b", Cents: 1}, {To: t.prefix + "a", Cents: 20}, {To: t.prefix + "b", Cents: 2, At: time.Now().Add(time.Hour)}}
	t.check(t.object("a").Call(t.ctx, "payAll", payments, nil))
	moment := t.changes("a", client.ChangesOptions{})[2].Time
	t.pay("a", "b", 4, time.Now().Add(time.Hour))
	t.await("the first two are made", func() bool { return t.calls("a").Pending == 2 })
	t.equal([]string{t.cents("a"), t.cents("b")}, "[113 101]")

	_, err := t.admin.Restore(t.ctx, t.prefix+"a", moment)
	t.check(err)
	t.await("its call to itself is made again", func() bool { return t.calls("a").Pending == 1 })
	t.equal(string(t.calls("a").Calls[0].Argument), "2")
	t.equal([]string{t.cents("a"), t.cents("b")}, "[117 101]")
}

func TestADeletedObjectsCallsComeBackWithIt(test *testing.T) {
	t := newTenants(test)
	t.accounts("a", "b")
	t.set("b", client.SettingValues{Block: new("writes")})
	t.pay("a", "b", 1, time.Time{})
	t.await("the call has had to wait", func() bool { return t.calls("a").Calls[0].Error != "" })
	since := time.Now()
	t.contains(t.covey("delete", "@a", "--yes"), "warning: a has scheduled calls (1 pending, 0 set aside)")
	t.set("b", client.SettingValues{Block: new("none")})
	_, err := t.admin.UndeletePrefix(t.ctx, t.prefix, since, client.Selection{})
	t.check(err)
	t.awaitMade("a")
	t.equal([]string{t.cents("a"), t.cents("b")}, "[99 101]")
}

func TestACallFindsANodeThatHasItsMethod(test *testing.T) {
	t := newCluster(test, "OBJECT_IDLE_SECS=300")
	t.accounts("a", "b")
	lacking := t.Nodes[slices.IndexFunc(t.Nodes, func(n *cluster.Node) bool { return n != t.owner("a") })]
	t.check(lacking.Terminate(t.ctx))
	lacking.Env = append(slices.Clone(lacking.Env), withoutMethods)
	t.check(lacking.Launch())
	t.check(t.AwaitLinked(t.ctx))
	_, err := t.admin.Move(t.ctx, t.prefix+"b", lacking.Name)
	t.check(err)
	t.contains(t.object("b").Call(t.ctx, "deposit", 1, nil), `METHOD_NOT_FOUND: the node that has the object lacks the method "deposit"`)

	t.pay("a", "b", 1, time.Time{})
	t.awaitMade("a")
	t.equal(t.cents("b"), "101")
}
