package placement

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/url"
	"sync"
)

// Local is an etcd of one member, for `covey dev` and for tests. Nodes use it as an external one.
type Local struct {
	// Endpoint is HOST:PORT.
	Endpoint string

	gate    *gate
	member  *member
	closing sync.Once
}

// StartLocal starts a Local with its data in dir, and waits until it serves.
func StartLocal(ctx context.Context, dir, listen string, log *slog.Logger) (*Local, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, err
	}
	l := &Local{Endpoint: listener.Addr().String()}
	l.member, err = startMember(memberConfig{dir: dir, name: "local", token: rand.Text(), url: url.URL{Scheme: "http", Host: l.Endpoint}, log: log})
	if err != nil {
		listener.Close()
		return nil, err
	}
	l.gate = openGate(listener, nil, "", "", log)
	l.gate.member.Store(l.member)
	select {
	case <-l.member.etcd.Server.ReadyNotify():
		return l, nil
	case <-l.member.life.Done():
		err = context.Cause(l.member.life)
	case <-ctx.Done():
		err = ctx.Err()
	}
	l.Close()
	return nil, err
}

// Close stops the etcd.
func (l *Local) Close() {
	l.closing.Do(func() {
		l.gate.server.Close()
		l.member.stop()
	})
}
