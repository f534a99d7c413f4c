// Package sqlitevm is the machine under one SQLite connection. The library
// compiles SQLite to Go and gives each connection a memory of its own; this is
// the only package that looks inside it.
package sqlitevm

import (
	"errors"
	"sync/atomic"

	"github.com/ncruces/go-sqlite3"
)

// The memory grows in pages of this size.
const pageBytes = 64 << 10

// VM is a connection's memory and stack.
type VM struct {
	env *sqlite3.ExtEnv
	// connection is the address of SQLite's own record of the connection.
	connection int32
	stack      stack
	spoilt     bool
	halted     atomic.Bool
}

// extension exists because only an extension is shown the connection's memory.
type extension struct{ vm *VM }

func (e extension) Xsqlite3_extension_init(connection, _, _ int32) int32 {
	e.vm.connection = connection
	return 0
}

// Of returns the machine of a connection that has just been opened. Call it once.
func Of(c *sqlite3.Conn) (*VM, error) {
	vm := &VM{}
	keep := func(env *sqlite3.ExtEnv) extension {
		vm.env = env
		return extension{vm}
	}
	//nolint:staticcheck // Its successor needs Go 1.27.
	if err := sqlite3.ExtensionInit(c, keep, func() (_, _, _, _ int64) { return }); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	if err := vm.allocateStack(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return vm, nil
}

// Close frees the connection's memory and files without running SQLite, which
// may be in any state.
func (vm *VM) Close() { _ = vm.env.Close() }

// Reserve returns what to pass to sqlite3.WithMaxMemory, for SQLite to have so much beside its stack.
func Reserve(bytes int64) int64 { return bytes + stackReserveBytes }
