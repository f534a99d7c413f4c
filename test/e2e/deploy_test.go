//go:build linux

package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/pflag"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/config"
)

func TestDeployFilesSetOnlyVariablesThatANodeReads(t *testing.T) {
	t.Parallel()
	read := map[string]bool{}
	settingsFrom(t, func(name string) string { read[name] = true; return "" })
	for _, file := range []string{"Dockerfile", "compose.yml", "covey.env", "covey.service", "kubernetes.yml"} {
		for _, name := range captures(t, `\b((?:COVEY|OBJECT|NODE|LIMIT|LOG)_[A-Z_]+)`, repositoryFile("deploy/"+file)) {
			if !read[name] {
				t.Errorf("deploy/%s: no node reads %s", file, name)
			}
		}
	}
}

func TestDeployFilesGiveSystemdValidSettings(t *testing.T) {
	t.Parallel()
	env := map[string]string{}
	for _, line := range captures(t, `(?m)^#?(\w+=.*)`, repositoryFile("deploy/covey.env")) {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	settingsFrom(t, func(name string) string { return env[name] })
}

// Kubernetes before 1.35 sets the variable so.
func TestDeployFilesMayLeaveTheZoneEmpty(t *testing.T) {
	t.Parallel()
	s := start(t, "COVEY_ZONE=")
	newLedger(t, s.Nodes[0], "acme")
	s.awaitCopies("acme", 3)
	for _, n := range must(s.driver().Admin().Nodes(t.Context(), client.NodesOptions{})) {
		if n.Zone != "" {
			t.Errorf("%s is in zone %q", n.Name, n.Zone)
		}
	}
	if s.metric("covey_objects_in_one_zone") != 0 {
		t.Error("nodes with no zone count as one zone")
	}
}

// settingsFrom reads an environment as `covey serve` does.
func settingsFrom(t *testing.T, getenv func(string) string) *config.Settings {
	t.Helper()
	settings, flags := config.Default(), pflag.NewFlagSet("serve", pflag.ContinueOnError)
	settings.AddFlags(flags)
	check(t, settings.Resolve(flags, getenv))
	return settings
}

func repositoryFile(path string) string { return string(must(os.ReadFile("../../" + path))) }

// captures returns the first group of every match, of which there must be some.
func captures(t *testing.T, pattern, text string) (groups []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	if groups == nil {
		t.Fatalf("nothing matches %s in: %.200s", pattern, text)
	}
	return groups
}

// manualBlocks returns the blocks of code in a section of the manual.
func manualBlocks(t *testing.T, page, heading string) []string {
	t.Helper()
	_, section, _ := strings.Cut(repositoryFile("docs/"+page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return captures(t, "(?s)```\\w+\n(.*?)```", section)
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

// startDaemon runs a program in dir until the test ends, with none of this process's environment.
func startDaemon(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	log := must(os.Create(filepath.Join(dir, filepath.Base(program)+".log")))
	defer log.Close()
	daemon := exec.Command(program, args...)
	daemon.Dir, daemon.Env, daemon.Stdout, daemon.Stderr = dir, []string{"HOME=" + dir}, log, log
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, daemon.Start())
	t.Cleanup(func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
		if text := must(os.ReadFile(log.Name())); t.Failed() {
			t.Logf("the log of %s ends:\n%s", program, text[max(0, len(text)-logTailBytes):])
		}
	})
}
