// The drill adds this file to the standard library's time package, in its own nodes alone.

package time

import (
	"sync/atomic"
	"syscall"
	"unsafe"
)

// wallOffset is in nanoseconds. It is shared memory, so a jump also reaches a node that is paused or starting.
var wallOffset = mapWallOffset()

func mapWallOffset() *atomic.Int64 {
	path, ok := syscall.Getenv("COVEY_DRILL_CLOCK")
	if !ok {
		return nil
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		panic(err)
	}
	defer syscall.Close(fd)
	shared, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*atomic.Int64)(unsafe.Pointer(&shared[0]))
}

// offsetNow leaves the monotonic clock alone, as a step of a real clock does.
func offsetNow() (sec int64, nsec int32, mono int64) {
	if sec, nsec, mono = runtimeNow(); wallOffset == nil {
		return sec, nsec, mono
	}
	wall := sec*1e9 + int64(nsec) + wallOffset.Load()
	return wall / 1e9, int32(wall % 1e9), mono
}
