// Package pb holds the data plane's messages, generated from
// proto/covey/v1/peer.proto, and their conversions to the protocol's types.
package pb

import "github.com/coveydb/covey/internal/protocol"

// NewPosition converts a position.
func NewPosition(p protocol.Position) *Position {
	if p.IsZero() {
		return nil
	}
	return &Position{Epoch: uint64(p.Epoch), Generation: uint64(p.Generation), Length: p.Length}
}

// Value converts the position back.
func (p *Position) Value() protocol.Position {
	return protocol.Position{Epoch: protocol.Epoch(p.GetEpoch()), Generation: protocol.Generation(p.GetGeneration()), Length: p.GetLength()}
}

func newStart(s protocol.Start) *Start {
	return &Start{At: NewPosition(s.At), From: NewPosition(s.From)}
}

func (s *Start) value() protocol.Start {
	return protocol.Start{At: s.GetAt().Value(), From: s.GetFrom().Value()}
}

// NewLineage converts a lineage.
func NewLineage(l protocol.Lineage) *Lineage {
	converted := &Lineage{Length: l.Length}
	for _, s := range l.Starts {
		converted.Starts = append(converted.Starts, newStart(s))
	}
	return converted
}

// Value converts the lineage back.
func (l *Lineage) Value() protocol.Lineage {
	converted := protocol.Lineage{Length: l.GetLength()}
	for _, s := range l.GetStarts() {
		converted.Starts = append(converted.Starts, s.value())
	}
	return converted
}

// NewAppend converts an append, and adds its bytes.
func NewAppend(a protocol.Append, data []byte) *Message_Append {
	return &Message_Append{&Append{
		Start: newStart(a.Start), Offset: a.Offset, Data: data,
		Watermark: NewPosition(a.Watermark), LossAccepted: a.LossAccepted,
	}}
}

// Value converts the append back.
func (a *Append) Value() protocol.Append {
	return protocol.Append{
		Start: a.GetStart().value(), Offset: a.GetOffset(), Size: uint64(len(a.GetData())),
		Watermark: a.GetWatermark().Value(), LossAccepted: a.GetLossAccepted(),
	}
}

// NewLay converts a lay.
func NewLay(l protocol.Lay) *Message_Lay {
	return &Message_Lay{&Lay{Epoch: uint64(l.Epoch), Continues: NewPosition(l.Continues), LossAccepted: l.LossAccepted}}
}

// Value converts the lay back.
func (l *Lay) Value() protocol.Lay {
	return protocol.Lay{Epoch: protocol.Epoch(l.GetEpoch()), Continues: l.GetContinues().Value(), LossAccepted: l.GetLossAccepted()}
}

// NewReply converts a reply.
func NewReply(r protocol.Reply) *Message_Reply {
	return &Message_Reply{&Reply{Kind: uint32(r.Kind), Epoch: uint64(r.Epoch), Position: NewPosition(r.Position)}}
}

// Value converts the reply back. A kind that this release does not know is a failure.
func (r *Reply) Value() protocol.Reply {
	kind := protocol.ReplyKind(min(r.GetKind(), uint32(protocol.Failed)))
	return protocol.Reply{Kind: kind, Epoch: protocol.Epoch(r.GetEpoch()), Position: r.GetPosition().Value()}
}

// NewAnswer converts an answer, and adds its signature.
func NewAnswer(a protocol.Answer, signature []byte) *Message_Answer {
	return &Message_Answer{&Answer{
		Epoch: uint64(a.Epoch), Fence: uint64(a.Fence), Abstains: a.Abstains,
		Lineage: NewLineage(a.Lineage), Signature: signature,
	}}
}

// Value converts the answer of a node back.
func (a *Answer) Value(from protocol.NodeID) protocol.Answer {
	return protocol.Answer{
		Node: from, Epoch: protocol.Epoch(a.GetEpoch()), Fence: protocol.Epoch(a.GetFence()),
		Abstains: a.GetAbstains(), Lineage: a.GetLineage().Value(),
	}
}
