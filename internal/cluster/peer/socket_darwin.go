package peer

import (
	"net"
	"time"
)

// limitUnacknowledged is left to the keepalive of the link's stream.
func limitUnacknowledged(net.Conn, time.Duration) {}
