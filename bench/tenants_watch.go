package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

const (
	// Past either of these the nodes are killed, to spare the machine.
	stopMemoryBytes = 3 * nodeMemoryMB * megabyte
	stopDiskBytes   = 10 << 30

	watchInterval = 50 * time.Millisecond
	// A look at the disk costs a system call for each connection, so it is rarer.
	diskEvery = 10
)

// peaks are those of the worst node.
type peaks struct {
	memoryBytes, diskBytes int64
	// killed says that a peak made the benchmark kill the nodes.
	killed bool
}

// watchNodes follows the nodes until ctx ends, or it has to kill them and call stop.
func watchNodes(ctx context.Context, nodes []*cluster.Node, stop func()) (p peaks) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for tick := 0; ; tick++ {
		for _, n := range nodes {
			if !n.Running() {
				continue
			}
			// A process that is exiting has no figure.
			memoryBytes, _ := peakMemoryBytes(n.Pid())
			if p.memoryBytes = max(p.memoryBytes, memoryBytes); tick%diskEvery == 0 {
				p.diskBytes = max(p.diskBytes, unlinkedBytes(n.Pid()))
			}
		}
		if p.killed = p.memoryBytes > stopMemoryBytes || p.diskBytes > stopDiskBytes; p.killed {
			stop()
			for _, n := range nodes {
				n.Signal(syscall.SIGKILL)
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return p
		}
	}
}

func peakMemoryBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, err = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10, err
}

// unlinkedBytes is the disk taken by a process's open files that have no name.
func unlinkedBytes(pid int) (sum int64) {
	const blockBytes = 512
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		var file syscall.Stat_t
		if syscall.Stat(path, &file) == nil && file.Mode&syscall.S_IFMT == syscall.S_IFREG && file.Nlink == 0 {
			sum += file.Blocks * blockBytes
		}
	}
	return sum
}
