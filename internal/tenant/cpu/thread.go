package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Go's scheduler is told of extra processors in steps, since each change stops every goroutine.
const (
	processorStep      = 2
	maxExtraProcessors = 96
)

// Thread is the thread that a goroutine has bound itself to. Its user has a lock for it.
type Thread struct {
	id       int
	confined bool
}

// Bind keeps the calling goroutine on its thread, so that another can watch and confine it.
func (t *Thread) Bind() {
	runtime.LockOSThread()
	t.id = threadID()
}

// Unbind is called by the goroutine that called Bind.
func (t *Thread) Unbind() {
	t.Free()
	runtime.UnlockOSThread()
}

// Used is the processor time that the thread has had, from any fixed start.
func (t *Thread) Used() time.Duration { return threadTime(t.id) }

// Confine keeps the thread off the core that is left for short work.
func (t *Thread) Confine() {
	if !t.confined {
		t.confined = true
		setCores(t.id, true)
	}
}

// EnterLane confines a thread whose work can pause, where that leaves short work a core of its own.
func (t *Thread) EnterLane() {
	if ownsCores || Stuck() > 0 {
		t.Confine()
	}
}

// Free undoes Confine.
func (t *Thread) Free() {
	if t.confined {
		t.confined = false
		setCores(t.id, false)
	}
}

// processors counts the stuck threads of the whole process.
var processors struct {
	stuck atomic.Int64

	mu          sync.Mutex
	base, extra int
}

// Stuck is how many confined threads cannot pause.
func Stuck() int { return int(processors.stuck.Load()) }

// AddStuck counts threads in or out. Call Balance soon after.
func AddStuck(threads int) { processors.stuck.Add(int64(threads)) }

// Balance gives Go's scheduler a processor for each stuck thread, and a few more while the lanes are busy. Short
// work would else queue behind long copies, which the kernel can preempt and Go cannot. With shrink it also takes back spare ones.
func Balance(busy, shrink bool) (extra int) {
	p := &processors
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := (Stuck() + processorStep - 1) / processorStep * processorStep
	if busy {
		wanted += processorStep
	}
	wanted = min(wanted, maxExtraProcessors)
	if wanted > p.extra || shrink && wanted < p.extra {
		if p.extra == 0 {
			p.base = runtime.GOMAXPROCS(0)
		}
		p.extra = wanted
		runtime.GOMAXPROCS(p.base + p.extra)
	}
	return p.extra
}
