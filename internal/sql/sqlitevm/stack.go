package sqlitevm

import (
	"errors"
	"fmt"
	"runtime/debug"
	"unsafe"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sys/unix"
)

// The library's own stack has 64 KB, which a compound SELECT fills at 200 of
// SQLite's 500 terms. So SQL runs on a larger one, taken from the heap:
//
//	| slack | guard: any access faults | <- the stack grows down from here |
//
// The guard is larger than any of SQLite's frames, so none can step over it.
// The slack keeps the heap away from it: a search for the end of a string reads
// a little past that end.
const (
	slackBytes = 4 << 10
	guardBytes = pageBytes
	stackBytes = 8 * pageBytes
	// Aligning the guard may cost a page.
	stackReserveBytes = slackBytes + pageBytes + guardBytes + stackBytes
)

// The library panics when SQLite runs out of either.
var (
	ErrNoMemory = errors.New("SQLite has run out of memory")
	ErrTooDeep  = errors.New("SQLite has run out of stack")
)

// Panic is any other panic under Run.
type Panic struct {
	Cause any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprint(p.Cause) }

type stack struct {
	guard        uintptr
	guardAt, top int32
	inUse        bool
}

func (vm *VM) allocateStack() error {
	start := vm.env.Xsqlite3_malloc64(stackReserveBytes)
	if start == 0 {
		return ErrNoMemory
	}
	start = (start + slackBytes + pageBytes - 1) &^ (pageBytes - 1)
	guard := vm.env.Buf[start:][:guardBytes]
	vm.stack = stack{guard: uintptr(unsafe.Pointer(&guard[0])), guardAt: start, top: start + guardBytes + stackBytes}
	return unix.Mprotect(guard, unix.PROT_NONE)
}

// Run calls do, which uses the connection, on the large stack. A panic becomes
// ErrNoMemory, ErrTooDeep, ErrHalted or a *Panic, and spoils the machine.
func (vm *VM) Run(do func() error) (err error) {
	if !vm.stack.inUse {
		pointer := vm.env.X__stack_pointer()
		own, panicked := *pointer, debug.SetPanicOnFault(true)
		*pointer, vm.stack.inUse = vm.stack.top, true
		defer func() {
			*pointer, vm.stack.inUse = own, false
			debug.SetPanicOnFault(panicked)
		}()
	}
	defer func() {
		if cause := recover(); cause != nil {
			vm.spoilt, err = true, vm.explain(cause)
		}
	}()
	return do()
}

// Spoilt reports whether SQLite was stopped halfway, so that only Close is safe.
func (vm *VM) Spoilt() bool { return vm.spoilt }

func (vm *VM) explain(cause any) error {
	if vm.halted.Load() {
		return ErrHalted
	}
	if fault, ok := cause.(interface{ Addr() uintptr }); ok && fault.Addr()-vm.stack.guard < guardBytes {
		return ErrTooDeep
	}
	if fmt.Sprint(cause) == sqlite3.NOMEM.Error() {
		return ErrNoMemory
	}
	return &Panic{cause, debug.Stack()}
}
