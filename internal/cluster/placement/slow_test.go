package placement

import (
	"context"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"
)

// delayAnswers has a member carry out each call at once, and answer it late.
func delayAnswers(t testing.TB, g *gate, delay time.Duration) {
	slow := *g.member.Load()
	slow.api = v3rpc.Server(slow.etcd.Server, nil, func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		answer, err := handle(ctx, request)
		time.Sleep(delay)
		return answer, err
	})
	t.Cleanup(slow.api.Stop)
	g.member.Store(&slow)
}

func TestEtcdThatTakesSecondsToAnswerIsWaitedFor(t *testing.T) {
	t.Parallel()
	etcd := startLocal(t, "127.0.0.1:0")
	delayAnswers(t, etcd.gate, 2*time.Second)
	s := dial(t, etcd.Endpoint)
	eventually(t, "etcd's answer is heard", func() bool { return s.Adopt(t.Context()) == nil })
}

// The second attempt to add a member is refused, because the first has added it.
func TestNodeJoinsAnEtcdThatAnswersAfterTheFirstAttempt(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	delayAnswers(t, c.gates["a"], firstAttemptTimeout*3/2)
	c.start("b")
	c.wantVoters("a", "b")
}

func TestNodeWhoseMemberIsCutOffUsesTheOthers(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	c.start("b", "c")
	c.wantVoters("a", "b", "c")
	cut := c.gates["c"].member.Load()
	for _, other := range []string{"a", "b"} {
		id := c.gates[other].member.Load().etcd.Server.MemberID()
		cut.etcd.Server.CutPeer(id)
		defer cut.etcd.Server.MendPeer(id) // etcd panics if it stops with a peer cut.
	}
	eventually(t, "the member loses its leader", func() bool { return !cut.hasLeader() })
	c.wantOneCluster("c")
	if cut.hasLeader() {
		t.Fatal("the member was not cut off")
	}
}

// Only a member can tell another that it was removed, and c knows none that is left.
func TestMemberThatOutsleptAllThatItKnewFindsTheirHeirs(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t)
	c.start("a")
	c.start("b", "c")
	replace := func(old, heir string, voters ...string) {
		c.stop(old)
		settings := c.settings(heir)
		settings.ReplaceAfter = time.Second
		c.embed(heir, settings)
		c.wantVoters(voters...)
	}
	replace("c", "d", "a", "b", "d")
	replace("b", "e", "a", "d", "e")
	replace("a", "f", "d", "e", "f")
	c.start("c")
	c.wantOneCluster("c")
}
