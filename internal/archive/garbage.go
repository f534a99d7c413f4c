package archive

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

// fate is what collection makes of a key.
type fate int

const (
	// keep: it stays at least until more of the history expires.
	keep fate = iota
	// undecided: a manifest may yet name it, or an operation be reading it.
	undecided
	garbage
)

// survey judges one object's keys from two images, the manifest's and the
// oldest that is kept, however many lie between. That is enough because a key
// says where it entered the history, and is named without a break from there
// on (B1). What a survey calls garbage stays so, so it may be of any age.
type survey struct {
	ledger   *ledger
	manifest *Manifest
	oldest   HistoryRecord
	// named holds the keys of both images.
	named map[string]bool
	// operations holds those that published an image after the oldest.
	operations map[uint64]bool
}

// survey lets the history up to cutoff expire, and the pins that have lapsed.
func (a *Archive) survey(ctx context.Context, name string, cutoff time.Time) (*survey, error) {
	s := &survey{named: map[string]bool{}, operations: map[uint64]bool{}}
	var err error
	s.ledger, err = a.updateLedger(ctx, name, func(l *ledger) (write bool, err error) {
		// After the ledger: an operation whose pin is gone has then published, or never will.
		if s.manifest, err = a.Manifest(ctx, name); err != nil {
			return false, err
		}
		if write, err = a.dropLapsedPins(ctx, l, s.manifest); err != nil {
			return false, err
		}
		if s.oldest, err = a.Seek(ctx, s.manifest, l.Floor, cutoff); err != nil {
			return false, err
		}
		if hasPast := len(s.oldest.Earlier) > 0 || s.manifest.Purged != 0; hasPast && s.oldest.Generation() > l.Floor {
			l.Floor, write = s.oldest.Generation(), true
		}
		return write, nil
	})
	if err != nil {
		return nil, err
	}
	if kept := s.ledger.kept(); kept < s.ledger.Floor {
		if s.oldest, err = a.Seek(ctx, s.manifest, kept, time.Time{}); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Concat(s.manifest.Image.keys(name), s.oldest.Image.keys(name)) {
		s.named[key] = true
	}
	for link := s.manifest.LastReplaced; link != nil && link.Generation >= s.oldest.Generation(); {
		record, err := a.ReadHistory(ctx, *link)
		if err != nil {
			return nil, err
		}
		s.operations[link.Operation], link = true, record.LastReplaced
	}
	return s, nil
}

// dropLapsedPins keeps a pin whose manifest could still land until the next
// survey, and meanwhile makes sure that it cannot.
func (a *Archive) dropLapsedPins(ctx context.Context, l *ledger, m *Manifest) (dropped bool, err error) {
	before, at, mayLand := len(l.Pins), now(), false
	l.Pins = slices.DeleteFunc(l.Pins, func(p pin) bool {
		lapsed := p.Expires.Before(at)
		mayLand = mayLand || lapsed && p.Publishing > m.Fence
		return lapsed && p.Publishing <= m.Fence
	})
	if mayLand && m.Settled() {
		err = a.raiseFence(ctx, m)
	}
	return len(l.Pins) < before, err
}

// raiseFence rewrites a settled manifest, which no owner is using.
func (a *Archive) raiseFence(ctx context.Context, m *Manifest) error {
	next := *m
	next.Fence, next.Nonce = m.Fence+1, rand.Uint64()
	if m.Lineage.Empty() {
		next.Manifest, next.Deleted = m.Replaced("", next.Nonce), true
	}
	if err := a.swap(ctx, &next, m.Revision); !errors.Is(err, bucket.ErrConflict) {
		return err
	}
	return nil
}

func (s *survey) fate(key string) fate {
	k, ok := parseDataKey(key)
	switch {
	case !ok || s.named[key]:
		return keep
	case s.ledger.kept() < s.manifest.Purged:
		// A pinned image was purged, and there is no way left to its record.
		return undecided
	case k.kind == kindChunk && k.Epoch == 0:
		return s.operationFate(k.Nonce)
	}
	oldest, current := s.oldest.Lineage, s.manifest.Lineage
	first, last := uint64(oldest.Base().Generation), uint64(current.Base().Generation)
	switch k.kind {
	case kindChunk:
		return s.placeFate(k, first+1, last, last+1)
	case kindSegment:
		// The owner may be moving inline WAL to a key that its next manifest names (Q1).
		return s.placeFate(k, oldest.Length, current.Base().Length, s.manifest.storedLength())
	case kindHistory:
		return s.placeFate(k, first, last, last)
	case kindTransition:
		return s.transitionFate(key, k.Epoch)
	}
	return keep
}

// placeFate judges a key that neither image names. The images between them
// have the places [from, to), and those yet to come the places from future on.
func (s *survey) placeFate(k dataKey, from, to, future uint64) fate {
	switch {
	case k.place >= future:
		return s.unnamedFate(k.Epoch)
	case from <= k.place && k.place < to:
		return keep
	}
	return garbage
}

// unnamedFate judges an upload that no manifest has named so far (B3).
func (s *survey) unnamedFate(uploader protocol.Epoch) fate {
	if m := s.manifest; uploader < m.Fence || uploader == m.Fence && m.Sealed {
		return garbage
	}
	return undecided
}

func (s *survey) operationFate(number uint64) fate {
	switch {
	case number > s.ledger.Operations || slices.ContainsFunc(s.ledger.Pins, func(p pin) bool { return p.Operation == number }):
		return undecided
	case s.operations[number]:
		return keep
	}
	return garbage
}

// transitionFate keeps the records for as long as the object exists.
func (s *survey) transitionFate(key string, epoch protocol.Epoch) fate {
	if newest := s.manifest.Transition; newest != nil {
		k, ok := parseDataKey(newest.Key)
		if !ok || key == newest.Key || s.manifest.LastDeletion < epoch && epoch < k.Epoch {
			return keep
		}
	}
	return s.unnamedFate(epoch)
}
