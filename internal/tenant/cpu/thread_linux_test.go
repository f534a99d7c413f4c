package cpu

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAThreadIsConfinedUntilItIsUnbound(t *testing.T) {
	var thread Thread
	cores := func() int {
		var set unix.CPUSet
		if err := unix.SchedGetaffinity(thread.id, &set); err != nil {
			t.Fatal(err)
		}
		return set.Count()
	}
	thread.Bind()
	all := cores()
	if thread.Confine(); cores() != min(slowCores, all) {
		t.Errorf("it is confined to %d of %d cores", cores(), all)
	}
	for before, deadline := thread.Used(), time.Now().Add(time.Minute); thread.Used() < before+time.Millisecond; {
		if time.Now().After(deadline) {
			t.Fatal("the thread's clock stands still")
		}
	}
	if thread.Unbind(); cores() != all {
		t.Errorf("it is left with %d of %d cores", cores(), all)
	}
}
