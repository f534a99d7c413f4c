package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
)

type fields = map[string]any

func mustJSON(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// plainBody is for the route sql.
func plainBody(sql string, args ...any) []byte {
	return mustJSON(fields{"sql": sql, "args": append([]any{}, args...)})
}

// openPipeline runs statements, and leaves its stream open.
func openPipeline(statements ...string) []byte {
	var requests []fields
	for _, sql := range statements {
		requests = append(requests, fields{"type": "execute", "stmt": fields{"sql": sql}})
	}
	return mustJSON(fields{"requests": requests})
}

// repeatingPipeline runs one statement many times, and sends its text once.
func repeatingPipeline(sql string, times int) []byte {
	requests := []fields{{"type": "store_sql", "sql_id": 1, "sql": sql}}
	for range times {
		requests = append(requests, fields{"type": "execute", "stmt": fields{"sql_id": 1}})
	}
	return mustJSON(fields{"requests": append(requests, fields{"type": "close"})})
}

const plainRoute, pipelineRoute = "sql", "v3/pipeline"

// overHTTP is one POST. Each header ends in CRLF.
func overHTTP(at target, route string, payload []byte, headers ...string) conversation {
	head := fmt.Appendf(nil, "POST /db/%s/%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n%s\r\n", at.object, route, len(payload), strings.Join(headers, ""))
	return conversation{calls: []net.Buffers{{head, payload}}, next: nextResponse}
}

// nextResponse has a zero outcome for an upgrade.
func nextResponse(s socket) outcome {
	response, err := http.ReadResponse(s.in, nil) //nolint:bodyclose // Closing would read the rest.
	switch {
	case err != nil:
		return dropped(err)
	case response.StatusCode == http.StatusSwitchingProtocols:
		return outcome{}
	case response.ContentLength > smallAnswerBytes:
		return outcome{code: gotUnread}
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, smallAnswerBytes))
	if err != nil {
		return dropped(err)
	}
	if len(answer) == smallAnswerBytes {
		return outcome{code: gotUnread}
	}
	o := outcomeIn(answer)
	if o.code == gotOK && response.StatusCode != http.StatusOK {
		return outcome{gotNoSocket, response.Status}
	}
	return o
}

var codeField, messageField = regexp.MustCompile(`^"code": ?"(\w+)"`), regexp.MustCompile(`"message": ?"((?:[^"\\]|\\.){0,200})`)

// outcomeIn finds the first error in an answer of any shape.
func outcomeIn(answer []byte) outcome {
	start := bytes.Index(answer, []byte(`"code":`))
	if start < 0 {
		return outcome{code: gotOK}
	}
	o := outcome{code: "no code"}
	if match := codeField.FindSubmatch(answer[start:min(len(answer), start+64)]); match != nil {
		o.code = string(match[1])
	}
	if match := messageField.FindSubmatch(answer[:min(len(answer), 1024)]); match != nil {
		o.message = string(match[1])
	}
	return o
}

func upgrade(s socket, path, protocol, headers string) outcome {
	if _, err := fmt.Fprintf(s, "GET %s HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s\r\n", path, protocol, headers); err != nil {
		return dropped(err)
	}
	return nextResponse(s)
}

// The bits of a WebSocket frame's first two bytes.
const (
	frameFinal, frameText, frameClose, frameKind = 0x80, 0x01, 0x08, 0x0f
	frameMasked, frameLength16, frameLength64    = 0x80, 126, 127
)

// socketExecute is a message that runs a statement on stream 1.
func socketExecute(id int, sql string) []byte {
	return mustJSON(fields{"type": "request", "request_id": id, "request": fields{"type": "execute", "stream_id": 1, "stmt": fields{"sql": sql}}})
}

// overWebSocket opens stream 1, and sends messages.
func overWebSocket(at target, messages ...[]byte) conversation {
	c := conversation{next: nextMessage, open: func(s socket) outcome {
		const headers = "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: hrana3\r\n"
		if refusal := upgrade(s, "/db/"+at.object+"/", "websocket", headers); refusal.code != "" {
			return refusal
		}
		for _, message := range []string{`{"type":"hello"}`, `{"type":"request","request_id":0,"request":{"type":"open_stream","stream_id":1}}`} {
			frame := textFrame([]byte(message))
			if _, err := frame.WriteTo(s.Conn); err != nil {
				return dropped(err)
			}
			if o := nextMessage(s); o.code != gotOK {
				return o
			}
		}
		return outcome{}
	}}
	for _, message := range messages {
		c.calls = append(c.calls, textFrame(message))
	}
	return c
}

// textFrame masks with zeros, which leaves the payload as it is.
func textFrame(payload []byte) net.Buffers {
	head := []byte{frameFinal | frameText}
	switch size := len(payload); {
	case size < frameLength16:
		head = append(head, frameMasked|byte(size))
	case size < 1<<16:
		head = binary.BigEndian.AppendUint16(append(head, frameMasked|frameLength16), uint16(size))
	default:
		head = binary.BigEndian.AppendUint64(append(head, frameMasked|frameLength64), uint64(size))
	}
	return net.Buffers{append(head, 0, 0, 0, 0), payload}
}

func nextMessage(s socket) outcome {
	for {
		var head [2]byte
		if _, err := io.ReadFull(s.in, head[:]); err != nil {
			return dropped(err)
		}
		size := uint16(head[1])
		if size == frameLength64 || head[0]&frameFinal == 0 {
			return outcome{code: gotUnread}
		}
		if size == frameLength16 {
			if err := binary.Read(s.in, binary.BigEndian, &size); err != nil {
				return dropped(err)
			}
		}
		payload := make([]byte, size)
		if _, err := io.ReadFull(s.in, payload); err != nil {
			return dropped(err)
		}
		switch head[0] & frameKind {
		case frameText:
			return outcomeIn(payload)
		case frameClose:
			return outcome{gotClosed, string(payload[min(2, size):])}
		}
	}
}
