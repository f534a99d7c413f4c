package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
)

const (
	sizeBytes = 4
	// bufferBytes is the most that a socket keeps between batches, each way.
	bufferBytes = 32 << 10
)

// socket carries batches on a direct connection, each after its size. A failure either way closes it.
type socket struct {
	// raw is under conn's TLS, whose own Close may wait.
	raw, conn net.Conn
	in        *bufio.Reader
	out       []byte
}

func newSocket(raw, conn net.Conn) *socket {
	limitUnacknowledged(raw, deadConnectionTime/2)
	return &socket{raw: raw, conn: conn, in: bufio.NewReaderSize(conn, bufferBytes)}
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
