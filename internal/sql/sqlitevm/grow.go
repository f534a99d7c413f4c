package sqlitevm

import (
	"reflect"
	"slices"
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

// GrowThrough has every growth of the memory pass through grower.
func (vm *VM) GrowThrough(grower Grower) {
	current := privateField[memory](vm.env.Module, "memImp")
	*current = meteredMemory{*current, grower}
}

// Warm has the kernel provide the last bytes of the memory, a piece at a time for as long as more allows. SQLite
// fills a large value in one step that cannot be preempted. With a page fault for each page, that would hold up
// Go's collector, and so every other call.
func (vm *VM) Warm(bytes int64, more func() bool) {
	const pieceBytes = 1 << 20
	if bytes < pieceBytes {
		return
	}
	for piece := range slices.Chunk(vm.env.Buf[int64(len(vm.env.Buf))-bytes:], pieceBytes) {
		if !more() {
			return
		}
		populate(piece)
	}
}

// privateField reaches what the library has no call for. If a release moves it, the package's tests fail.
func privateField[T any](owner any, name string) *T {
	field := reflect.ValueOf(owner).Elem().FieldByName(name)
	return reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Interface().(*T)
}
