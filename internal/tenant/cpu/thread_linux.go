package cpu

import (
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"
)

var allowedCores, confinedCores, ownsCores = coreSets()

// coreSets returns the cores that the process may use, and slowCores of them. It owns them unless
// a quota gives it only a share of a larger machine, where processes must not all pick the same.
func coreSets() (allowed, confined unix.CPUSet, owned bool) {
	_ = unix.SchedGetaffinity(0, &allowed) // with empty sets, setCores fails and changes nothing
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if owned = len(cores) <= slowCores+1; !owned {
		rand.Shuffle(len(cores), func(i, j int) { cores[i], cores[j] = cores[j], cores[i] })
	}
	for _, core := range cores[:min(slowCores, len(cores))] {
		confined.Set(core)
	}
	return allowed, confined, owned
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
