package admin_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestOperationsAndCommitsOverHTTP(t *testing.T) {
	t.Parallel()
	nodes := nodetest.New(t, 3, nil).Nodes
	f := serve(t, nodes[1], nil)
	f.want("GET objects/a/operations", http.StatusNotFound, "no object")
	f.want("GET objects/a/commits", http.StatusNotFound, "no object")
	f.want("PUT objects/a/import "+dump, http.StatusOK, "")
	f.want("GET objects/A/operations", http.StatusOK, `{"name":"a","deleted":false,"restorable":{"from":"`)
	f.want("GET objects/a/commits", http.StatusOK, `"slots":[],"exact":true}`)

	nodes[0].Exec("a", "INSERT INTO t VALUES (1)")
	nodes[0].Exec("a", "INSERT INTO t VALUES (2)")
	f.want("GET objects/a/commits?slots=1&from=1h", http.StatusOK, `"slots":[{"index":0,"commits":2,"first":"`)
	last := must(f.Commits(t.Context(), "a", client.CommitsOptions{Slots: 1})).Slots[0].Last
	if found := must(f.Commits(t.Context(), "a", client.CommitsOptions{From: last, To: time.Now()})); len(found.Slots) != 1 || found.Slots[0].Commits != 1 || !found.From.Equal(last) {
		t.Errorf("from %v: %+v", last, found)
	}
	for query, cause := range map[string]string{
		"commits?slots=501": "slots is a number from 1 to 500", "commits?from=soon": "is no time", "commits?from=1s&to=2s": "is after",
		"operations?limit=1001": "limit is a number from 1 to 1000", "operations?after=1": "no parameter",
	} {
		f.want("GET objects/a/"+query, http.StatusBadRequest, cause)
	}
}

func TestSQLAtATimeOverHTTP(t *testing.T) {
	t.Parallel()
	nodes := nodetest.New(t, 3, nil).Nodes
	f := serve(t, nodes[1], nil)
	f.want(`POST objects/a/sql {"at": "0s", "sql": "SELECT 1"}`, http.StatusNotFound, "no object")
	f.want("GET objects/a", http.StatusNotFound, "no object")
	nodes[0].Exec("a", "CREATE TABLE t(a)", "INSERT INTO t VALUES ('old')")
	then := must(f.Commits(t.Context(), "a", client.CommitsOptions{Slots: 1})).Slots[0].Last
	nodes[0].Exec("a", "UPDATE t SET a = 'new'")
	f.want(`POST objects/a/sql {"at": "0s", "sql": "SELECT a, ? AS b FROM t", "args": [7]}`, http.StatusOK,
		`{"columns":["a","b"]}`+"\n"+`{"rows":[["new",7]]}`+"\n"+`{"end":true}`+"\n")
	table := must(f.QueryAt(t.Context(), "a", then, "SELECT a || ? FROM t", "er"))
	defer table.Close()
	var got string
	if !table.Next() || table.Scan(&got) != nil || got != "older" || table.Next() || table.Err() != nil {
		t.Errorf("got %q, %v", got, table.Err())
	}
	for body, cause := range map[string]string{
		`{"sql": "SELECT 1"}`:                     "needs a time",
		`{"at": "soon", "sql": "SELECT 1"}`:       "is no time",
		`{"at": "1d", "sql": "SELECT 1"}`:         "outside the history",
		`{"at": "0s"}`:                            `needs \"sql\"`,
		`{"at": "0s", "sql": ";"}`:                "no statement",
		`{"at": "0s", "sql": "DELETE FROM t"}`:    "can only be read",
		`{"at": "0s", "sql": "SELECT * FROM no"}`: "no such table",
	} {
		f.want("POST objects/a/sql "+body, http.StatusBadRequest, cause)
	}
}
