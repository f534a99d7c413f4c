package follow

import (
	"fmt"

	"github.com/coveydb/covey/internal/protocol"
)

// Mark names a released state of an object. Equal marks mean equal content, but the zero Mark names none.
type Mark struct {
	Epoch  protocol.Epoch `json:"epoch"`
	Length uint64         `json:"length"`
}

// MarkOf drops a position's generation.
func MarkOf(p protocol.Position) Mark { return Mark{p.Epoch, p.Length} }

// Before reports whether m is earlier in the object's history.
func (m Mark) Before(other Mark) bool {
	return m.Epoch < other.Epoch || m.Epoch == other.Epoch && m.Length < other.Length
}

func (m Mark) String() string { return fmt.Sprintf("%d-%d", m.Epoch, m.Length) }
