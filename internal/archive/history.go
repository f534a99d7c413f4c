package archive

import (
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// Past leads from an image to those before it.
type Past struct {
	// Earlier is a skip list, newest first: the record just before, and those
	// whose numbers are that one's with low bits cleared. So any of n records
	// is found in about log n reads.
	Earlier []HistoryLink `json:"earlier,omitempty"`
	// LastReplaced is the newest earlier record that an Operation ended.
	LastReplaced *HistoryLink `json:"last_replaced,omitempty"`
}

// HistoryLink names a HistoryRecord.
type HistoryLink struct {
	Link
	// Number counts the object's records from 1.
	Number uint64 `json:"number"`
	// Generation is that of the record's base.
	Generation protocol.Generation `json:"generation"`
	// Until is when the image stopped being the object's state.
	Until time.Time `json:"until"`
	// Operation is the number of the Operation that ended it, if one did.
	Operation uint64 `json:"operation,omitempty"`
}

// HistoryRecord is an image with its place in the history.
type HistoryRecord struct {
	Lineage protocol.Lineage `json:"lineage"`
	Image   Image            `json:"image"`
	// Deleted marks a time in which the object did not exist.
	Deleted bool `json:"deleted,omitempty"`
	Past
	// Until is its link's, and zero for the manifest's own image.
	Until time.Time `json:"-"`
}

// Generation is that of the record's base. It rises from each record to the next.
func (r HistoryRecord) Generation() protocol.Generation { return r.Lineage.Base().Generation }

// Record is the manifest's own image.
func (m *Manifest) Record() HistoryRecord {
	return HistoryRecord{Lineage: m.Lineage, Image: m.Image, Deleted: m.Deleted, Past: m.Past}
}

// retire stores the image that next's has replaced, and links next to it.
func (a *Archive) retire(ctx context.Context, next *Manifest, old HistoryRecord) error {
	old.Past = next.Past
	key := newUpload(next.Fence).key(next.Name, uint64(old.Generation()), "."+kindHistory)
	link, err := a.putRecord(ctx, key, old)
	if err != nil {
		return err
	}
	newest := HistoryLink{Link: link, Number: 1, Generation: old.Generation(), Until: next.Image.Since}
	if len(old.Earlier) > 0 {
		newest.Number = old.Earlier[0].Number + 1
	}
	next.Earlier = []HistoryLink{newest}
	for _, l := range old.Earlier {
		if l.Number <= newest.Number&(newest.Number-1) {
			next.Earlier = append(next.Earlier, l)
		}
	}
	return nil
}

// ReadHistory returns the record that a link names.
func (a *Archive) ReadHistory(ctx context.Context, link HistoryLink) (HistoryRecord, error) {
	record := HistoryRecord{Until: link.Until}
	if err := a.getRecord(ctx, link.Link, &record); err != nil {
		return record, err
	}
	if err := record.Image.check(record.Lineage); err != nil {
		return record, &KeyError{Key: link.Key, Err: err}
	}
	return record, nil
}

// Seek returns the oldest of m's images that is not below the floor, and was
// still the object's state after the given time. It reads no older record.
func (a *Archive) Seek(ctx context.Context, m *Manifest, floor protocol.Generation, at time.Time) (HistoryRecord, error) {
	return a.seekFrom(ctx, m.Record(), floor, at)
}

// seekFrom is Seek among a record and those before it.
func (a *Archive) seekFrom(ctx context.Context, record HistoryRecord, floor protocol.Generation, at time.Time) (HistoryRecord, error) {
	for {
		n := slices.IndexFunc(record.Earlier, func(l HistoryLink) bool { return l.Generation < floor || !l.Until.After(at) })
		if n < 0 {
			n = len(record.Earlier)
		}
		if n == 0 {
			return record, nil
		}
		var err error
		if record, err = a.ReadHistory(ctx, record.Earlier[n-1]); err != nil {
			return record, err
		}
	}
}

// SeekPosition returns the oldest of m's images that is not below the floor, and does not end before a length of an epoch.
func (a *Archive) SeekPosition(ctx context.Context, m *Manifest, floor protocol.Generation, epoch protocol.Epoch, length uint64) (HistoryRecord, error) {
	reaches := func(p protocol.Position) bool { return p.Epoch > epoch || p.Epoch == epoch && p.Length >= length }
	// The links say nothing of positions, so the furthest are tried first.
	for record, next := m.Record(), len(m.Earlier)-1; ; next-- {
		if next < 0 {
			return record, nil
		}
		link := record.Earlier[next]
		if link.Generation < floor {
			continue
		}
		earlier, err := a.ReadHistory(ctx, link)
		if err != nil {
			return record, err
		}
		if reaches(earlier.Lineage.Head()) {
			record, next = earlier, len(earlier.Earlier)
		} else {
			floor = link.Generation + 1
		}
	}
}
