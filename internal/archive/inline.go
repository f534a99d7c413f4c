package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

// What a manifest carries inside itself (Q1). A claimant is allowed more, so that
// a takeover is one CAS. The owner that it becomes moves the surplus to keys.
const (
	inlineBytes               = 64 << 10
	claimantInlineBytes       = 2 << 20
	inlineTransitions         = 1
	claimantInlineTransitions = 8
)

// InlineRecord is a record, with the key that it will take.
type InlineRecord struct {
	Key  string `json:"key"`
	Data []byte `json:"data"`
}

// inlineLimit is how much WAL next may have inline.
func (a *Archive) inlineLimit(current, next *Manifest) uint64 {
	switch {
	case a.writeLevel() < format.Packed:
		return 0
	case next.Epoch != current.Epoch && !next.Sealed:
		return claimantInlineBytes
	}
	return inlineBytes
}

func (w *Writer) inlineSegments(ctx context.Context, src wal.Source, all []stretch) (segments []Segment, err error) {
	for _, s := range all {
		raw := bytes.NewBuffer(make([]byte, 0, s.to-s.from))
		if err := src.WriteWAL(ctx, raw, s.from, s.to); err != nil {
			return nil, err
		}
		last, err := w.lastCommitTime(bytes.NewReader(raw.Bytes()), s.from)
		if err != nil {
			return nil, err
		}
		hash := sha256.Sum256(raw.Bytes())
		segments = append(segments, Segment{From: s.from, To: s.from + uint64(raw.Len()), Hash: hash[:], Last: last, Inline: blob.Encode(raw.Bytes())})
	}
	return segments, nil
}

// storeTransitions puts the records that next has no room for under their keys.
func (a *Archive) storeTransitions(ctx context.Context, current, next *Manifest) error {
	room := inlineTransitions
	switch {
	case a.writeLevel() < format.Packed:
		room = 0
	case next.Epoch != current.Epoch || next.Fence != current.Fence:
		room = claimantInlineTransitions
	}
	surplus := max(len(next.InlineTransitions)-room, 0)
	group, ctx := background.NewGroup(ctx)
	for _, record := range next.InlineTransitions[:surplus] {
		group.Go(func() error { return a.bucket.Put(ctx, record.Key, record.Data) })
	}
	next.InlineTransitions = next.InlineTransitions[surplus:]
	return group.Wait()
}

// getTransition reads a record from m, or else from its key.
func (a *Archive) getTransition(ctx context.Context, m *Manifest, link Link, record *signedTransition) error {
	if i := slices.IndexFunc(m.InlineTransitions, func(r InlineRecord) bool { return r.Key == link.Key }); i >= 0 {
		return a.decodeLinked(m.InlineTransitions[i].Data, link, record)
	}
	return a.getRecord(ctx, link, record)
}
