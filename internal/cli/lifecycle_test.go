package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestABranchDeletesItself(t *testing.T) {
	o := newOperator(t)
	o.prints("create empty", "Created empty.")
	o.fails("create empty", "already an object")
	o.fails("create b --from=", "1 to 128 characters")
	o.fails("create b --ttl soon", "is no TTL")
	o.prints("create week --from acme --ttl 7d", "Created week from acme. It deletes itself at ")
	o.prints("inspect week --json", `"parent": "acme"`)
	o.prints("inspect week", "\nexpires ")
	o.prints("fork acme brief --ttl 1s", "It deletes itself at ")
	for deadline := time.Now().Add(20 * time.Second); strings.Contains(o.prints("ls", "week"), "brief"); <-time.After(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is still there")
		}
	}
	o.fails("inspect brief", "a restore can bring it back")
}

// after returns the command that a text gives after some words.
func after(t *testing.T, text, words string) string {
	t.Helper()
	_, rest, found := strings.Cut(text, words+" covey ")
	if !found {
		t.Fatalf("%q does not say %q", text, words)
	}
	command, _, _ := strings.Cut(rest, "\n")
	return command + " --yes"
}

func TestPrefixCommands(t *testing.T) {
	o := newOperator(t)
	for _, name := range []string{"p-a", "p-b", "p-c"} {
		o.prints("fork acme "+name, "Forked")
	}
	o.fails("delete --prefix= --yes", "a prefix has 1 to")
	o.fails("delete acme --prefix p-", "one argument too many")
	o.fails("delete acme --dry-run --yes", "needs --prefix")
	o.fails("export --prefix p-", "DIR is missing")
	o.fails("export --prefix typo out", "nothing to export")
	o.prints("delete --prefix p- --dry-run", "p-a  delete\np-b  delete\np-c  delete\nWould delete 3 objects.\n")
	o.fails("delete --prefix p-", "add --yes to delete 3 objects")
	if out := o.prints("export --prefix p- out --dry-run --json", `"planned"`); !json.Valid([]byte(out)) {
		t.Error(out)
	}
	o.hasFiles("")

	undo := after(t, o.prints("delete --prefix p- --yes", "Deleted 3 objects."), "To undo that:")
	o.prints("delete --prefix p- --yes", "Deleted 0 objects.")
	o.prints("create p-b", "Created")
	o.prints("set p-b protected=true", "")
	o.prints(undo+" --dry-run", "p-a  restore\np-b  skipped: a newer object took its name")
	o.fails("restore --prefix p- --at 1h", "no object of p- existed at")
	out, err := o.run("", strings.Replace(undo, "--deleted-since", "--at", 1))
	if err == nil || !strings.Contains(err.Error(), "1 object failed: p-b") || !strings.Contains(out, "p-b is protected") || !strings.Contains(out, "Restored 2 objects") {
		t.Fatal(out, err)
	}
	o.prints("sql p-a CREATE/**/TABLE/**/since(a)", "")
	o.prints("set p-b protected=", "")
	o.prints(after(t, err.Error(), "To resume:"), "p-a  skipped: it has been restored to that time already; to do so again, change the time by a microsecond\np-b  restore\n")
	o.prints("export p-a -", "since")
	o.prints("export p-b -", "first")
}

func TestAnExportOfAPrefixResumes(t *testing.T) {
	o := newOperator(t)
	o.prints("fork acme acme-2", "Forked")
	target, _ := url.Parse(o.url)
	node := httputil.NewSingleHostReverseProxy(target)
	node.ModifyResponse = func(r *http.Response) error {
		if r.Header.Get("Content-Type") == "application/x-tar" {
			// One whole file, and a part of the next.
			r.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(r.Body, 12000), r.Body}
		}
		return nil
	}
	cutting := httptest.NewServer(node)
	defer cutting.Close()
	wantFiles := func(want int) {
		t.Helper()
		names, _ := filepath.Glob("out/*")
		for _, name := range names {
			if data, _ := os.ReadFile(name); len(data) != 8192 || !strings.Contains(string(data), "first") {
				t.Errorf("%s has %d bytes", name, len(data))
			}
		}
		if len(names) != want {
			t.Errorf("files: %q", names)
		}
	}
	o.fails("export --prefix acme out --yes --url "+cutting.URL, "with 1 object not known to be done\nTo resume: covey export --prefix acme --url")
	wantFiles(1)
	o.prints("export --prefix acme out --yes", "Exported 1 object to out; 1 skipped.")
	wantFiles(2)
	o.prints("export --prefix acme out --yes --force", "Exported 2 objects to out.")
	wantFiles(2)
}
