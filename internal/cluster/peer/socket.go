package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
)

const (
	sizeBytes = 4
	// bufferBytes is the most that a socket keeps between batches, each way.
	bufferBytes = 32 << 10
	// Each end sends an empty batch at every tick, and gives up after so many with no byte.
	// Ticks are counted, not timed, so that a pause of this process is not blamed on the other.
	pingInterval = deadConnectionTime / 4
	silentPings  = 6
)

// socket carries batches on a direct connection, each after its size. A failure either way closes it.
type socket struct {
	// raw is under conn's TLS, whose own Close may wait.
	raw, conn net.Conn
	in        *bufio.Reader
	out       []byte

	heard, pinging atomic.Bool
}

func newSocket(raw, conn net.Conn) *socket {
	limitUnacknowledged(raw, deadConnectionTime/2)
	s := &socket{raw: raw, conn: conn}
	s.in = bufio.NewReaderSize(hearing{conn, &s.heard}, bufferBytes)
	return s
}

// hearing notes each read, since a large batch may take long to arrive.
type hearing struct {
	io.Reader
	heard *atomic.Bool
}

func (h hearing) Read(p []byte) (int, error) {
	defer h.heard.Store(true)
	return h.Reader.Read(p)
}

// watch closes the socket when it falls silent, and waits until then or until ctx ends. The stream's
// own pings say nothing of this connection, which a proxy may acknowledge and not pass on.
func (s *socket) watch(ctx context.Context) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for silent := 0; silent < silentPings; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if silent++; s.heard.Swap(false) {
			silent = 0
		}
		if !s.pinging.Swap(true) {
			go func() {
				defer s.pinging.Store(false)
				_, _ = s.conn.Write(make([]byte, sizeBytes)) // writes never mingle, and the reader sees a failure
			}()
		}
	}
	s.close()
}

func (s *socket) close() { s.raw.Close() }

func (s *socket) Send(batch *pb.Batch) error {
	size := batch.SizeVT()
	frame := slices.Grow(s.out[:0], sizeBytes+size)[:sizeBytes+size]
	if cap(frame) <= bufferBytes {
		s.out = frame
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	_, err := batch.MarshalToSizedBufferVT(frame[sizeBytes:])
	if err == nil {
		_, err = s.conn.Write(frame)
	}
	if err != nil {
		s.close()
	}
	return err
}

func (s *socket) Recv() (*pb.Batch, error) {
	batch := new(pb.Batch)
	data, err := s.next()
	for err == nil && len(data) == 0 {
		data, err = s.next()
	}
	if err == nil {
		err = codec{}.Unmarshal(data, batch)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return batch, nil
}

// next returns a batch's bytes, which are valid until the next call.
func (s *socket) next() ([]byte, error) {
	header, err := s.take(sizeBytes)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxMessageBytes {
		return nil, fmt.Errorf("a batch of %d bytes is too large", size)
	}
	return s.take(int(size))
}

func (s *socket) take(size int) ([]byte, error) {
	if size > bufferBytes {
		data := make([]byte, size)
		_, err := io.ReadFull(s.in, data)
		return data, err
	}
	data, err := s.in.Peek(size)
	_, _ = s.in.Discard(len(data)) // they are buffered
	return data, err
}

// expectGreeting reads an empty batch, and trusts no size before it: a proxy may be answering.
func (s *socket) expectGreeting() error {
	header, err := s.take(sizeBytes)
	if err == nil && binary.BigEndian.Uint32(header) != 0 {
		return errors.New("something other than the node has answered")
	}
	return err
}
