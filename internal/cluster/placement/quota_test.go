package placement

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestAFullEmbeddedEtcdIsReportedAndRecovers(t *testing.T) {
	const quota = 8 << 20
	for name, key := range map[string]func(i int) string{
		"with old revisions":       func(int) string { return "/covey/v1/churn" },
		"with another user's keys": func(i int) string { return fmt.Sprint("/junk/", i) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newTestCluster(t)
			c.quotaBytes = quota
			a := c.start("a")
			c.start("b", "c")
			c.wantVoters("a", "b", "c")
			held := wantClaim(t, a, "held", Lease{}, "a")

			// A member makes room at most so often, and the writes here outrun that.
			for i, value := 0, strings.Repeat("x", 256<<10); ; i++ {
				if _, err := a.txn(t.Context(), together(clientv3.OpPut(key(i), value))); errors.Is(err, rpctypes.ErrNoSpace) {
					break
				} else if i > 100*quota/len(value) {
					t.Fatalf("etcd never fills: %v", err)
				}
			}
			if !a.Full() {
				t.Error("the node does not know")
			}
			eventually(t, "there is room on every member", func() bool {
				health := a.Check(t.Context())
				roomy := health.Quorum && !health.Full
				for _, m := range health.Members {
					roomy = roomy && m.Err == nil && m.Bytes > 0 && m.Bytes <= quota/4*3
				}
				return roomy
			})
			c.wantOneCluster("b")
			wantHolder(t, c.stores["c"], "held", held)
		})
	}
}
