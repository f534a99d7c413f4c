package cpu

import (
	"time"

	"golang.org/x/sys/unix"
)

var allowedCores, confinedCores = coreSets()

// coreSets returns the cores that the process may use, and the last slowCores of them.
func coreSets() (allowed, confined unix.CPUSet) {
	_ = unix.SchedGetaffinity(0, &allowed) // with empty sets, setCores fails and changes nothing
	confined = allowed
	for core := 0; confined.Count() > slowCores; core++ {
		confined.Clear(core)
	}
	return allowed, confined
}

func threadID() int { return unix.Gettid() }

// setCores may be refused in a sandbox. The kernel then shares all cores as it sees fit.
func setCores(thread int, confined bool) {
	cores := &allowedCores
	if confined {
		cores = &confinedCores
	}
	_ = unix.SchedSetaffinity(thread, cores)
}

func threadTime(thread int) time.Duration {
	// How pthread_getcpuclockid names a thread's clock.
	const perThread, scheduler = 4, 2
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^thread<<3|perThread|scheduler), &t) // the thread is bound, and so exists
	return time.Duration(t.Nano())
}
