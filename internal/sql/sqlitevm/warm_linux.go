package sqlitevm

import "golang.org/x/sys/unix"

// populate is refused by older kernels, and the pages then come when they are first used.
func populate(memory []byte) { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }
