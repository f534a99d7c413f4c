package config

import (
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
	var stat unix.Statfs_t
	if s.TempBytes > 0 {
		return s.TempBytes
	} else if unix.Statfs(dir, &stat) != nil {
		return leastBytes
	}
	return max(int64(stat.Bavail)*int64(stat.Bsize)/2, leastBytes) //nolint:unconvert // Bsize has another type on macOS.
}
