package rescue

import (
	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
)

// LastLoss describes the last loss that was accepted for an object, or is nil.
func LastLoss(m *archive.Manifest) *client.Loss {
	if m.Loss == nil {
		return nil
	}
	from := m.Loss.From
	l := &client.Loss{
		Epoch: uint64(m.Loss.Epoch), Time: m.Loss.Time.UTC(),
		From: client.Position{Epoch: uint64(from.Epoch), Generation: uint64(from.Generation), Length: from.Length},
	}
	// An import or a restore leaves the WAL's length as it was, with another time.
	if l.LastCommit = m.Loss.LastCommit.UTC(); !l.LastCommit.IsZero() || m.Lineage.Base().Epoch > m.Loss.Epoch {
		return l
	}
	if m.Lineage.Base().Length == from.Length {
		l.LastCommit = m.Image.Since.UTC()
	}
	for _, segment := range m.Image.Segments {
		if segment.To == from.Length {
			l.LastCommit = segment.Last.UTC()
		}
	}
	return l
}

// LossSince is LastLoss, if that was accepted between two manifests.
func LossSince(before, after *archive.Manifest) *client.Loss {
	if after.Loss == nil || after.Loss.Epoch <= before.Epoch {
		return nil
	}
	return LastLoss(after)
}
