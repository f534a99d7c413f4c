//go:build linux

package e2e_test

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// relay stands before a node's peer port, so that a story can cut the way to it.
type relay struct {
	t  *testing.T
	mu sync.Mutex
	// whole ends when the way is cut.
	whole context.Context
	end   context.CancelFunc
}

func startRelay(t *testing.T, from, to string) *relay {
	listener := must(net.Listen("tcp", from))
	t.Cleanup(func() { listener.Close() })
	r := &relay{t: t}
	r.mend()
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			go carry(r.whole, in, to)
			r.mu.Unlock()
		}
	}()
	return r
}

func carry(whole context.Context, in net.Conn, to string) {
	defer in.Close()
	out, err := new(net.Dialer).DialContext(whole, "tcp", to)
	if err != nil {
		return
	}
	defer out.Close()
	ctx, done := context.WithCancel(whole)
	pass := func(dst, src net.Conn) {
		defer done()
		_, _ = io.Copy(gate{ctx, dst}, src)
	}
	go pass(in, out)
	go pass(out, in)
	<-ctx.Done()
}

// gate passes nothing on from the moment that its context ends.
type gate struct {
	open context.Context
	to   io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	if err := g.open.Err(); err != nil {
		return 0, err
	}
	return g.to.Write(data)
}

func (r *relay) cut() { r.end() }

func (r *relay) mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.whole, r.end = context.WithCancel(r.t.Context())
}
