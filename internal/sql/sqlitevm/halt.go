package sqlitevm

import (
	"errors"

	"golang.org/x/sys/unix"
)

// ErrHalted is what Run returns after Halt.
var ErrHalted = errors.New("SQLite was halted")

// Halt stops SQLite wherever it is, even within one function call, by making its
// next access to memory fault. Any goroutine may call it, but only during Run, and
// while no Go code that must not panic can touch or grow that memory.
func (vm *VM) Halt() {
	vm.halted.Store(true)
	_ = unix.Mprotect(vm.env.Buf, unix.PROT_NONE) // SQLite then runs on to its next check
}

// Unhalt makes the memory usable again. A machine that did not fault meanwhile is sound.
func (vm *VM) Unhalt() {
	if !vm.halted.Load() {
		return
	}
	vm.halted.Store(false)
	// Unprotected memory is all that keeps the engine's next look at it from ending the process.
	if err := errors.Join(unix.Mprotect(vm.env.Buf[:vm.stack.guardAt], usable), unix.Mprotect(vm.env.Buf[vm.stack.guardAt+guardBytes:], usable)); err != nil {
		panic(err)
	}
}

const usable = unix.PROT_READ | unix.PROT_WRITE
