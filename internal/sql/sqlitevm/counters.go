package sqlitevm

import "encoding/binary"

// Where SQLite keeps these in its record of a connection. It has no call that
// sets the first two, or tells whether the others are below zero. A new release
// of the library may move them, and the package's tests then fail.
const (
	changesOffset      = 104
	totalChangesOffset = 112
	// Violations of deferred foreign keys, and of those that a PRAGMA defers.
	deferredOffset       = 536
	pragmaDeferredOffset = 544
)

func (vm *VM) field(offset int32) []byte { return vm.env.Buf[vm.connection+offset:][:8] }

// SetChanges sets what changes() and total_changes() return, so that one
// connection can serve many streams.
func (vm *VM) SetChanges(changes, total int64) {
	binary.LittleEndian.PutUint64(vm.field(changesOffset), uint64(changes))
	binary.LittleEndian.PutUint64(vm.field(totalChangesOffset), uint64(total))
}

// ViolatesDeferred reports whether a COMMIT would fail on a foreign key. SQLite
// counts violations made, less violations repaired, and commits only at zero.
// Repairing older ones can take the count below that.
func (vm *VM) ViolatesDeferred() bool {
	return binary.LittleEndian.Uint64(vm.field(deferredOffset))+binary.LittleEndian.Uint64(vm.field(pragmaDeferredOffset)) != 0
}
