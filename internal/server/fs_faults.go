//go:build faults

package server

import (
	"github.com/coveydb/covey/internal/disk"
	"github.com/coveydb/covey/internal/disk/faulty"
)

func fileSystem() disk.FS { return faulty.FromEnv() }
