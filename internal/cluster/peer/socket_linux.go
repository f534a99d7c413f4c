package peer

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// limitUnacknowledged ends a connection whose bytes do not arrive, as gRPC does its own.
// After a cut, TCP's backoff would else keep it silent long after the network is back.
func limitUnacknowledged(conn net.Conn, limit time.Duration) {
	if withDescriptor, ok := conn.(syscall.Conn); ok {
		if raw, err := withDescriptor.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
			})
		}
	}
}
