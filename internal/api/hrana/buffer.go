package hrana

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	firstBufferBytes = 2048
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

// fill reads all of a request, and charges the buffer as it grows. sizeBytes is negative if the client has not announced it.
func (b *buffer) fill(r io.Reader, sizeBytes, limitBytes int64, memory *share.Call) error {
	var peak share.Peak
	for {
		if len(b.bytes) == cap(b.bytes) {
			room := min(2*int64(len(b.bytes)), limitBytes+1)
			charge := room + int64(len(b.bytes))
			if sizeBytes >= int64(len(b.bytes)) {
				room, charge = sizeBytes+1, sizeBytes
			}
			if err := peak.Reach(memory, charge); err != nil {
				return err
			}
			b.bytes = append(make([]byte, 0, room), b.bytes...)
		}
		n, err := r.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		switch why := memory.Evicted(); {
		case int64(len(b.bytes)) > limitBytes:
			return &http.MaxBytesError{Limit: limitBytes}
		case why != nil:
			return why
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return badRequest("the request did not arrive whole: %v", err)
		}
	}
}

// encode charges for an answer of up to sizeBytes, and has it written. The call is then charged
// for that alone, so nothing else may keep the request or the results.
func encode(c codec, memory *share.Call, sizeBytes int64, write func([]byte) []byte) (*buffer, error) {
	large := sizeBytes > share.FreeBytes
	if large {
		if err := memory.Charge(sizeBytes * c.encodingCopies()); err != nil {
			return nil, err
		}
	}
	out := getBuffer()
	if c.encodingCopies() == 1 {
		out.bytes = slices.Grow(out.bytes, int(sizeBytes))
	}
	if out.bytes = write(out.bytes); large {
		memory.Keep(share.CallBytes + int64(cap(out.bytes)))
	}
	return out, nil
}
