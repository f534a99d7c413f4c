package hrana

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
)

const (
	maxKeyBytes = 255
	// writeChunkBytes is how much a client must read within stallTimeout.
	writeChunkBytes = 64 << 10
	maxPooledBytes  = 512 << 10
)

// exchange is an HTTP request whose token covers its object.
type exchange struct {
	*Handler
	protocol
	w        http.ResponseWriter
	r        *http.Request
	object   string
	readOnly bool
	key      string
}

// admit runs before the body is read, so that a stranger cannot make a node hold one.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request, name string, p protocol) (x exchange, err error) {
	x = exchange{Handler: h, protocol: p, w: w, r: r, key: r.Header.Get(httpx.IdempotencyKeyHeader)}
	grant, err := h.options.Auth.Verify(auth.Bearer(r))
	if err != nil {
		return x, err
	}
	if x.object, err = objectName(name); err != nil {
		return x, err
	}
	if x.readOnly, err = grant.Object(x.object); err != nil {
		return x, err
	}
	if len(x.key) > maxKeyBytes || strings.ContainsFunc(x.key, func(c rune) bool { return c < ' ' || c > '~' }) {
		return x, badRequest("an Idempotency-Key is at most %d printable ASCII characters", maxKeyBytes)
	}
	return x, nil
}

func (x exchange) newCall(stream *call.Stream) *call.Request {
	return &call.Request{Object: x.object, Stream: stream, ReadOnly: x.readOnly, IdempotencyKey: x.key, SeesAutocommit: x.seesAutocommit()}
}

// decodeBody reads the body into a buffer that the next request reuses.
func decodeBody[T any](x exchange, decode func([]byte) (T, error)) (decoded T, err error) {
	if x.r.ContentLength > x.options.MaxRequestBytes {
		return decoded, &http.MaxBytesError{Limit: x.options.MaxRequestBytes}
	}
	body := getBuffer()
	defer body.release()
	if err := body.fill(x.r.Body, x.options.MaxRequestBytes); err != nil {
		return decoded, err
	}
	return decode(body.bytes)
}

// answer sends a whole body.
func (x exchange) answer(contentType string, body []byte) {
	x.setContentType(contentType)
	x.w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	// A failed write means that the client has gone.
	if len(body) <= writeChunkBytes {
		_, _ = x.w.Write(body)
	} else {
		_, _ = stallWriter{x.w}.Write(body)
	}
}

func (x exchange) setContentType(contentType string) {
	x.w.Header()["Content-Type"] = []string{contentType}
}

// stallWriter fails once the client stops reading.
type stallWriter struct{ w http.ResponseWriter }

func (s stallWriter) Write(data []byte) (written int, err error) {
	control := http.NewResponseController(s.w)
	// A writer with no deadlines to set is not a network connection.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	for chunk := range slices.Chunk(data, writeChunkBytes) {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
		n, err := s.w.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return &buffer{bytes: make([]byte, 0, 2048)} }}

func getBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() {
	if cap(b.bytes) <= maxPooledBytes {
		b.bytes = b.bytes[:0]
		buffers.Put(b)
	}
}

// fill reads all of a request. It grows with what arrives, not with what the
// client announced.
func (b *buffer) fill(r io.Reader, limitBytes int64) error {
	into := bytes.NewBuffer(b.bytes[:0])
	n, err := into.ReadFrom(io.LimitReader(r, limitBytes+1))
	b.bytes = into.Bytes()
	if call.HasCode(err, call.CodeUnavailable) {
		return err
	}
	if err != nil {
		return badRequest("the request did not arrive whole: %v", err)
	}
	if n > limitBytes {
		return &http.MaxBytesError{Limit: limitBytes}
	}
	return nil
}
