package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/coveydb/covey/internal/dev"
)

// Node is one `covey serve`, running or not. Its fields apply at the next Launch.
type Node struct {
	Name, URL    string
	Dir, LogPath string
	// Command is the binary, after any wrapper that execs it.
	Command    []string
	Flags, Env []string
	// Token and HTTP, if set, are what Get calls the node with.
	Token string
	HTTP  *http.Client

	process  *exec.Cmd
	launched time.Time
	exited   chan struct{}
}

// Launch starts the node's process, which ends with this one at the latest.
func (n *Node) Launch() error {
	log, err := os.OpenFile(n.LogPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	args := slices.Concat(n.Command[1:], []string{"serve", "--" + dev.ExitWithStdinFlag, "--name", n.Name, "--data-dir", n.Dir}, n.Flags)
	process := exec.Command(n.Command[0], args...)
	// Not this process's environment, whose settings and credentials are not the test's.
	process.Env = append([]string{"PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true"}, n.Env...)
	process.Stdout, process.Stderr = log, log
	if _, err := process.StdinPipe(); err != nil {
		return err
	}
	n.launched = time.Now()
	if err := process.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.process, n.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	return nil
}

// Start launches the node, and waits until it is ready.
func (n *Node) Start(ctx context.Context) error {
	if err := n.Launch(); err != nil {
		return err
	}
	return n.AwaitReady(ctx)
}

// AwaitReady waits until the node takes calls.
func (n *Node) AwaitReady(ctx context.Context) error {
	err := Await(ctx, n.Name+" is ready", func() bool {
		_, err := n.Get(ctx, "/readyz")
		return err == nil || !n.Running()
	})
	if err != nil || !n.Running() {
		return fmt.Errorf("%s did not start; its log:\n%s", n.Name, n.Log())
	}
	return nil
}

// Running reports whether the node has a process.
func (n *Node) Running() bool {
	if n.process == nil {
		return false
	}
	select {
	case <-n.exited:
		return false
	default:
		return true
	}
}

// Pid is the id of the node's process.
func (n *Node) Pid() int { return n.process.Process.Pid }

// Signal sends a signal to the node, if it is running.
func (n *Node) Signal(signal syscall.Signal) {
	if n.Running() {
		_ = n.process.Process.Signal(signal)
	}
}

// Kill is kill -9, and returns once the process has gone.
func (n *Node) Kill() {
	if n.Signal(syscall.SIGKILL); n.process != nil {
		<-n.exited
	}
}

// Terminate sends SIGTERM, and fails unless the node exits with 0.
func (n *Node) Terminate(ctx context.Context) error {
	n.Signal(syscall.SIGTERM)
	if err := Await(ctx, n.Name+" exits", func() bool { return !n.Running() }); err != nil {
		return err
	}
	if state := n.process.ProcessState; !state.Success() {
		return fmt.Errorf("%s ended with %s", n.Name, state)
	}
	return nil
}

// Wipe kills the node, and deletes its data directory.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.Dir)
}

// Log is everything that the node's runs have logged.
func (n *Node) Log() string {
	log, _ := os.ReadFile(n.LogPath)
	return string(log)
}

// Get returns the body at one of the node's paths, and fails unless the status is 200.
func (n *Node) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.URL+path, nil)
	if err != nil {
		return "", err
	}
	if n.Token != "" {
		request.Header.Set("Authorization", "Bearer "+n.Token)
	}
	response, err := cmp.Or(n.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Metric returns the sum of the series whose name and labels start with prefix.
func (n *Node) Metric(ctx context.Context, prefix string) (float64, error) {
	page, err := n.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			if err != nil {
				return 0, err
			}
			sum, found = sum+value, true
		}
	}
	if !found {
		return 0, fmt.Errorf("%s has no metric %s", n.Name, prefix)
	}
	return sum, nil
}

// Flag returns the value that Flags gives a flag, such as "--peer-listen".
func (n *Node) Flag(name string) string { return n.Flags[slices.Index(n.Flags, name)+1] }
