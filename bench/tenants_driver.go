package main

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
)

// driverCall is a wire.Call without its object, encoded once for all objects.
type driverCall struct {
	request []byte
	cursor  bool
}

func newDriverCall(sql string, cursor bool, blobs ...[]byte) driverCall {
	statement := &call.Statement{Sql: []byte(sql)}
	for _, blob := range blobs {
		statement.Args = append(statement.Args, &call.Value{Type: call.Value_TYPE_BLOB, Bytes: blob})
	}
	op := &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: statement}
	if cursor {
		op = &call.Op{Kind: call.Op_KIND_BATCH, Steps: []*call.Step{{Statement: statement}}}
	}
	request, err := (&call.Request{Ops: []*call.Op{op}, Close: true}).MarshalVT()
	if err != nil {
		panic(err)
	}
	return driverCall{request, cursor}
}

// frame has the bytes that the driver would send.
func (c driverCall) frame(id int, object string) net.Buffers {
	const requestField = 1
	name, _ := (&call.Request{Object: object}).MarshalVT()
	tail, _ := (&wire.Call{Cursor: c.cursor}).MarshalVT()
	opening := protowire.AppendVarint(protowire.AppendTag(nil, requestField, protowire.BytesType), uint64(len(name)+len(c.request)))
	head := binary.BigEndian.AppendUint32(nil, uint32(len(opening)+len(name)+len(c.request)+len(tail)))
	head = binary.BigEndian.AppendUint32(append(head, byte(wire.KindCall)), uint32(id))
	parts := net.Buffers{slices.Concat(head, opening, name), c.request}
	if len(tail) > 0 {
		parts = append(parts, tail)
	}
	return parts
}

func openDriver(s socket) outcome { return upgrade(s, wire.Path, wire.Protocol, "") }

// overDriver sends a call several times on one connection.
func overDriver(at target, c driverCall, times int) conversation {
	talk := conversation{open: openDriver, next: nextReply}
	for i := range times {
		talk.calls = append(talk.calls, c.frame(i+1, at.object))
	}
	return talk
}

func nextReply(s socket) outcome {
	for {
		var head struct {
			SizeBytes uint32
			Kind      wire.Kind
			ID        uint32
		}
		if err := binary.Read(s.in, binary.BigEndian, &head); err != nil {
			return dropped(err)
		}
		if head.SizeBytes > smallAnswerBytes {
			return outcome{code: gotUnread}
		}
		payload, reply := make([]byte, head.SizeBytes), new(wire.Reply)
		if _, err := io.ReadFull(s.in, payload); err != nil {
			return dropped(err)
		}
		if head.Kind != wire.KindReply {
			continue
		}
		if err := reply.UnmarshalVT(payload); err != nil {
			return outcome{call.CodeInternal, err.Error()}
		}
		if o := outcomeOf(reply); o.code != "" {
			return o
		}
	}
}

// outcomeOf is zero for a cursor's reply that tells nothing yet.
func outcomeOf(reply *wire.Reply) outcome {
	failures := []*call.Failure{reply.Failure}
	for _, result := range reply.Response.GetResults() {
		failures = append(failures, result.GetFailure())
	}
	for _, entry := range reply.Entries {
		failures = append(failures, entry.GetFailure())
	}
	for _, failure := range failures {
		if failure != nil {
			return outcome{failure.Code, failure.Message}
		}
	}
	switch {
	case reply.Response != nil:
		return outcome{code: gotOK}
	case slices.ContainsFunc(reply.Entries, func(e *call.Entry) bool { return e.Kind == call.Entry_KIND_ROWS }):
		return outcome{code: gotUnread}
	}
	return outcome{}
}

// keepInFlight keeps up to window calls unanswered on one connection, until that ends.
func (l *loud) keepInFlight(ctx context.Context, at target, c driverCall, window int) {
	// Calls go out in bursts, and in smaller ones once the node refuses some.
	const burst, burstIfRefused = 512, 16
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	s, failure := l.connect(ctx, at, openDriver)
	if failure.code != "" {
		return
	}
	var inFlight atomic.Int64
	var refused atomic.Bool
	last := outcome{}
	reading.Go(func() {
		defer hangUp()
		for last = nextReply(s); last.code != gotDropped && last.code != gotUnread; last = nextReply(s) {
			l.got(1, last)
			inFlight.Add(-1)
			refused.Store(last.code != gotOK)
		}
	})
	for id := 0; ctx.Err() == nil; clock.Sleep(ctx, clock.Real, shortPause) {
		calls := min(window-int(inFlight.Load()), burst)
		if refused.Swap(false) {
			calls = min(calls, burstIfRefused)
		}
		var frames net.Buffers
		for range calls {
			id++
			frames = append(frames, c.frame(id, l.nextObject())...)
		}
		l.sent(calls)
		inFlight.Add(int64(calls))
		_, _ = frames.WriteTo(s.Conn)
	}
	reading.Wait()
	l.got(int(inFlight.Load()), last)
}
