package many_test

import (
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

func TestUndoingAPartialDeleteLosesNoWrite(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "earlier", "gone", "purged", "reused", "survivor", "twice")
	remove := func(name string, options client.DeleteOptions) {
		t.check(t.admin.Delete(t.Context(), t.prefix+name, options))
	}
	remove("earlier", client.DeleteOptions{})
	since := time.Now()
	t.exec("gone", "INSERT INTO t VALUES (3)")
	remove("gone", client.DeleteOptions{})
	remove("purged", client.DeleteOptions{Purge: true})
	remove("reused", client.DeleteOptions{})
	t.exec("reused", createT)
	remove("twice", client.DeleteOptions{})
	t.exec("twice", createT)
	remove("twice", client.DeleteOptions{})
	t.cold(good, "young")
	remove("young", client.DeleteOptions{})
	t.exec("survivor", "INSERT INTO t VALUES (4)")
	for _, want := range []string{"[gone young]", "[]"} {
		result := must(t.admin.UndeletePrefix(t.Context(), t.prefix, since, client.Selection{}))
		t.equal([][]string{result.Names(client.StateDone), result.Names(client.StateSkipped)}, "["+want+" [reused twice]]")
	}
	t.wantRows("SELECT sum(a) AS n FROM t", "", "object n|gone 6|reused <nil>|survivor 7|young 3")
}
