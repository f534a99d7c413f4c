package main

import (
	"bufio"
	"context"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/clock"
)

const (
	// socketBufferBytes keeps what is unread in the node, and not in the kernel.
	socketBufferBytes = 64 << 10
	// smallAnswerBytes is the most that a loud client reads of one answer.
	smallAnswerBytes = 256 << 10

	uplinkBytesPerSec = 300 * megabyte
	uplinkPieceBytes  = 256 << 10
)

// uplink paces all large uploads together, as a network would. Over loopback they would take a core from the node.
var uplink = rate.NewLimiter(uplinkBytesPerSec, 2*uplinkPieceBytes)

// socket is a loud client's connection. No library would leave a frame unfinished, or share its payload.
type socket struct {
	net.Conn
	in *bufio.Reader
}

// conversation is what a client says on one connection, in one protocol.
type conversation struct {
	// open, if set, is the handshake. Its outcome is zero if it worked.
	open func(socket) outcome
	// calls are sent without waiting for an answer.
	calls []net.Buffers
	// next reads one answer, or the start of a large one.
	next func(socket) outcome
}

func dropped(err error) outcome { return outcome{gotDropped, err.Error()} }

// dial returns a connection that ends with ctx.
func dial(ctx context.Context, at target) (socket, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(at.node.URL, "http://"))
	if err != nil {
		return socket{}, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	tcp := conn.(*net.TCPConn)
	_, _ = tcp.SetReadBuffer(socketBufferBytes), tcp.SetWriteBuffer(socketBufferBytes)
	return socket{conn, bufio.NewReader(conn)}, nil
}

func (s socket) send(ctx context.Context, parts net.Buffers) error {
	for _, part := range parts {
		for piece := range slices.Chunk(part, uplinkPieceBytes) {
			if len(piece) == uplinkPieceBytes {
				if err := uplink.WaitN(ctx, len(piece)); err != nil {
					return err
				}
			}
			if _, err := s.Write(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

// connect dials and shakes hands. It counts a failure as one call's.
func (l *loud) connect(ctx context.Context, at target, open func(socket) outcome) (s socket, failure outcome) {
	l.sent(1)
	s, err := dial(ctx, at)
	if err != nil {
		failure = outcome{gotNoSocket, err.Error()}
	} else if open != nil {
		failure = open(s)
	}
	if failure.code != "" {
		l.got(1, failure)
	} else {
		l.sent(-1)
	}
	return s, failure
}

// converse has a conversation, holds on to a large answer, and returns the last outcome.
func (l *loud) converse(ctx context.Context, at target, c conversation) outcome {
	var writing sync.WaitGroup
	defer writing.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	s, last := l.connect(ctx, at, c.open)
	if last.code != "" {
		return last
	}
	l.sent(len(c.calls))
	// A node may refuse before it has read everything. The reader also meets any failure to write.
	writing.Go(func() {
		for _, parts := range c.calls {
			_ = s.send(ctx, parts)
		}
	})
	for left := len(c.calls); left > 0; left-- {
		switch last = c.next(s); last.code {
		case gotUnread:
			l.got(left, last)
			clock.Sleep(ctx, clock.Real, holdTime)
			return last
		case gotDropped, gotClosed:
			l.got(left, last)
			return last
		}
		l.got(1, last)
	}
	return last
}

// unfinished leaves out the last byte of each call.
func (c conversation) unfinished() conversation {
	for _, parts := range c.calls {
		last := &parts[len(parts)-1]
		*last = (*last)[:len(*last)-1]
	}
	return c
}
