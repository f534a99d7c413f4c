package wire

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/coveydb/covey/internal/call"
)

func encode(t testing.TB, messages ...*Call) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, func(err error) { t.Error(err) })
	for i, message := range messages {
		if err := w.Send(KindCall, uint32(i+1), message, false); err != nil {
			t.Fatal(err)
		}
	}
	w.Drain()
	return out.Bytes()
}

func withSQL(size int) *Call {
	statement := &call.Statement{Sql: bytes.Repeat([]byte("x"), size)}
	return &Call{Request: &call.Request{Object: "a", Ops: []*call.Op{{Statement: statement}}}}
}

func nested(depth int) *Call {
	condition := new(call.Condition)
	for range depth {
		condition = &call.Condition{Kind: call.Condition_KIND_NOT, Operands: []*call.Condition{condition}}
	}
	return &Call{Request: &call.Request{Ops: []*call.Op{{Steps: []*call.Step{{Condition: condition}}}}}}
}

func TestFramesRoundTrip(t *testing.T) {
	sizes := []int{0, 100, bufferBytes - 30, bufferBytes, 3*chunkBytes + 1, 7}
	var messages []*Call
	for _, size := range sizes {
		messages = append(messages, withSQL(size))
	}
	progress := 0
	r := NewReader(bytes.NewReader(encode(t, messages...)), 1<<20, func() { progress++ })
	for i, size := range sizes {
		frame, err := r.Read()
		var got Call
		if err = errors.Join(err, ParseCall(frame.Payload, &got)); err != nil {
			t.Fatal(err)
		}
		if n := len(got.Request.Ops[0].Statement.GetSql()); frame.ID != uint32(i+1) || frame.Kind != KindCall || n != size {
			t.Errorf("frame %d came back with id %d, kind %d and %d bytes of SQL", i+1, frame.ID, frame.Kind, n)
		}
	}
	if _, err := r.Read(); !errors.Is(err, io.EOF) || progress != 5 {
		t.Errorf("at the end: %v, after %d reports of progress", err, progress)
	}
}

func TestOversizedFrameIsRefusedFromItsHeader(t *testing.T) {
	_, err := NewReader(bytes.NewReader(encode(t, withSQL(2000))[:headerBytes]), 1000, func() {}).Read()
	if large, ok := errors.AsType[*TooLargeError](err); !ok || large.ID != 1 {
		t.Fatalf("got %v", err)
	}
}

func TestParseCallRefuses(t *testing.T) {
	many := &call.Statement{Args: make([]*call.Value, maxParts)}
	for i, value := 0, new(call.Value); i < maxParts; i++ {
		many.Args[i] = value
	}
	for name, test := range map[string]struct {
		message *Call
		code    string
	}{
		"no request":   {&Call{}, call.CodeBadRequest},
		"a stream":     {&Call{Request: &call.Request{Stream: &call.Stream{}}}, call.CodeBadRequest},
		"deep nesting": {nested(5000), call.CodeLimitExceeded},
		"many parts":   {&Call{Request: &call.Request{Ops: []*call.Op{{Statement: many}}}}, call.CodeLimitExceeded},
	} {
		payload, _ := test.message.MarshalVT()
		if err := ParseCall(payload, new(Call)); !call.HasCode(err, test.code) {
			t.Errorf("%s: got %v, want %s", name, err, test.code)
		}
	}
}

// gate is a socket whose writes wait to be let through.
type gate struct {
	results chan error
	sizes   []int
}

func (g *gate) Write(data []byte) (int, error) {
	g.sizes = append(g.sizes, len(data))
	return len(data), <-g.results
}

func TestFramesThatQueueShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket := &gate{results: make(chan error)}
		w := NewWriter(socket, func(err error) { t.Error(err) })
		for range 50 {
			go func() { _ = w.Send(KindPing, 1, nil, false) }()
			synctest.Wait()
		}
		close(socket.results)
		w.Drain()
		if len(socket.sizes) != 2 || socket.sizes[1] != 49*headerBytes {
			t.Errorf("writes of %v bytes", socket.sizes)
		}
	})
}

func TestSendersWaitForAFullQueueUntilTheSocketBreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket, broken := &gate{results: make(chan error)}, make(chan error, 1)
		w := NewWriter(socket, func(err error) { broken <- err })
		sent := make(chan error, 3)
		for range 3 {
			go func() { sent <- w.Send(KindCall, 1, withSQL(maxQueuedBytes), false) }()
			synctest.Wait()
		}
		if len(sent) != 2 {
			t.Fatalf("%d senders got through, want one being written and one queued", len(sent))
		}
		socket.results <- io.ErrClosedPipe
		if err := errors.Join(<-sent, <-sent, <-sent); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(<-broken, io.ErrClosedPipe) {
			t.Errorf("the waiting sender got %v", err)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(encode(f, withSQL(10), nested(3)))
	f.Add(encode(f, withSQL(harmlessBytes), nested(600)))
	f.Add([]byte{0, 0, 0, 4, byte(KindCredit), 0, 0, 0, 1, 0, 1, 0, 0, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		r := NewReader(bytes.NewReader(data), 1<<20, func() {})
		for frame, err := r.Read(); err == nil; frame, err = r.Read() {
			_, _ = ParseCredit(frame.Payload)
			var message Call
			if ParseCall(frame.Payload, &message) == nil && (message.Request == nil || message.Request.Stream != nil) {
				t.Fatal("accepted a call with no request, or with a stream of the client's making")
			}
		}
	})
}
