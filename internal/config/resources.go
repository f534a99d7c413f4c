package config

import (
	"cmp"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// Memory is NODE_MEMORY_MB in bytes. By default it is four fifths of what the process may
// have, so that going past it by a quarter is not fatal.
func (s *Settings) Memory() int64 {
	if s.MemoryBytes > 0 {
		return s.MemoryBytes
	}
	allowed := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := provider(); err == nil {
			allowed = min(allowed, limit)
		}
	}
	return int64(allowed / 5 * 4)
}

// CallMemory is the part of Memory that is lent to calls. The rest is for the
// objects' copies, the journal, the connections, etcd and garbage.
func (s *Settings) CallMemory() int64 { return s.Memory() / 2 }

// Temp is NODE_TEMP_MB in bytes. By default it is half of what is free in dir.
func (s *Settings) Temp(dir string) int64 {
	const leastBytes = 256 * mebibyte
	if s.TempBytes > 0 {
		return s.TempBytes
	}
	free, _ := DiskSpace(dir)
	return max(free/2, leastBytes)
}

// MinFree is NODE_MIN_FREE_MB in bytes, for a disk of some size.
func (s *Settings) MinFree(diskBytes int64) int64 {
	return cmp.Or(s.MinFreeBytes, min(diskBytes/20, 4096*mebibyte))
}

// DiskSpace returns the bytes of the file system that has dir: both zero if it does not say.
func DiskSpace(dir string) (free, total int64) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0, 0
	}
	block := int64(stat.Bsize) //nolint:unconvert // Bsize has another type on macOS.
	return int64(stat.Bavail) * block, int64(stat.Blocks) * block
}
