package archive

import (
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Manifest is an object's record in the bucket. It is never changed in place.
type Manifest struct {
	Name string `json:"name"`
	protocol.Manifest
	Image Image `json:"image"`
	Past
	// Operation is the number of the last Operation that replaced the object.
	Operation uint64 `json:"operation,omitempty"`
	// Purged is the generation with which the last purge began the history anew.
	Purged protocol.Generation `json:"purged,omitempty"`
	// Transition is the newest transition record (T9).
	Transition *Link `json:"transition,omitempty"`
	// InlineTransitions holds the newest records, which their keys may not hold yet (Q1).
	InlineTransitions []InlineRecord `json:"inline_transitions,omitempty"`
	// Loss is the last loss that was accepted (T8).
	Loss *Loss `json:"loss,omitempty"`
	// Deleted marks a sealed, empty manifest that only keeps the fence (B2).
	Deleted bool `json:"deleted,omitempty"`
	// LastDeletion is the epoch of the last deletion, which ended the chain of transitions.
	LastDeletion protocol.Epoch `json:"last_deletion,omitempty"`
	// LastReplacement is the epoch of the last Operation, from level 2 on.
	LastReplacement protocol.Epoch `json:"last_replacement,omitempty"`
	// Usage is the object's, from its creation to this swap (A1). A deleted object keeps it for a restore.
	Usage call.Usage `json:"usage,omitzero"`
	Card  Card       `json:"card,omitzero"`

	Revision bucket.Revision `json:"-"`
}

// Loss records a takeover that went on without a vote. Writes released beyond
// From, if there were any, are gone.
type Loss struct {
	Epoch protocol.Epoch    `json:"epoch"`
	From  protocol.Position `json:"from"`
	Time  time.Time         `json:"time"`
	// LastCommit is the time of the commit at From. The first release did not record it.
	LastCommit time.Time `json:"last_commit,omitzero"`
}

// storedLength is where the WAL that has keys ends, and the inline WAL begins.
func (m *Manifest) storedLength() uint64 {
	if n := m.Image.Stored(); n < len(m.Image.Segments) {
		return m.Image.Segments[n].From
	}
	return m.Lineage.Length
}

// Exists reports whether the object has been created, and not deleted since.
func (m *Manifest) Exists() bool { return !m.Lineage.Empty() && !m.Deleted }

// encodeManifest gives a deleted object's manifest an even size, and any other
// an odd one, so that a listing tells them apart.
func (a *Archive) encodeManifest(m *Manifest) ([]byte, error) {
	data, err := a.encodeRecord(m)
	if deletedSize(int64(len(data))) != m.Deleted {
		data = append(data, '\n')
	}
	return data, err
}

func deletedSize(bytes int64) bool { return bytes%2 == 0 }

func (a *Archive) decodeManifest(name string, data []byte) (*Manifest, error) {
	m := new(Manifest)
	if err := a.decodeRecord(data, m); err != nil {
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
