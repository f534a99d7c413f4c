package cli

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/server"
)

// operator runs commands against a node of its own, in an empty directory.
type operator struct {
	t           *testing.T
	url, bucket string
	stop        func()
}

func newOperator(t *testing.T) *operator {
	t.Chdir(t.TempDir())
	settings, flags := config.Default(), pflag.NewFlagSet("serve", pflag.PanicOnError)
	settings.AddFlags(flags)
	_ = flags.Parse([]string{"--name", "solo", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0"})
	if err := settings.Resolve(flags, func(string) string { return "" }); err != nil {
		t.Fatal(err)
	}
	node, err := server.Start(t.Context(), settings, "test", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	o := &operator{t, node.URL(), settings.Bucket, sync.OnceFunc(node.Stop)}
	t.Cleanup(o.stop)
	t.Setenv("COVEY_URL", o.url)
	if out, err := o.run("CREATE TABLE t(a); INSERT INTO t VALUES ('first');", "import acme -"); err != nil {
		t.Fatal(out, err)
	}
	return o
}

func (o *operator) run(input, line string) (string, error) {
	var out bytes.Buffer
	root := rootCommand()
	root.SetArgs(strings.Fields(line))
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.ExecuteContext(o.t.Context())
	return out.String(), err
}

func (o *operator) prints(line, part string) string {
	o.t.Helper()
	out, err := o.run("", line)
	if err != nil || !strings.Contains(out, part) {
		o.t.Errorf("covey %s: %q, %v; want %q", line, out, err, part)
	}
	return out
}

func (o *operator) fails(line, cause string) string {
	o.t.Helper()
	out, err := o.run("y\n", line)
	if err == nil || !strings.Contains(err.Error(), cause) {
		o.t.Errorf("covey %s: %q, %v; want an error with %q", line, out, err, cause)
	}
	return out
}

func (o *operator) hasFiles(want string) {
	o.t.Helper()
	if names, _ := filepath.Glob("*"); strings.Join(names, " ") != want {
		o.t.Errorf("files %q, want %q", names, want)
	}
}

func TestAdminCommands(t *testing.T) {
	o := newOperator(t)
	o.prints("status", "solo")
	o.prints("inspect acme", "sealed")
	o.prints("history acme --verify", "no record of a takeover")
	o.prints("__complete inspect ac", "acme\n")
	o.prints("__complete drain s", "solo\n")
	o.fails("fork acme", "DST is missing")
	o.fails("recover acme", "--accept-loss")
	o.prints("recover acme --accept-loss", "Nothing was lost")
	o.fails("restore acme --yes", "--at")
	o.fails("restore acme --at 0s", "add --yes")
	o.fails("delete acme", "add --yes")
	o.fails("import acme -", "--replace")
	for _, line := range []string{
		"status", "ls", "ls none", "inspect acme", "history acme", "recover acme --accept-loss", "export acme a.db", "import b a.db",
		"fork acme c --yes", "restore c --at 0s --yes", "delete b --yes", "verify",
	} {
		if out := o.prints(line+" --json", "{"); !json.Valid([]byte(out)) {
			t.Errorf("covey %s --json: %s", line, out)
		}
	}
	o.prints("ls", "acme\nc\n")
}

func TestExportNeverLeavesAPartOrOverwritesSilently(t *testing.T) {
	o := newOperator(t)
	o.fails("export none a.db", "no object")
	o.hasFiles("")
	o.prints("export acme a.db", "8.0 KB")
	o.fails("export acme a.db", "--force")
	whole := o.prints("export acme -", "SQLite format 3")

	target, _ := url.Parse(o.url)
	node := httputil.NewSingleHostReverseProxy(target)
	cutting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/export") {
			node.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Length", "8192")
		_, _ = w.Write([]byte(whole[:4096]))
	}))
	defer cutting.Close()
	o.fails("export acme a.db --force --url "+cutting.URL, "cut short")
	if kept, _ := os.ReadFile("a.db"); string(kept) != whole {
		t.Errorf("the earlier export now has %d bytes", len(kept))
	}
	o.hasFiles("a.db")

	if err := os.WriteFile("a.db-wal", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	o.fails("export acme a.db --force", "a.db-wal exists")
}

func TestExportAndVerifyNeedNoCluster(t *testing.T) {
	o := newOperator(t)
	o.stop()
	o.prints("export acme - --bucket "+o.bucket, "first")
	o.prints("verify --bucket "+o.bucket, "1 object (8.0 KB)")
	o.fails("verify other --bucket "+o.bucket, "no object's name")
	o.fails("verify --bucket "+o.bucket+"-typo", "not a Covey bucket")

	chunks, _ := filepath.Glob(strings.TrimPrefix(o.bucket, "file://") + "/data/acme/*chunk*")
	if len(chunks) != 1 || os.Remove(chunks[0]) != nil {
		t.Fatalf("chunks: %v", chunks)
	}
	if out := o.fails("verify --bucket "+o.bucket, "1 problem"); !strings.Contains(out, "acme: data/acme/"+filepath.Base(chunks[0])) {
		t.Errorf("the key is not named: %s", out)
	}
	o.fails("export acme a.db --bucket "+o.bucket, filepath.Base(chunks[0]))
	o.hasFiles("")
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	printNodes(&out, client.ClusterStatus{Nodes: []client.NodeInfo{{Name: "a\x1b[2J\tb", Problem: "x\ny"}}})
	if strings.ContainsAny(out.String(), "\x1b\t") || strings.Count(out.String(), "\n") != 3 {
		t.Errorf("%q", out.String())
	}
}

func TestHistoryGivesTheCommandThatUndoesAnOperation(t *testing.T) {
	o := newOperator(t)
	o.prints("fork acme copy --yes", "")
	o.prints("history copy", "fork of acme")
	o.prints("delete acme --yes", "")
	_, undo, _ := strings.Cut(o.prints("history acme", "import"), "covey ")
	undo, _, _ = strings.Cut(undo, "\n")
	o.prints(undo+" --yes", "Restored")
	if out, err := o.run("SELECT a FROM t", "sql acme"); err != nil || !strings.Contains(out, "first") {
		t.Errorf("after %s: %q, %v", undo, out, err)
	}
	o.prints("history acme", "restore to ")
	var listed struct {
		Transitions []client.Transition
		Operations  []client.Operation
		More        bool `json:"more_operations"`
	}
	out := o.prints("history acme --limit 2 --json", "")
	if json.Unmarshal([]byte(out), &listed) != nil || listed.Transitions == nil || len(listed.Operations) != 2 || !listed.More {
		t.Error(out)
	}
	o.fails("history none", "no object")
}

func TestSQLAtATime(t *testing.T) {
	o := newOperator(t)
	then := time.Now().Format(time.RFC3339Nano)
	o.prints("delete acme --yes", "")
	if out, err := o.run("SELECT a FROM t;\n", "sql acme --format csv --at "+then); err != nil || out != "a\nfirst\n" {
		t.Errorf("got %q, %v", out, err)
	}
	o.fails("sql acme VACUUM --at "+then, "can only be read")
	o.fails("sql --prefix a VACUUM --at "+then, "does not go with --prefix")
}
