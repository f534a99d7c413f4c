package archive

import (
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/bucket"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/wal"
)

// Manifest is an object's record in the bucket. It is never changed in place.
type Manifest struct {
	Name string `json:"name"`
	protocol.Manifest
	Image Image `json:"image"`
	// History leads to the image before this one.
	History *HistoryLink `json:"history,omitempty"`
	// Transition is the newest transition record (T9).
	Transition *Link `json:"transition,omitempty"`
	// Loss is the last loss that was accepted (T8).
	Loss *Loss `json:"loss,omitempty"`
	// Deleted marks a sealed, empty manifest that only keeps the fence (B2).
	Deleted bool `json:"deleted,omitempty"`

	Revision bucket.Revision `json:"-"`
}

// Loss records a takeover that went on without a vote. Writes released beyond
// From, if there were any, are gone.
type Loss struct {
	Epoch protocol.Epoch    `json:"epoch"`
	From  protocol.Position `json:"from"`
	Time  time.Time         `json:"time"`
}

// Exists reports whether the object has been created, and not deleted since.
func (m *Manifest) Exists() bool { return !m.Lineage.Empty() && !m.Deleted }

// HistoryLink names a HistoryRecord.
type HistoryLink struct {
	Link
	// Until is when the image after it took over.
	Until time.Time `json:"until"`
}

// HistoryRecord is an image that a newer base has replaced.
type HistoryRecord struct {
	Lineage  protocol.Lineage `json:"lineage"`
	Image    Image            `json:"image"`
	Previous *HistoryLink     `json:"previous,omitempty"`
}

func decodeManifest(name string, data []byte) (*Manifest, error) {
	m := new(Manifest)
	if err := decodeRecord(data, m); err != nil {
		return nil, err
	}
	if m.Name != name {
		return nil, fmt.Errorf("%w: it is the manifest of %q", wal.ErrDamaged, m.Name)
	}
	if m.Fence < m.Epoch || m.Position().Epoch != m.Epoch {
		return nil, fmt.Errorf("%w: its fence, epoch and position disagree", wal.ErrDamaged)
	}
	return m, m.Image.check(m.Lineage)
}
