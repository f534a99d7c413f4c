//go:build linux

package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/test/cluster"
)

func TestServeNeedsNoFlagsButPorts(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Embedded: true})
	n, home := s.Add(), t.TempDir()
	// The script ignores the flags that Launch adds.
	n.Env, n.Command = nil, []string{"sh", "-c", fmt.Sprintf("cd %q && exec %q serve --listen %s --peer-listen %s", home, s.Binary, n.Flag("--listen"), n.Flag("--peer-listen"))}
	check(t, n.Start(t.Context()))
	book := newLedger(t, n, "book")
	book.write(n, 10)
	check(t, n.Terminate(t.Context()))
	wantFile(t, filepath.Join(home, "covey-data"))

	check(t, n.Start(t.Context()))
	book.write(n, 10)
	n.Kill()
	check(t, n.Start(t.Context()))
	book.audit(n)
	s.wantCommand(0, []string{"sql", "book", "SELECT 'entries: ' || count(*) FROM entries"}, "entries: 20")
}

func TestBadSettingStopsTheStart(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Embedded: true})
	n := s.Add()
	for _, setting := range []string{
		"OBJECT_REPLICAS=0", "OBJECT_REPLICAS=three", "OBJECT_REPLICA_SYNC=never", "OBJECT_QUORUM_LOSS=maybe",
		"OBJECT_ACK_GATE_MS=-1", "OBJECT_WAL_ROTATE_KB=64KB", "OBJECT_WAL_ROTATE_FRACTION=NaN", "NODE_TTL_SECS=0", "COVEY_LOG_LEVEL=loud",
	} {
		n.Env = []string{setting}
		name, _, _ := strings.Cut(setting, "=")
		s.wantRefusedStart(n, name)
	}
	n.Env = nil
	flags := n.Flags
	for _, flag := range [][]string{{"--listen", "nonsense"}, {"--object-replicas", "1.5"}, {"--auth-keys", filepath.Join(s.Dir, "none")}, {"--no-such-flag"}} {
		n.Flags = slices.Concat(flags, flag)
		s.wantRefusedStart(n, flag[0])
	}
	if _, err := os.Stat(n.Dir); err == nil {
		t.Error("a refused start made the data directory")
	}
}

func TestBadRequestChangesNothing(t *testing.T) {
	t.Parallel()
	s := startWith(t, cluster.Options{Nodes: 2})
	book := newLedger(t, s.Nodes[0], "book")
	book.write(s.Nodes[0], 5)
	before, stray := s.inspect("book").Position, filepath.Join(s.Dir, "stray.db")

	const wipe = `{"sql": "DELETE FROM entries"}`
	for _, bad := range []struct{ path, body, cause string }{
		{"/db/-book/sql", wipe, "INVALID_NAME"},
		{"/db/bo%20ok/sql", wipe, "INVALID_NAME"},
		{"/db/b%C3%B6%C3%B6k/sql", wipe, "INVALID_NAME"},
		{"/db/%2E%2E/sql", wipe, "INVALID_NAME"},
		{"/db/" + strings.Repeat("b", 129) + "/sql", wipe, "128"},
		{"/db/book/sql", ``, "JSON"},
		{"/db/book/sql", wipe[:len(wipe)-1], "JSON"},
		{"/db/book/sql", wipe + wipe, "JSON"},
		{"/db/book/sql", `{"query": "DELETE FROM entries"}`, "query"},
		{"/db/book/sql", `{"sql": "DELETE FROM entries WHERE id = ?", "args": [[1]]}`, "argument"},
		{"/db/book/sql", `{"sql": "DELETE FORM entries"}`, "syntax error"},
		{"/db/book/sql", `{"sql": "DELETE FROM nowhere"}`, "no such table"},
		{"/db/book/sql", fmt.Sprintf(`{"sql": "ATTACH '%s' AS other"}`, stray), "ATTACH"},
		{"/db/book/sql", fmt.Sprintf(`{"sql": "VACUUM INTO '%s'"}`, stray), "VACUUM INTO"},
		{"/db/book/v2/pipeline", `{"requests": [{"type": "execute", "stmt": ` + wipe + `}, {"type": "dance"}]}`, "dance"},
		{"/db/book/v2/pipeline", `{"baton": "made up", "requests": [{"type": "execute", "stmt": ` + wipe + `}]}`, "baton"},
	} {
		for _, n := range s.Nodes {
			a := send(n, newRequest(t.Context(), n, "", http.MethodPost, bad.path, bad.body))
			if a.status/100 != 4 || a.Code == "" || !strings.Contains(a.body, bad.cause) {
				t.Errorf("%.40s %s through %s: %v; want a 4xx with %q", bad.path, bad.body, n.Name, a, bad.cause)
			}
		}
	}
	book.audit(s.Nodes...)
	if after := s.inspect("book").Position; after != before {
		t.Errorf("the object went from %+v to %+v", before, after)
	}
	if names, _ := s.covey("ls"); strings.TrimSpace(names) != "book" {
		t.Errorf("the objects are: %s", names)
	}
	if _, err := os.Stat(stray); err == nil {
		t.Error("SQL made a file")
	}
}

func TestNodeInTheWrongPlaceRefusesToStart(t *testing.T) {
	t.Parallel()
	ours, theirs := startWith(t, cluster.Options{Nodes: 1, Env: []string{"OBJECT_REPLICAS=1"}}), startWith(t, cluster.Options{Nodes: 1})
	n, stranger := ours.Nodes[0], theirs.Nodes[0]
	book := newLedger(t, n, "book")
	book.write(n, 5)

	twin := ours.Add()
	twin.Dir = n.Dir
	ours.wantRefusedStart(twin, n.Dir, "in use")
	book.write(n, 5)

	n.Kill()
	flags := n.Flags
	for _, wrong := range [][]string{
		{"--bucket", theirs.Bucket},
		{"--placement", stranger.Flag("--placement")},
		{"--bucket", theirs.Bucket, "--placement", stranger.Flag("--placement")},
	} {
		n.Flags = slices.Concat(flags, wrong)
		ours.wantRefusedStart(n, "cluster")
	}
	newcomer := ours.Add()
	newcomer.Flags = append(newcomer.Flags, "--bucket", theirs.Bucket)
	ours.wantRefusedStart(newcomer, "cluster")

	n.Flags = flags
	ours.launch(n)
	book.audit(n)
	if ids := theirs.ids(); len(ids) != 1 {
		t.Errorf("the other cluster's nodes are %v", ids)
	}
}

func TestARequestCanForbidCreatingItsObject(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, c := range []struct {
		create string
		status int
	}{{"false", http.StatusNotFound}, {"nope", http.StatusBadRequest}, {"false", http.StatusNotFound}, {"true", http.StatusOK}, {"false", http.StatusOK}} {
		for _, n := range s.Nodes {
			request := sqlRequest(t.Context(), n, "a", "CREATE TABLE IF NOT EXISTS t (x)")
			request.Header.Set("Covey-Create", c.create)
			if got := send(n, request); got.status != c.status {
				t.Fatalf("Covey-Create: %s gave %v, want %d", c.create, got, c.status)
			}
		}
	}
}
