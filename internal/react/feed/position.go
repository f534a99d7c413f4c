package feed

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/follow"
)

// Position is a place between two events. The zero Position is before the oldest that is kept.
type Position struct {
	follow.Mark
	// Within is how much of the next commit's note lies before it.
	Within uint64
}

// String gives 0, EPOCH-LENGTH or EPOCH-LENGTH-WITHIN.
func (p Position) String() string {
	switch {
	case p == Position{}:
		return "0"
	case p.Within == 0:
		return p.Mark.String()
	}
	return fmt.Sprintf("%v-%d", p.Mark, p.Within)
}

// ParsePosition reads what String gives.
func ParsePosition(text string) (Position, error) {
	var numbers [3]uint64
	for i, field := range strings.SplitN(text, "-", len(numbers)) {
		numbers[i], _ = strconv.ParseUint(field, 10, 64) // then it does not read back the same
	}
	p := Position{follow.Mark{Epoch: protocol.Epoch(numbers[0]), Length: numbers[1]}, numbers[2]}
	if p.String() != text || p.Epoch == 0 && text != "0" {
		return Position{}, call.Fail(call.CodeBadRequest, "%.60q is no position: give 0, now, the id of an event, or the position of an export, such as 3-4096", text)
	}
	return p, nil
}
