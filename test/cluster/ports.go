package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

// The blocks lie below the ports that the kernel hands out, so that nothing
// takes a node's port while the node is down.
const (
	firstPort = 21000
	blockSize = 64
	blocks    = 150
)

// ports is a block of loopback ports that no other cluster on the machine uses.
type ports struct {
	lock   *flock.Flock
	unused int
}

func reservePorts() (*ports, error) {
	for block := range blocks {
		p := &ports{unused: firstPort + block*blockSize}
		p.lock = flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("covey-ports-%d.lock", p.unused)))
		if locked, _ := p.lock.TryLock(); !locked {
			continue
		}
		if p.allFree() {
			return p, nil
		}
		p.release()
	}
	return nil, errors.New("no block of loopback ports is free")
}

func (p *ports) allFree() bool {
	// A child that is forked meanwhile would keep a probe listening until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for port := p.unused; port < p.unused+blockSize; port++ {
		listener, err := net.Listen("tcp", address(port))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

func (p *ports) next() string {
	p.unused++
	return address(p.unused - 1)
}

func (p *ports) release() { _ = p.lock.Unlock() }

func address(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
