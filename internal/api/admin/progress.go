package admin

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/coveydb/covey/internal/api/httpx"
)

// progressInterval keeps a million objects from becoming a million lines.
const progressInterval = 100 * time.Millisecond

// progressLines is an answer of several lines of JSON. The last is the result, or the error.
type progressLines struct {
	w    http.ResponseWriter
	last time.Time
}

func (p *progressLines) due() bool { return time.Since(p.last) >= progressInterval }

func (p *progressLines) progress(done, total int, _ string) {
	if p.due() {
		p.write(map[string]int{"done": done, "total": total})
	}
}

func (p *progressLines) write(line any) {
	p.w.Header().Set("Content-Type", "application/x-ndjson")
	httpx.Unbuffered(p.w)
	// A failed write means that the client has gone, which cancels the request.
	_ = json.NewEncoder(stream{p.w}).Encode(line)
	_ = http.NewResponseController(p.w).Flush()
	p.last = time.Now()
}

// end is what the action returns: an ordinary answer, if no line has been written.
func (p *progressLines) end(result any, err error) (any, error) {
	switch {
	case p.last.IsZero():
		return result, err
	case err != nil:
		p.write(httpx.NewErrorBody(httpx.Failure(err)))
	default:
		p.write(result)
	}
	return nil, nil
}
