package hrana

import (
	"bufio"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// underlay is the connection under a WebSocket. The library's closing handshake reads the
// rest of a message a byte at a time, and cannot be cut short, so that is done here.
type underlay struct {
	net.Conn
	deaf atomic.Bool
}

// abandon reads no more, and leaves a moment for the reason to reach the client.
func (w *underlay) abandon() {
	if !w.deaf.Swap(true) {
		time.AfterFunc(lastWordsTime, func() { _ = w.Close() })
	}
}

func (w *underlay) Read(p []byte) (int, error) {
	if w.deaf.Load() {
		time.Sleep(lastWordsTime)
		return 0, os.ErrDeadlineExceeded
	}
	return w.Conn.Read(p)
}

// hijacker puts an underlay around the connection that the library takes.
type hijacker struct {
	http.ResponseWriter
	wire *underlay
}

func (h hijacker) Hijack() (_ net.Conn, buffered *bufio.ReadWriter, err error) {
	h.wire.Conn, buffered, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return h.wire, buffered, err
}
