package sqlitevm

import (
	"bytes"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// Compile makes a call that compiles text, and returns the error that SQLite gave.
//
// For an unknown function in an index, a CHECK or a generated column, SQLite gives the
// error's offset within that object's CREATE statement. The library cuts text at
// that offset, and panics if text is shorter. SQLite has returned by then, and is sound.
func (vm *VM) Compile(text string, call func() error) (err error) {
	before := *vm.env.X__stack_pointer()
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if *vm.env.X__stack_pointer() != before || int(vm.env.Xsqlite3_error_offset(vm.connection)) <= len(text) {
			panic(cause)
		}
		message, _, _ := bytes.Cut(vm.env.Buf[vm.env.Xsqlite3_errmsg(vm.connection):], []byte{0})
		err = fmt.Errorf("%w: %s", sqlite3.ERROR, message)
	}()
	return call()
}
