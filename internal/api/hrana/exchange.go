package hrana

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	maxKeyBytes = 255
	// writeChunkBytes is how much a client must read within stallTimeout.
	writeChunkBytes = 64 << 10
)

// exchange is an HTTP request whose token covers its object.
type exchange struct {
	*Handler
	protocol
	w         http.ResponseWriter
	r         *http.Request
	object    string
	grant     auth.Grant
	readOnly  bool
	mustExist bool
	key       string
	memory    *share.Call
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
	x.grant = grant
	if x.readOnly, err = grant.Object(x.object); err != nil {
		return x, err
	}
	if len(x.key) > maxKeyBytes || strings.ContainsFunc(x.key, func(c rune) bool { return c < ' ' || c > '~' }) {
		return x, badRequest("an Idempotency-Key is at most %d printable ASCII characters", maxKeyBytes)
	}
	create := r.Header.Get(httpx.CreateHeader)
	if x.mustExist = create == "false"; !x.mustExist && create != "" && create != "true" {
		return x, badRequest("%s is true or false", httpx.CreateHeader)
	}
	return x, nil
}

func (x exchange) admitted(below string) httpx.Admitted {
	return httpx.Admitted{
		W: x.w, R: x.r, Object: x.object, Below: below, ReadOnly: x.readOnly, Memory: x.memory, Body: stallWriter{x.w, x.memory},
		Statement: func() (*call.Statement, error) {
			x.codec = jsonCodec{}
			return decodeBody(x, nil, decodePlainStatement)
		},
		StillAllowed: func() error {
			_, err := x.grant.Object(x.object)
			return err
		},
	}
}

func (x exchange) newCall(stream *call.Stream) *call.Request {
	return &call.Request{
		Object: x.object, Stream: stream, ReadOnly: x.readOnly, MustExist: x.mustExist, IdempotencyKey: x.key, SeesAutocommit: x.seesAutocommit(), WantsCosts: true,
	}
}

// decodeBody reads and decodes the body. shape is its message in protobuf.
func decodeBody[T any](x exchange, shape proto.Message, from func([]byte) (T, error)) (decoded T, err error) {
	if x.r.ContentLength > x.options.MaxRequestBytes {
		return decoded, &http.MaxBytesError{Limit: x.options.MaxRequestBytes}
	}
	body := getBuffer()
	defer body.release()
	if err := body.fill(x.r.Body, x.r.ContentLength, x.options.MaxRequestBytes, x.memory); err != nil {
		return decoded, err
	}
	// A body can take as long as its sender likes, and the token may have ended meanwhile.
	if _, err := x.grant.Object(x.object); err != nil {
		return decoded, err
	}
	return decode(x.codec, body, shape, x.memory, from)
}

// answer sends a whole body.
func (x exchange) answer(contentType string, body []byte) {
	x.setContentType(contentType)
	x.w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	// A failed write means that the client has gone.
	if len(body) <= writeChunkBytes {
		_, _ = x.w.Write(body)
	} else {
		_, _ = stallWriter{x.w, x.memory}.Write(body)
	}
}

func (x exchange) setContentType(contentType string) {
	x.w.Header()["Content-Type"] = []string{contentType}
}

// stallWriter fails once the client stops reading, or the call is evicted.
type stallWriter struct {
	w      http.ResponseWriter
	memory *share.Call
}

func (s stallWriter) Write(data []byte) (written int, err error) {
	control := http.NewResponseController(s.w)
	// A writer with no deadlines to set is not a network connection.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	for chunk := range slices.Chunk(data, writeChunkBytes) {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
		if why := s.memory.Evicted(); why != nil && len(data) > writeChunkBytes {
			return written, why
		}
		n, err := s.w.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
