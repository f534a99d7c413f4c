package peer

import (
	"net"
	"time"
)

// limitUnacknowledged is left to the socket's pings.
func limitUnacknowledged(net.Conn, time.Duration) {}
