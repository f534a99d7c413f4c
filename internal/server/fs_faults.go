//go:build faults

package server

import (
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/disk/faulty"
)

func fileSystem() disk.FS { return faulty.FromEnv() }
