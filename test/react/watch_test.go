package react_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
)

// watch gives the first column of each result on the object a.
func (t *tenants) watch(sql string, args ...any) func() string {
	next := pull(t, t.object("a").Watch(t.ctx, sql, args...))
	return func() string {
		t.Helper()
		var values []string
		for rows := next(); rows.Next(); {
			var value string
			t.check(rows.Scan(&value))
			values = append(values, value)
		}
		return strings.Join(values, ",")
	}
}

func TestAWatcherIsShownEachChangeOfItsResult(test *testing.T) {
	t := newTenants(test)
	t.exec("a", "CREATE TABLE t(v); CREATE VIEW big AS SELECT v FROM t WHERE v > 10")
	t.set("a", client.SettingValues{Capture: new(false)})
	next := t.watch("SELECT v FROM big WHERE v < ?", 100)
	t.equal(next(), "")
	t.exec("a", "INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (50); ROLLBACK; INSERT INTO t VALUES (11)")
	t.equal(next(), "11")
	t.exec("a", "BEGIN; DROP VIEW big; CREATE VIEW big AS SELECT v FROM t; COMMIT")
	t.equal(next(), "1,11")
	_, err := t.admin.Import(t.ctx, t.prefix+"a", strings.NewReader("CREATE TABLE big(v); INSERT INTO big VALUES (7);"), client.ImportOptions{Replace: true})
	t.check(err)
	t.equal(next(), "7")

	t.contains(t.http(http.MethodPost, "a/watch", `{"sql": "DELETE FROM big"}`), `400 {"message":"only a SELECT can be watched`)
	t.contains(t.http(http.MethodPost, "a/watch", `{"sql": "SELECT * FROM absent"}`), `400 {"message":"no such table: absent`)
	for _, err := range t.object("a").Watch(t.ctx, "SELECT v FROM big") {
		if err != nil {
			t.contains(err, "no such table: big")
			break
		}
		t.exec("a", "DROP TABLE big")
	}
}

// A query that gives another result at each run shows how often it has run.
func TestAQueryRunsOnceForAllAndOnlyWhenTouched(test *testing.T) {
	t := newCluster(test, "OBJECT_IDLE_SECS=300")
	t.exec("a", "CREATE TABLE watched(v); CREATE TABLE other(v)")
	const query = "SELECT count(*) || ' ' || random() FROM watched"
	oneNode := must(t.Client(t.Nodes[1]))
	t.Cleanup(func() { oneNode.Close() })
	t.site = &site{t.Cluster, oneNode}
	first, second, others := t.watch(query), t.watch(query), t.watch("SELECT count(*) FROM other")
	t.equal(second(), first())
	t.equal(others(), "0")
	for i := range 5 {
		t.exec("a", "INSERT INTO other VALUES (randomblob(10000))")
		t.equal(others(), fmt.Sprint(i+1))
	}
	t.exec("a", "INSERT INTO watched VALUES (1)")
	changed := first()
	t.equal(changed[:2], "1 ")
	t.equal(second(), changed)
}
