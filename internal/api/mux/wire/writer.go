package wire

import (
	"encoding/binary"
	"io"
	"runtime"
	"slices"
	"sync"
)

const (
	// maxQueuedBytes is where senders begin to wait for the socket.
	maxQueuedBytes = 1 << 20
	// inlineBytes is the most that a sender writes itself; more could hold it
	// on a slow link past its caller's deadline.
	inlineBytes = 64 << 10
	// keptBytes is the largest buffer that is kept for the next write.
	keptBytes = 32 << 10
)

// Payload is what a frame carries.
type Payload interface {
	SizeVT() int
	MarshalToSizedBufferVT(into []byte) (int, error)
}

// Encoded is a payload that has been marshalled already. The writer keeps it, and makes no copy.
type Encoded []byte

// SizeVT implements Payload.
func (e Encoded) SizeVT() int { return len(e) }

// MarshalToSizedBufferVT implements Payload.
func (e Encoded) MarshalToSizedBufferVT(into []byte) (int, error) { return copy(into, e), nil }

// Held is the memory of a frame.
type Held interface{ End() }

// Writer sends the frames of many goroutines in few writes. It has no timer and
// no standing goroutine: a sender that finds it idle writes for itself, and for
// those that queue meanwhile.
type Writer struct {
	out    io.Writer
	broken func(error)

	mu      sync.Mutex
	changed sync.Cond
	queued  []byte
	spare   []byte
	// ahead goes out before queued. It has the frames that were encoded already, which are not copied.
	ahead      [][]byte
	aheadBytes int
	// held has what ends when queued is written.
	held, spareHeld []Held
	flushing        bool
	err             error
}

// NewWriter returns a writer that calls broken once, if a write fails.
func NewWriter(out io.Writer, broken func(error)) *Writer {
	w := &Writer{out: out, broken: broken}
	w.changed.L = &w.mu
	return w
}

// Send queues a frame, whose payload may be nil. After an error, no part of the
// frame was sent. Crowded says that other goroutines may be about to send too.
func (w *Writer) Send(kind Kind, id uint32, payload Payload, crowded bool) error {
	return w.SendHeld(kind, id, payload, crowded, nil)
}

// SendHeld is Send, and ends held once the frame is written, or never will be.
func (w *Writer) SendHeld(kind Kind, id uint32, payload Payload, crowded bool, held Held) error {
	size := 0
	if payload != nil {
		size = payload.SizeVT()
	}
	w.mu.Lock()
	for w.aheadBytes+len(w.queued) > maxQueuedBytes && w.err == nil {
		w.changed.Wait()
	}
	err := w.queue(kind, id, payload, size)
	lead := err == nil && !w.flushing
	if w.flushing = w.flushing || lead; held != nil && err == nil {
		w.held = append(w.held, held)
	}
	if w.mu.Unlock(); held != nil && err != nil {
		held.End()
	}
	if !lead {
		return err
	}
	if crowded {
		// A write to a socket returns before the next goroutine gets to run, so
		// without this turn for the others each frame would have its own syscall.
		runtime.Gosched()
	}
	if w.flush(inlineBytes) {
		go w.flushAll()
	}
	return nil
}

func (w *Writer) queue(kind Kind, id uint32, payload Payload, size int) error {
	if w.err != nil {
		return w.err
	}
	encoded, isEncoded := payload.(Encoded)
	start, copied := len(w.queued), size
	if isEncoded {
		payload, copied = nil, 0
	}
	grown := slices.Grow(w.queued, headerBytes+copied)[:start+headerBytes+copied]
	frame := grown[start:]
	binary.BigEndian.PutUint32(frame, uint32(size))
	frame[4] = byte(kind)
	binary.BigEndian.PutUint32(frame[5:], id)
	if payload != nil {
		if _, err := payload.MarshalToSizedBufferVT(frame[headerBytes:]); err != nil {
			return err
		}
	}
	if w.queued = grown; isEncoded {
		w.ahead, w.aheadBytes, w.queued = append(w.ahead, grown, encoded), w.aheadBytes+len(grown)+size, nil
	}
	return nil
}

func (w *Writer) flushAll() {
	for w.flush(0) {
	}
}

// flush makes one write, unless more is queued than a non-zero limit. It reports
// whether the caller is still the one that must flush.
func (w *Writer) flush(limitBytes int) bool {
	w.mu.Lock()
	ahead, data := w.ahead, w.queued
	if limitBytes > 0 && w.aheadBytes+len(data) > limitBytes {
		w.mu.Unlock()
		return true
	}
	held := w.held
	w.ahead, w.aheadBytes = nil, 0
	w.queued, w.spare, w.held, w.spareHeld = w.spare[:0], nil, w.spareHeld, nil
	w.changed.Broadcast()
	w.mu.Unlock()

	var err error
	for _, part := range append(ahead, data) {
		if err == nil && len(part) > 0 {
			_, err = w.out.Write(part)
		}
	}
	endAll(held)

	w.mu.Lock()
	if cap(data) <= keptBytes {
		w.spare = data
	}
	var unsent []Held
	if w.err, w.spareHeld = err, held[:0]; err != nil {
		unsent, w.held, w.queued, w.ahead = w.held, nil, nil, nil
	}
	more := err == nil && w.aheadBytes+len(w.queued) > 0
	w.flushing = more
	w.changed.Broadcast()
	w.mu.Unlock()
	if err != nil {
		w.broken(err)
	}
	endAll(unsent)
	return more
}

func endAll(held []Held) {
	for _, h := range held {
		h.End()
	}
	clear(held)
}

// Drain waits until every queued frame is written, or a write has failed.
func (w *Writer) Drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.flushing {
		w.changed.Wait()
	}
}
