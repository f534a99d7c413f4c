package dev

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

type session struct {
	*testing.T
	process *exec.Cmd
	output  *bufio.Scanner
	urls    []string
}

func startDev(t *testing.T, binary, dir string) *session {
	s := &session{T: t, process: exec.CommandContext(t.Context(), binary, "dev", "--dir", dir, "--port", "0", "--restart-after", "100ms")}
	s.process.Stderr = t.Output()
	out, err := s.process.StdoutPipe()
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.process.Wait() })
	s.output = bufio.NewScanner(out)
	for range 3 {
		s.urls = append(s.urls, s.expect(`^n\d +(http\S+)`))
	}
	s.expect(`is (ready)`)
	return s
}

// expect reads up to a line that matches, and returns the pattern's group.
func (s *session) expect(pattern string) string {
	s.Helper()
	for s.output.Scan() {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(s.output.Text()); match != nil {
			return match[1]
		}
	}
	s.Fatalf("covey dev never printed %s", pattern)
	return ""
}

func (s *session) sql(node int, sql, want string) {
	s.Helper()
	response, err := http.Post(s.urls[node]+"/db/t/sql", "application/json", strings.NewReader(`{"sql": "`+sql+`"}`))
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		s.Fatalf("%s: %s %s", sql, response.Status, body)
	}
}

func wantFailure(t *testing.T, command *exec.Cmd, words string) {
	t.Helper()
	if out, err := command.CombinedOutput(); err == nil || !strings.Contains(string(out), words) {
		t.Fatalf("%v: %v, %s; want a failure with %q", command.Args, err, out, words)
	}
}

func TestCluster(t *testing.T) {
	dir, binary := t.TempDir(), filepath.Join(t.TempDir(), "covey")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../cmd/covey").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	badSetting := exec.Command(binary, "dev", "--dir", dir, "--port", "0")
	badSetting.Env = append(os.Environ(), "OBJECT_REPLICAS=many")
	wantFailure(t, badSetting, "OBJECT_REPLICAS")

	s := startDev(t, binary, dir)
	wantFailure(t, exec.Command(binary, "dev", "--dir", dir, "--port", "0"), "is running")
	s.sql(0, "CREATE TABLE t AS SELECT 'kept' AS x", "")
	pidFile, _ := os.ReadFile(filepath.Join(dir, "n1.pid"))
	pid, err := strconv.Atoi(strings.TrimSpace(string(pidFile)))
	if err != nil || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Fatalf("cannot kill n1 by its pid file, %q", pidFile)
	}
	// A read comes first: a write that meets the dying owner may have an unknown outcome.
	s.sql(1, "SELECT x FROM t", "kept")
	s.sql(1, "UPDATE t SET x = x || ' twice' RETURNING x", "kept twice")
	if s.expect(`^n1 .* pid (\d+)`) == strconv.Itoa(pid) {
		t.Fatal("n1 did not come back as a new process")
	}
	_ = s.process.Process.Signal(syscall.SIGTERM)
	if err := s.process.Wait(); err != nil {
		t.Fatal(err)
	}

	s = startDev(t, binary, dir)
	s.sql(2, "SELECT x FROM t", "kept twice")
	_ = s.process.Process.Kill()
	for _, url := range s.urls {
		for deadline, tick := time.Now().Add(time.Minute), time.Tick(10*time.Millisecond); listens(url); <-tick {
			if time.Now().After(deadline) {
				t.Fatalf("%s outlived covey dev", url)
			}
		}
	}
}

func listens(url string) bool {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
