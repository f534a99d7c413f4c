package hrana

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/coveydb/covey/internal/api/baton"
	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/tenant/share"
	"github.com/coveydb/covey/internal/tenant/spill"
)

const (
	// cursorHoldBytes is how much of a cursor's answer is in memory at a time.
	cursorHoldBytes = 256 << 10
	// maxSpooledBytes bounds a cursor's temporary file.
	maxSpooledBytes = 1 << 30
)

// httpCursor writes a cursor's answer. Hrana puts the baton first, but a baton
// holds the state that the batch leaves behind. So a large answer goes straight
// out only if the batch cannot change that state. Any other waits in a temporary
// file for the batch to end.
type httpCursor struct {
	exchange
	state  baton.State
	direct bool
	held   *buffer
	// started is set once the head is out, and with it the status.
	started    bool
	spool      *spill.File
	spoolBytes int64
	spooled    *share.Lease
	peak       share.Peak
}

func (x exchange) cursor() error {
	p, err := decodeBody(x, (*pb.CursorRequest)(nil), x.codec.decodeCursor)
	if err != nil {
		return err
	}
	request, state, err := x.plan(p)
	if err != nil {
		return err
	}
	c := &httpCursor{exchange: x, state: state, direct: leavesStreamAlone(request), held: getBuffer(), spooled: x.options.Temp.Lease(x.object, x.memory)}
	defer c.release()
	response, err := x.options.Caller.Call(x.memory, request, splitEntries(c.add))
	return c.finish(response, err)
}

// leavesStreamAlone reports whether a cursor is sure to end with the stream state
// that it began with. A session's state changes with every request.
func leavesStreamAlone(request *call.Request) bool {
	return !hasSession(request.Stream) && !slices.ContainsFunc(request.Ops[0].Steps, func(step *call.Step) bool {
		verb := sqltext.Verb(string(step.Statement.Sql))
		return verb != "SELECT" && verb != "VALUES"
	})
}

func (c *httpCursor) add(e entry) (err error) {
	size := e.encodedBytes()
	// The buffer is copied as it grows.
	if err := c.peak.Reach(c.memory, 2*int64(len(c.held.bytes))+(1+c.codec.encodingCopies())*size); err != nil {
		return err
	}
	err = c.memory.Bulk(size, func() { c.held.bytes = c.codec.appendCursorEntry(slices.Grow(c.held.bytes, int(size)), e) })
	if err != nil || len(c.held.bytes) < cursorHoldBytes {
		return err
	}
	if c.direct {
		err = c.send(c.state.Stream)
	} else {
		err = c.addToSpool()
	}
	c.held.bytes = c.held.bytes[:0]
	return err
}

func (c *httpCursor) addToSpool() (err error) {
	size := int64(len(c.held.bytes))
	if c.spoolBytes += size; c.spoolBytes > maxSpooledBytes {
		return call.Fail(call.CodeLimitExceeded,
			"a cursor that writes or is in a transaction can hold %d MB of rows: read fewer rows, or outside a transaction", maxSpooledBytes>>20)
	}
	if err := c.spooled.Grow(c.memory, size); err != nil {
		return err
	}
	if c.spool == nil {
		c.spool, err = spill.Create(c.options.TempDir, c.object)
	}
	if err == nil {
		_, err = c.spool.WriteAt(c.held.bytes, c.spoolBytes-size)
	}
	if err == nil && c.spool.Due() {
		err = c.spool.Flush(c.memory)
	}
	if err != nil {
		return fmt.Errorf("holding a cursor's rows: %w", err)
	}
	return nil
}

// send writes what is waiting, after a head with the stream's baton if none is out yet.
func (c *httpCursor) send(stream *call.Stream) (err error) {
	out := stallWriter{c.w, c.memory}
	if !c.started {
		c.started = true
		c.setContentType(c.codec.contentType())
		httpx.Unbuffered(c.w)
		_, err = out.Write(c.codec.appendCursorHead(nil, c.nextBaton(c.state, stream)))
		if c.spool != nil && err == nil {
			_, err = io.Copy(out, io.NewSectionReader(c.spool, 0, c.spoolBytes))
		}
	}
	if err == nil {
		_, err = out.Write(c.held.bytes)
	}
	if err != nil {
		return errors.Join(errNotRead(), err)
	}
	return nil
}

func (c *httpCursor) finish(response *call.Response, err error) error {
	switch {
	case err != nil && !c.started:
		return err
	case err != nil:
		c.logFault(c.object, err)
		c.held.bytes = c.codec.appendCursorEntry(c.held.bytes, entry{kind: entryError, failure: httpx.Failure(err)})
	default:
		httpx.SetServedBy(c.w, response)
		if header := c.w.Header(); c.started {
			header[http.TrailerPrefix+httpx.ServedByHeader] = header[httpx.ServedByHeader]
		}
	}
	if c.send(response.GetStream()) != nil {
		// An answer that ended cleanly here could pass for a whole one.
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (c *httpCursor) release() {
	c.held.release()
	if c.spool != nil {
		_ = c.spool.Close()
	}
	c.spooled.Release()
}

func errNotRead() error {
	return call.Fail(call.CodeStreamExpired, "the client left, or read nothing of its cursor for %v", stallTimeout)
}
