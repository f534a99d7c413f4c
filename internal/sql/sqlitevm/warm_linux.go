package sqlitevm

import "golang.org/x/sys/unix"

// Older kernels refuse this advice, and the pages then come when they are first used.

func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
func populate(memory []byte)        { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }
