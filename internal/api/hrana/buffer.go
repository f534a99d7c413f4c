package hrana

import (
	"errors"
	"io"
	"net/http"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	firstBufferBytes = 2048
	maxPieceBytes    = 1 << 20
	// maxPooledBytes is the most that a call can be given without its being charged.
	maxPooledBytes = 2 * share.FreeBytes
)

type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return &buffer{bytes: make([]byte, 0, firstBufferBytes)} }}

func getBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() {
	if cap(b.bytes) <= maxPooledBytes {
		b.bytes = b.bytes[:0]
		buffers.Put(b)
	}
}

// fill reads all of a request, and charges for it first. sizeBytes is negative if the client has not announced it.
func (b *buffer) fill(r io.Reader, sizeBytes, limitBytes int64, memory *share.Call) error {
	// What has no size comes in pieces, which are joined once. A buffer that grew would be copied each time.
	var pieces [][]byte
	for totalBytes, turnBytes := int64(0), 0; ; {
		if len(b.bytes) == cap(b.bytes) {
			room, whole := min(2*totalBytes, maxPieceBytes), sizeBytes >= totalBytes
			if whole {
				room = sizeBytes + 1
			}
			if err := b.extend(&pieces, room, whole, memory); err != nil {
				return err
			}
		}
		// Receiving is bulk work too, but a read may wait, and so cannot hold a lane. It takes a turn for each piece.
		if turnBytes >= maxPieceBytes {
			if err := memory.Bulk(maxPieceBytes, func() { cpu.Warm(b.spare()) }); err != nil {
				return err
			}
			turnBytes = 0
		}
		n, err := r.Read(b.spare())
		b.bytes, totalBytes, turnBytes = b.bytes[:len(b.bytes)+n], totalBytes+int64(n), turnBytes+n
		switch why := memory.Evicted(); {
		case totalBytes > limitBytes:
			return &http.MaxBytesError{Limit: limitBytes}
		case why != nil:
			return why
		case errors.Is(err, io.EOF):
			return b.join(pieces, totalBytes, memory)
		case err != nil:
			return badRequest("the request did not arrive whole: %v", err)
		}
	}
}

// spare is the room for the next piece.
func (b *buffer) spare() []byte {
	return b.bytes[len(b.bytes):min(cap(b.bytes), len(b.bytes)+maxPieceBytes)]
}

// extend gives a full buffer room: for the whole request, or else for one more piece.
func (b *buffer) extend(pieces *[][]byte, room int64, whole bool, memory *share.Call) error {
	if room > share.FreeBytes {
		if err := memory.Charge(room); err != nil {
			return err
		}
	}
	if whole {
		return memory.Bulk(room, func() { b.bytes = append(make([]byte, 0, room), b.bytes...) })
	}
	*pieces = append(*pieces, b.bytes)
	b.bytes = make([]byte, 0, room)
	return nil
}

func (b *buffer) join(pieces [][]byte, totalBytes int64, memory *share.Call) error {
	if len(pieces) == 0 {
		return nil
	}
	extra := totalBytes - share.FreeBytes
	if err := memory.Charge(extra); err != nil {
		return err
	}
	defer memory.Shrink(extra)
	return memory.Bulk(totalBytes, func() {
		whole := cpu.Buffer(int(totalBytes))
		for _, piece := range append(pieces, b.bytes) {
			whole = append(whole, piece...)
		}
		b.bytes = whole
	})
}

// decode charges for what the buffer will decode to, and decodes it. shape is its message in protobuf.
func decode[T any](c codec, b *buffer, shape proto.Message, memory *share.Call, from func([]byte) (T, error)) (decoded T, err error) {
	bytes := c.decodedBytes(b.bytes, shape)
	if err := memory.Charge(bytes - share.FreeBytes); err != nil {
		return decoded, err
	}
	if refusal := memory.Bulk(bytes, func() { decoded, err = from(b.bytes) }); refusal != nil {
		return decoded, refusal
	}
	return decoded, err
}

// encode charges for an answer, and has it written. The call is then charged for that
// alone, so nothing else may keep the request or the results.
func encode(c codec, memory *share.Call, replies []reply, extraBytes int, write func([]byte) []byte) (*buffer, error) {
	sizeBytes, content := int64(extraBytes), 0
	for _, r := range replies {
		content += r.contentBytes()
	}
	err := memory.Bulk(int64(content), func() {
		for _, r := range replies {
			sizeBytes += r.encodedBytes()
		}
	})
	large := sizeBytes > share.FreeBytes
	if err == nil && large {
		err = memory.Charge(sizeBytes * c.encodingCopies())
	}
	if err != nil {
		return nil, err
	}
	out := getBuffer()
	err = memory.Bulk(sizeBytes, func() {
		if c.encodingCopies() == 1 && sizeBytes > int64(cap(out.bytes)) {
			out.bytes = cpu.Buffer(int(sizeBytes))
		}
		out.bytes = write(out.bytes)
	})
	if large {
		memory.Keep(share.CallBytes + int64(cap(out.bytes)))
	}
	return out, err
}
