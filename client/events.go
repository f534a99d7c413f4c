package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"
)

// streamSilence is three of a node's heartbeats.
const streamSilence = 45 * time.Second

// errStopped ends a stream whose reader wants no more.
var errStopped = errors.New("the loop was left")

// serverEvent is one of a stream of Server-Sent Events. With no data, it is a comment.
type serverEvent struct {
	kind, id, comment string
	data              []byte
}

// keepStreaming reads a stream from one node after another, until it ends by itself or with an error that no other node would spare.
func (c *Client) keepStreaming(ctx context.Context, first int, request func() adminRequest, read func(io.Reader) error) error {
	for retries, at := (backoff{limit: c.retryFor}), first; ; at++ {
		if err := request().nameErr; err != nil {
			return err
		}
		began := time.Now()
		heard, err := c.stream(ctx, c.nodes[at%len(c.nodes)].url, request(), read)
		if heard && time.Since(began) > time.Second {
			retries = backoff{limit: c.retryFor}
		}
		switch code := ErrorCode(err); {
		case err == nil, errors.Is(err, errStopped):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case c.life.Err() != nil:
			return publicError(errClientClosed)
		case code != CodeUnavailable && code != CodeRateLimited, !retries.pause(ctx) && ctx.Err() == nil:
			return err
		}
	}
}

// stream reports whether the node has answered.
func (c *Client) stream(ctx context.Context, base string, request adminRequest, read func(io.Reader) error) (heard bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	silence := time.AfterFunc(streamSilence, cancel)
	defer silence.Stop()
	response, err := c.Admin().sendTo(ctx, base, request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	return true, read(impatientReader{response.Body, silence})
}

// impatientReader counts only the time in which it waits for the node, and not that in which its caller is busy.
type impatientReader struct {
	io.Reader
	silence *time.Timer
}

func (r impatientReader) Read(p []byte) (int, error) {
	r.silence.Reset(streamSilence)
	defer r.silence.Stop()
	return r.Reader.Read(p)
}

func streamCut(err error) error {
	return &Error{Code: CodeUnavailable, Message: "the stream was cut short: " + err.Error()}
}

func unreadableEvent(err error) error {
	return &Error{Code: CodeBadRequest, Message: "the node has sent an event that cannot be read: " + err.Error()}
}

// readEvents reads a node's own, whose data is one line. It returns nil if the stream ends between two.
func readEvents(stream io.Reader, take func(serverEvent) error) error {
	for lines, e := bufio.NewReader(stream), (serverEvent{}); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 && e.id == "" && e.data == nil {
			return nil
		} else if err != nil {
			return streamCut(err)
		}
		switch field, value, _ := bytes.Cut(line[:len(line)-1], []byte(": ")); {
		case len(line) == 1 && e.kind == "error":
			var failure failureLine
			if err := json.Unmarshal(e.data, &failure); err != nil || failure.err() == nil {
				return streamCut(errors.New(string(e.data)))
			}
			return failure.err()
		case len(line) == 1:
			if err := take(e); err != nil {
				return err
			}
			e = serverEvent{}
		case len(field) == 0:
			e.comment = string(value)
		case string(field) == "event":
			e.kind = string(value)
		case string(field) == "id":
			e.id = string(value)
		case string(field) == "data":
			e.data = value
		}
	}
}

func (o *Object) route(method, path string) adminRequest {
	request := about(method, o.name, path)
	request.belowObject, request.harmless, request.nameErr = true, true, o.nameErr
	return request
}
