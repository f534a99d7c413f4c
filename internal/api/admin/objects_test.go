package admin_test

import (
	"net/http"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestANodeSaysWhichItIs(t *testing.T) {
	t.Parallel()
	for _, n := range nodetest.New(t, 2, nil).Nodes {
		f := serve(t, n, nil)
		f.want("GET nodes", http.StatusOK, `"self":"`+string(n.ID())+`"`)
		f.want("GET health", http.StatusOK, `"self":"`+string(n.ID())+`"`)
	}
}

func TestLastOperationChangesOnlyWithTheWholeContent(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f, seen := serve(t, n, nil), map[uint64]bool{}
	after := func(step string, changed bool) {
		t.Helper()
		number := must(f.Inspect(t.Context(), "a")).LastOperation
		if seen[number] == changed {
			t.Errorf("after %s it is %d, and has been %v", step, number, seen)
		}
		seen[number] = true
	}
	n.Exec("a", "CREATE TABLE t(a)")
	after("the first call", true)
	f.want("PUT objects/a/import?replace=true "+dump, http.StatusOK, "")
	after("an import", true)
	n.Exec("a", "INSERT INTO t VALUES (1)")
	after("a wake", false)
	f.want("GET objects/a/export", http.StatusOK, "")
	seal(t, n, "a")
	after("an export and a seal", false)
	f.want(`POST objects/a/restore {"at": "0s"}`, http.StatusOK, "")
	after("a restore", true)
	check(t, f.Delete(t.Context(), "a", client.DeleteOptions{}))
	n.Exec("a", "CREATE TABLE t(a)")
	after("a deletion and a call", true)
}

func TestInspectSaysWhenTokensWereRevoked(t *testing.T) {
	t.Parallel()
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], nil)
	f.want("POST objects/a/create", http.StatusOK, "")
	if before := must(f.Inspect(t.Context(), "a")).TokensRevokedBefore; !before.IsZero() {
		t.Errorf("with no revocation: %v", before)
	}
	revoked := must(f.RevokeObjectTokens(t.Context(), "a"))
	if before := must(f.Inspect(t.Context(), "a")).TokensRevokedBefore; !before.Equal(revoked.IssuedBefore) {
		t.Errorf("got %v, want %v", before, revoked.IssuedBefore)
	}
}
