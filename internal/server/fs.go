//go:build !faults

package server

import "github.com/coveydb/covey/internal/storage/disk"

func fileSystem() disk.FS { return disk.OS }
