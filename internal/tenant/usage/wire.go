package usage

import (
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
)

// Message converts the entry. One that is zero has no message.
func (e Entry) Message() *pb.Usage {
	if e.Epoch == 0 {
		return nil
	}
	u := e.Usage
	return &pb.Usage{
		Object: e.Object, Epoch: uint64(e.Epoch), Sealed: e.Sealed,
		Calls: u.Calls, RowsWritten: u.RowsWritten, PagesRead: u.PagesRead, RunNanos: uint64(u.Run),
	}
}

// EntryOf converts an entry back.
func EntryOf(m *pb.Usage) Entry {
	return Entry{
		Object: m.GetObject(), Epoch: protocol.Epoch(m.GetEpoch()), Sealed: m.GetSealed(),
		Usage: call.Usage{Calls: m.GetCalls(), RowsWritten: m.GetRowsWritten(), PagesRead: m.GetPagesRead(), Run: time.Duration(m.GetRunNanos())},
	}
}

// Message converts the letter.
func (l Letter) Message(from protocol.NodeID) *pb.Letter {
	return &pb.Letter{From: string(from), Served: convert(l.Served, Entry.Message), Totals: convert(l.Totals, Entry.Message)}
}

// LetterOf converts a letter back.
func LetterOf(m *pb.Letter) Letter {
	return Letter{Served: convert(m.GetServed(), EntryOf), Totals: convert(m.GetTotals(), EntryOf)}
}

func convert[From, To any](all []From, one func(From) To) (converted []To) {
	for _, from := range all {
		converted = append(converted, one(from))
	}
	return converted
}
