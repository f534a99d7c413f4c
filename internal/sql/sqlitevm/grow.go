package sqlitevm

import (
	"reflect"
	"unsafe"
)

// memory is how the translated code asks for more pages.
type memory = interface {
	Slice() *[]byte
	Grow(pages, maxPages int64) int64
}

// Grower decides whether a machine's memory may grow by so many bytes. If so it calls
// grow, which reports whether that worked, and returns the same.
type Grower func(bytes int64, grow func() bool) bool

type meteredMemory struct {
	memory
	grower Grower
}

func (m meteredMemory) Grow(pages, maxPages int64) (before int64) {
	if pages == 0 {
		return m.memory.Grow(0, maxPages)
	}
	before = -1
	m.grower(pages*pageBytes, func() bool {
		before = m.memory.Grow(pages, maxPages)
		return before >= 0
	})
	return before
}

// GrowThrough has every growth of the memory pass through grower. The library has
// no call for that, so this replaces a private field, and the package's tests fail if that moves.
func (vm *VM) GrowThrough(grower Grower) {
	field := reflect.ValueOf(vm.env.Module).Elem().FieldByName("memImp")
	current := reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Interface().(*memory)
	*current = meteredMemory{*current, grower}
}
