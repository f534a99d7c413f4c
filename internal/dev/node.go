package dev

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	stopTimeout  = 90 * time.Second
	readyPoll    = 20 * time.Millisecond
	readyTimeout = 2 * time.Second
)

// node is a child process, over its restarts.
type node struct {
	name, url string
	// path is the data directory. The log and the pid file are beside it.
	path   string
	binary string
	args   []string

	pid int
	// exited closes when the process has ended, and exit says how.
	exited chan struct{}
	exit   *os.ProcessState
}

// start runs the process. When ctx ends it is told to stop.
func (n *node) start(ctx context.Context, running *sync.WaitGroup) error {
	log, err := os.OpenFile(n.path+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	process := exec.CommandContext(ctx, n.binary, n.args...)
	process.Stdout, process.Stderr = log, log
	// In a group of its own it misses Ctrl-C, which the parent passes on once.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process.WaitDelay = stopTimeout
	process.Cancel = func() error {
		_ = process.Process.Signal(syscall.SIGCONT)
		return process.Process.Signal(syscall.SIGTERM)
	}
	if _, err := process.StdinPipe(); err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.pid, n.exited = process.Process.Pid, exited
	err = os.WriteFile(n.path+".pid", []byte(strconv.Itoa(n.pid)+"\n"), 0o600)
	running.Go(func() {
		_ = process.Wait()
		// A stale pid may become another program's.
		os.Remove(n.path + ".pid")
		n.exit = process.ProcessState
		close(exited)
	})
	return err
}

// awaitReady waits until the node is ready and knows all of the cluster.
func (n *node) awaitReady(ctx context.Context, cluster []*node) error {
	for n.readyNodes(ctx) < len(cluster) {
		for _, other := range cluster {
			select {
			case <-other.exited:
				return fmt.Errorf("%s did not start: %s", other.name, other.lastWords())
			default:
			}
		}
		select {
		case <-time.After(readyPoll):
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (see %s.log): %w", n.name, n.path, ctx.Err())
		}
	}
	return nil
}

// readyNodes returns how many nodes this one knows, or zero if it is not ready.
func (n *node) readyNodes(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, n.url+"/readyz", nil)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	var ready struct{ Nodes int }
	_ = json.NewDecoder(response.Body).Decode(&ready)
	return ready.Nodes
}

// lastWords is why the process exited, in its own words if it gave any.
func (n *node) lastWords() string {
	const marker = "\ncovey: "
	log, _ := os.ReadFile(n.path + ".log")
	text := "\n" + string(log)
	if i := strings.LastIndex(text, marker); i >= 0 && n.exit.ExitCode() == 1 {
		return strings.TrimSpace(text[i+len(marker):])
	}
	return fmt.Sprintf("%v; see %s.log", n.exit, n.path)
}

func (n *node) supervise(ctx context.Context, running *sync.WaitGroup, restartAfter time.Duration, out io.Writer) {
	for <-n.exited; ctx.Err() == nil; <-n.exited {
		fmt.Fprintf(out, "%s exited (%s). It comes back in %v.\n", n.name, n.lastWords(), restartAfter)
		select {
		case <-time.After(restartAfter):
		case <-ctx.Done():
			return
		}
		if err := n.start(ctx, running); err != nil {
			fmt.Fprintf(out, "%s cannot start: %v\n", n.name, err)
			return
		}
		fmt.Fprintf(out, "%-4s %s  pid %d\n", n.name, n.url, n.pid)
	}
}
