package hrana

import (
	"io"
	"sync/atomic"

	"github.com/coveydb/covey/internal/call"
)

const (
	// heldRequests is how many requests of the largest size a node holds at once.
	heldRequests = 8
	// freeBodyBytes of each body do not count, so that large ones never crowd out ordinary calls.
	freeBodyBytes = 64 << 10
)

// heldBody counts a request's body against the node's budget until its call has ended.
type heldBody struct {
	io.ReadCloser
	total         *atomic.Int64
	budgetBytes   int64
	read, counted int64
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	more := max(0, b.read-freeBodyBytes) - b.counted
	if b.counted += more; more > 0 && b.total.Add(more) > b.budgetBytes {
		return n, call.Fail(call.CodeUnavailable, "the node already holds %d times LIMIT_REQUEST_MB of requests; try again shortly", heldRequests)
	}
	return n, err
}

func (b *heldBody) release() { b.total.Add(-b.counted) }
