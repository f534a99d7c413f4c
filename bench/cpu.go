package main

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// cpuTime is the processor time that a system's processes have used.
type cpuTime struct {
	servers time.Duration
	// clients is this process, with Covey's etcd, and the load generators that it has waited for.
	clients time.Duration
}

func (c cpuTime) total() time.Duration { return c.servers + c.clients }

func (c cpuTime) since(before cpuTime) cpuTime {
	return cpuTime{c.servers - before.servers, c.clients - before.clients}
}

// readCPU counts the servers with their children, living and dead.
func readCPU(servers []int) (used cpuTime, err error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return used, err
	}
	for _, p := range all {
		stat, err := p.Stat()
		if err != nil {
			continue // it has just ended, and its parent has its time
		}
		own := time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		if stat.PID == os.Getpid() {
			used.clients = own
		} else if slices.Contains(servers, stat.PID) || slices.Contains(servers, stat.PPID) {
			used.servers += own
		}
	}
	if used.servers == 0 {
		return used, errors.New("/proc shows none of the servers")
	}
	return used, nil
}

// readSteal returns the time for which the host has run something else on this machine's cores.
func readSteal() (time.Duration, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := fs.Stat()
	return time.Duration(stat.CPUTotal.Steal * float64(time.Second)), err
}
