package manual_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	patience = 10 * time.Minute
	// separator parts the output of one block from that of the next.
	separator = "== next block =="
	// testCommand would run this test again, so .ci/run runs it in its place.
	testCommand = "go test ./...\n"
)

// step is a block of commands, and the lines that the page says it prints.
type step struct {
	language, code string
	prints         []string
}

func steps(t *testing.T, page string) (all []step) {
	if indented := regexp.MustCompile(`(?m)^    \S.*`).FindString(fenced.ReplaceAllString(page, "")); indented != "" {
		t.Fatalf("this is outside a fence, and would not be run: %s", indented)
	}
	for _, block := range fenced.FindAllStringSubmatch(page, -1) {
		switch language, code := block[1], block[2]; language {
		case "sh", "js":
			all = append(all, step{language: language, code: code})
		case "text":
			all[len(all)-1].prints = strings.Split(strings.TrimSpace(code), "\n")
		default:
			t.Fatalf("cannot run a block of %q", language)
		}
	}
	return all
}

// shell is the step as a reader carries it out.
func (s step) shell(t *testing.T) string {
	switch {
	case s.language == "js":
		return fmt.Sprintf("cat >\"$WORK/main.mjs\" <<'END'\n%sEND\nnode \"$WORK/main.mjs\"\n", s.code)
	case s.code == testCommand:
		if !strings.Contains(read(t, root+"/.ci/run"), testCommand) {
			t.Error(".ci/run does not run the README's test command")
		}
		return ""
	case strings.HasSuffix(s.code, "covey dev\n"):
		// The reader leaves it running in a terminal of its own.
		return fmt.Sprintf("%s >\"$WORK/dev\" 2>&1 &\nuntil grep -qs 'is ready' \"$WORK/dev\"; do kill -0 $!; sleep 0.1; done\n", strings.TrimSpace(s.code))
	case strings.Contains(s.code, "go install"):
		return s.code + "cd \"$(mktemp -d -p \"$WORK\")\"\n"
	}
	return s.code
}

// follow runs a page's commands as they stand. They use fixed ports and kill a process, so they get a network and process ids of their own.
func follow(t *testing.T, all []step) []string {
	modules := os.Getenv("COVEY_TEST_MANUAL")
	if modules == "" {
		t.Skip("scripts/check-install runs this in a fresh clone")
	}
	work := t.TempDir()
	if err := os.Symlink(modules, filepath.Join(work, "node_modules")); err != nil {
		t.Fatal(err)
	}
	script := "ip link set lo up\n"
	for _, s := range all {
		script += s.shell(t) + "echo '" + separator + "'\n"
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc", "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Env = root, append(os.Environ(), "WORK="+work, "GOBIN="+work, "PATH="+work+":"+os.Getenv("PATH"))
	out, err := shell.CombinedOutput()
	outputs := strings.Split(string(out), separator)
	if err != nil {
		t.Fatalf("%s%v:\n%s", all[len(outputs)-1].code, err, outputs[len(outputs)-1])
	}
	return outputs
}

// check takes "…" in a page's line for anything.
func check(t *testing.T, page string) {
	all := steps(t, read(t, filepath.Join(root, page)))
	for i, output := range follow(t, all)[:len(all)] {
		t.Logf("%s%s", all[i].code, output)
		for _, line := range all[i].prints {
			if !regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*") + "$").MatchString(output) {
				t.Errorf("%sdoes not print %q", all[i].code, line)
			}
		}
	}
}

func TestTheReadmeWorks(t *testing.T)   { check(t, "README.md") }
func TestTheTutorialWorks(t *testing.T) { check(t, "docs/tutorial.md") }
