// Package wire is the format that the Go driver and a node speak.
//
// A connection begins as an HTTP/1.1 upgrade, which settles the version of the
// format and the caller's token. From then on each side sends frames:
//
//	0            4      5            9
//	+------------+------+------------+----------------+
//	| length u32 | kind |   id u32   |    payload     |
//	+------------+------+------------+----------------+
//
// Numbers are big-endian, and length counts the payload alone. The client gives
// each call an id, which every frame about that call carries.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The upgrade.
const (
	// Path is where a node takes the upgrade.
	Path = "/covey/v1/mux"
	// Protocol is the value of the Upgrade header, with the format's version.
	Protocol = "covey-mux/1"
	// NodeHeader has the node's name, query-escaped.
	NodeHeader = "Covey-Node"
	// MaxRequestHeader has the size in bytes of the largest call that the node takes.
	MaxRequestHeader = "Covey-Max-Request-Bytes"
)

// Kind says what a frame is.
type Kind byte

// The kinds of frame. Only the first three have a payload.
const (
	// KindCall starts a call. Its payload is a Call.
	KindCall Kind = iota + 1
	// KindReply answers one. Its payload is a Reply.
	KindReply
	// KindCredit lets a cursor send more. Its payload is a Credit.
	KindCredit
	// KindCancel interrupts a call, which still gets its last reply.
	KindCancel
	// KindPing asks for a KindPong with the same id.
	KindPing
	// KindPong shows that the node is alive. With id 0 it may come unasked.
	KindPong
	// KindGoAway asks the client to start nothing new, and to hang up once its
	// calls and transactions are over.
	KindGoAway
)

// WindowBytes is how much payload a cursor may send before its first credit.
const WindowBytes = 512 << 10

const (
	headerBytes = 9
	bufferBytes = 32 << 10
	startBytes  = 256
	chunkBytes  = 128 << 10
)

// Credit is a number of payload bytes that the client has consumed, as a u32.
type Credit uint32

// SizeVT implements Payload.
func (Credit) SizeVT() int { return 4 }

// MarshalToSizedBufferVT implements Payload.
func (c Credit) MarshalToSizedBufferVT(into []byte) (int, error) {
	binary.BigEndian.PutUint32(into, uint32(c))
	return 4, nil
}

// ParseCredit reads the payload of a credit frame.
func ParseCredit(payload []byte) (Credit, error) {
	if len(payload) != 4 {
		return 0, fmt.Errorf("a credit has 4 bytes, not %d", len(payload))
	}
	return Credit(binary.BigEndian.Uint32(payload)), nil
}

// Frame is a frame as read. A small payload is valid until the next read.
type Frame struct {
	Kind    Kind
	ID      uint32
	Payload []byte
}

// TooLargeError is a frame past the reader's limit. Its payload is left unread,
// so the connection is of no further use.
type TooLargeError struct {
	ID                    uint32
	SizeBytes, LimitBytes int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("a frame of %d bytes is over the limit of %d", e.SizeBytes, e.LimitBytes)
}

// Reader reads frames.
type Reader struct {
	in         *bufio.Reader
	limitBytes int64
	progress   func()
	// AdmitLarge, unless nil, is shown the start of each frame that needs memory of its own. If it reports false, the frame is skipped.
	AdmitLarge func(start Frame, sizeBytes int64) bool
}

// NewReader returns a reader of frames of up to limitBytes of payload. It calls
// progress as the parts of a large one arrive, so that a slow link is not taken
// for a dead one.
func NewReader(in io.Reader, limitBytes int64, progress func()) *Reader {
	return &Reader{in: bufio.NewReaderSize(in, bufferBytes), limitBytes: limitBytes, progress: progress}
}

var errSkipped = errors.New("the frame was skipped")

// Read returns the next frame.
func (r *Reader) Read() (Frame, error) {
	for {
		if frame, err := r.read(); !errors.Is(err, errSkipped) {
			return frame, err
		}
	}
}

func (r *Reader) read() (Frame, error) {
	header, err := r.take(headerBytes)
	if err != nil {
		return Frame{}, err
	}
	size := int64(binary.BigEndian.Uint32(header))
	frame := Frame{Kind: Kind(header[4]), ID: binary.BigEndian.Uint32(header[5:])}
	switch {
	case size > r.limitBytes:
		return Frame{}, &TooLargeError{ID: frame.ID, SizeBytes: size, LimitBytes: r.limitBytes}
	case size > bufferBytes:
		return r.readLarge(frame, int(size))
	default:
		frame.Payload, err = r.take(int(size))
	}
	return frame, err
}

func (r *Reader) take(size int) ([]byte, error) {
	data, err := r.in.Peek(size)
	if err != nil {
		return nil, err
	}
	_, err = r.in.Discard(size)
	return data, err
}

func (r *Reader) readLarge(frame Frame, size int) (_ Frame, err error) {
	if frame.Payload, err = r.in.Peek(startBytes); err != nil {
		return Frame{}, err
	}
	admitted := r.AdmitLarge == nil || r.AdmitLarge(frame, int64(size))
	if frame.Payload = nil; admitted {
		frame.Payload = make([]byte, size)
	}
	for at := 0; at < size; at += chunkBytes {
		if end := min(at+chunkBytes, size); admitted {
			_, err = io.ReadFull(r.in, frame.Payload[at:end])
		} else {
			_, err = r.in.Discard(end - at)
		}
		if err != nil {
			return Frame{}, err
		}
		r.progress()
	}
	if !admitted {
		return Frame{}, errSkipped
	}
	return frame, nil
}
