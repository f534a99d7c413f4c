//go:build linux

// Package e2e_test tells stories with real processes of the built binary.
//
// The stories on MinIO need COVEY_TEST_MINIO to name its binary, and those in
// namespaces need root, unshare and ip. Without these they are skipped.
// Those that upgrade from the last release need COVEY_TEST_UPGRADE=1, and git.
// Those on deploy/ need COVEY_TEST_PROMETHEUS and COVEY_TEST_KUBERNETES: see docs/testing.md.
// COVEY_TEST_BINARY names a covey binary to use in place of a new build.
package e2e_test

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/coveydb/covey/test/cluster"
	"github.com/coveydb/covey/test/parallel"
)

const (
	binaryVariable = "COVEY_TEST_BINARY"
	// insideVariable is set for a test that isolated has run again.
	insideVariable = "COVEY_TEST_ISOLATED"
)

var buildDir string

func TestMain(m *testing.M) {
	buildDir = must(os.MkdirTemp("", "covey-e2e"))
	defer os.RemoveAll(buildDir)
	parallel.Widen()
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	if built := os.Getenv(binaryVariable); built != "" {
		return built, nil
	}
	// go test keeps a result until something that the test read changes, and it cannot see what go build reads.
	for _, dir := range []string{"../../cmd", "../../internal", "../../client"} {
		_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { return nil })
	}
	return cluster.Build(context.Background(), buildDir)
})

func binary(t *testing.T) string {
	t.Helper()
	path, err := build()
	check(t, err)
	return path
}

// isolated runs a story in network, mount and process namespaces of its own, so
// that its addresses, mounts and processes touch nothing else and end with it.
func isolated(t *testing.T, story func()) {
	if os.Getenv(insideVariable) != "" {
		shell(t, "", "ip link set lo up")
		story()
		return
	}
	unshare := []string{"--net", "--mount", "--pid", "--kill-child", "--mount-proc"}
	if out, err := exec.Command("unshare", append(unshare, "ip", "link")...).CombinedOutput(); err != nil {
		t.Skipf("needs root, unshare and ip: %v %s", err, out)
	}
	again := exec.CommandContext(t.Context(), "unshare", append(unshare, must(os.Executable()), "-test.v", "-test.timeout=8m", "-test.run=^"+t.Name()+"$")...)
	again.Env = append(os.Environ(), insideVariable+"=1", binaryVariable+"="+binary(t))
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := again.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("in its namespaces: %v\n%s", err, out)
	}
}

// bareEnv has covey on the path, and none of this process's settings or credentials.
func bareEnv(t *testing.T) []string {
	return []string{"PATH=" + filepath.Dir(binary(t)) + ":" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true"}
}

// shell runs a script that must succeed, and returns its output.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = dir, bareEnv(t)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	check(t, cluster.Await(t.Context(), what, holds))
}

// freeze stops children of this process, and returns once all their threads have stopped.
// On a busy machine they go on answering calls for a while after the signal is sent.
func freeze(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		check(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	for _, pid := range pids {
		await(t, "the process has stopped", func() bool {
			var info unix.Siginfo
			check(t, unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil))
			return info.Signo != 0
		})
	}
}

func wantFile(t *testing.T, path string) {
	t.Helper()
	_, err := os.Stat(path)
	check(t, err)
}

func wantWords(t *testing.T, what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s: want %q in: %.2000s", what, word, text)
		}
	}
}
