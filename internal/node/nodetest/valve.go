package nodetest

import (
	"net"
	"sync"
	"sync/atomic"
)

// Valve is a listener whose connections can be made to stall, as on a link
// that has stopped delivering. Nothing is lost: it arrives late.
type Valve struct {
	net.Listener
	mu     sync.Mutex
	opened *sync.Cond
	shut   bool
	// RefusesNew closes each further connection, and leaves those that are there.
	RefusesNew atomic.Bool
}

func newValve(l net.Listener) *Valve {
	v := &Valve{Listener: l}
	v.opened = sync.NewCond(&v.mu)
	return v
}

// Shut holds back whatever arrives from now on.
func (v *Valve) Shut() { v.set(true) }

// Open delivers it.
func (v *Valve) Open() { v.set(false) }

func (v *Valve) set(shut bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.shut = shut
	v.opened.Broadcast()
}

// Accept implements net.Listener.
func (v *Valve) Accept() (net.Conn, error) {
	conn, err := v.Listener.Accept()
	for ; err == nil && v.RefusesNew.Load(); conn, err = v.Listener.Accept() {
		_ = conn.Close()
	}
	if err != nil {
		return nil, err
	}
	return valveConn{conn, v}, nil
}

type valveConn struct {
	net.Conn
	valve *Valve
}

func (c valveConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.valve.mu.Lock()
	defer c.valve.mu.Unlock()
	for c.valve.shut {
		c.valve.opened.Wait()
	}
	return n, err
}
