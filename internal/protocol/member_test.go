package protocol_test

import (
	"math"
	"testing"

	. "github.com/coveydb/covey/internal/protocol"
)

var first = Start{At: at(1, 1, 0)}

func holding(length uint64) *Member {
	m := &Member{}
	m.Append(Append{Start: first, Size: length})
	return m
}

func wantAppend(t *testing.T, m *Member, offered Append, change Change, kind ReplyKind, position Position) {
	t.Helper()
	gotChange, reply := m.Append(offered)
	want(t, "reply", reply, Reply{Kind: kind, Epoch: offered.Epoch(), Position: position})
	want(t, "change", gotChange, change)
}

func TestF2ChecksTheEpoch(t *testing.T) {
	m := holding(100)
	wantAppend(t, m, Append{Start: at(1, 1, 100).Next(3), Offset: 100}, Change{Fence: true, Begin: true}, Acknowledged, at(3, 2, 100))
	want(t, "fence", m.Fence, 3)
	wantAppend(t, m, Append{Start: first, Offset: 100, Size: 1}, Change{}, Fenced, at(3, 2, 100))
}

func TestF2ChecksTheGeneration(t *testing.T) {
	next := Append{Start: at(1, 1, 150).Next(2), Offset: 150, Size: 1}
	wantAppend(t, &Member{}, next, Change{Fence: true}, NeedGeneration, Position{})
	wantAppend(t, holding(100), next, Change{Fence: true}, NeedGeneration, at(1, 1, 100))
	wantAppend(t, holding(200), next, Change{Fence: true, Begin: true, Write: 1}, Acknowledged, at(2, 2, 151))
}

func TestF2ChecksTheLength(t *testing.T) {
	m := holding(100)
	wantAppend(t, m, Append{Start: first, Offset: 110, Size: 10}, Change{}, Gap, at(1, 1, 100))
	wantAppend(t, m, Append{Start: at(1, 1, 110).Next(1), Offset: 110}, Change{}, Gap, at(1, 1, 100))
	wantAppend(t, m, Append{Start: first, Offset: 50, Size: 20}, Change{}, Acknowledged, at(1, 1, 100))
	wantAppend(t, m, Append{Start: first, Offset: 90, Size: 15}, Change{Write: 5}, Acknowledged, at(1, 1, 105))
}

func TestF2NothingLateLowersACopy(t *testing.T) {
	m := holding(100)
	m.Append(Append{Start: at(1, 1, 100).Next(1), Offset: 100, Size: 10})
	wantAppend(t, m, Append{Start: first, Size: 50}, Change{}, Acknowledged, at(1, 2, 110))
	change, reply := m.Install(Lay{Epoch: 1}, holding(50).Lineage)
	want(t, "a late base's change", change, Change{})
	want(t, "a late base's reply", reply.Position, at(1, 2, 110))
}

func TestAMalformedMessageChangesNothing(t *testing.T) {
	for _, bad := range []Append{
		{},
		{Start: Start{At: at(9, 1, 5)}, Offset: 5},
		{Start: Start{At: at(9, 3, 100), From: at(1, 1, 100)}, Offset: 100},
		{Start: at(1, 1, 100).Next(9), Offset: 99, Size: 5},
		{Start: first, Offset: 100, Size: math.MaxUint64},
	} {
		wantAppend(t, holding(100), bad, Change{}, Failed, at(1, 1, 100))
	}
	for _, bad := range []Lineage{{}, holding(200).Lineage, {Starts: []Start{first, {At: at(9, 5, 0)}}}} {
		m := holding(100)
		_, reply := m.Install(Lay{Epoch: 9}, bad)
		want(t, "reply", reply.Kind, Failed)
		want(t, "member", m, holding(100))
	}
}

func TestG4TheFenceIsCheckedAgainAtInstall(t *testing.T) {
	m := holding(100)
	_, _, proceed := m.Lay(Lay{Epoch: 1})
	want(t, "staging begins", proceed, true)
	m.Promise(2)
	change, reply := m.Install(Lay{Epoch: 1}, holding(200).Lineage)
	want(t, "change", change, Change{})
	want(t, "reply", reply, Reply{Kind: Fenced, Epoch: 1, Position: at(1, 1, 100)})
}

func TestT3TheQuestionOnlyRaisesTheFence(t *testing.T) {
	m := holding(100)
	change, answer := m.Promise(3)
	want(t, "change", change, Change{Fence: true})
	want(t, "answer", answer, Answer{Epoch: 3, Fence: 3, Lineage: holding(100).Lineage})
	_, answer = m.Promise(2)
	want(t, "the fence in a refusal", answer.Fence, 3)
}

func TestT7TruncationBelowAcknowledged(t *testing.T) {
	m := holding(101)
	m.Append(Append{Start: first, Offset: 101, Watermark: at(1, 1, 101)})
	short := Append{Start: at(1, 1, 100).Next(2), Offset: 100}
	wantAppend(t, m, short, Change{Fence: true}, TruncationBelowAcknowledged, at(1, 1, 101))
	_, refusal, _ := m.Lay(Lay{Epoch: 2, Continues: at(1, 1, 100)})
	want(t, "a lay's refusal", refusal.Kind, TruncationBelowAcknowledged)

	short.LossAccepted = true
	wantAppend(t, m, short, Change{Begin: true}, Acknowledged, at(2, 2, 100))
}

func TestR2AMemberReadsAtTheWatermarkAndNeverBeyond(t *testing.T) {
	m := holding(100)
	length, reached := m.ReadPoint(at(1, 1, 60))
	want(t, "read point", []any{length, reached}, []any{uint64(60), true})
	for _, watermark := range []Position{at(1, 1, 101), at(2, 2, 60)} {
		_, reached = m.ReadPoint(watermark)
		want(t, "reached "+watermark.String(), reached, false)
	}

	m.Append(Append{Start: at(1, 1, 100).Next(1), Offset: 100, Size: 10})
	want(t, "folded", m.Fold(at(1, 2, 100)), true)
	length, _ = m.ReadPoint(at(1, 1, 60))
	want(t, "read point after a fold", length, 100)
}

func TestM1ACopyLeavesOnlyOnceTheBucketCoversItAndM2TheFenceStays(t *testing.T) {
	m := holding(100)
	m.Promise(2)
	want(t, "forgotten early", m.Forget(at(1, 1, 99)), false)
	want(t, "forgotten", m.Forget(at(1, 1, 100)), true)
	want(t, "member", *m, Member{Fence: 2})
	wantAppend(t, m, Append{Start: first, Size: 101}, Change{}, Fenced, Position{})
}

func TestM3ADamagedCopyAbstainsUntilANewOneReplacesIt(t *testing.T) {
	m := holding(100)
	m.Damaged = true
	wantAppend(t, m, Append{Start: first, Offset: 100, Size: 1}, Change{}, NeedGeneration, at(1, 1, 100))
	_, reached := m.ReadPoint(at(1, 1, 100))
	want(t, "serves reads", reached, false)

	m.Install(Lay{Epoch: 1}, holding(99).Lineage)
	_, answer := m.Promise(1)
	want(t, "abstains after a shorter copy", answer.Abstains, true)
	m.Install(Lay{Epoch: 1}, holding(100).Lineage)
	_, answer = m.Promise(1)
	want(t, "abstains after a whole copy", answer.Abstains, false)
}
