package localsync

import (
	"math/rand/v2"
	"slices"

	"github.com/coveydb/covey/internal/sql/mirror"
)

const (
	// The first generation is random, so that the copy of another database is refused.
	leastGeneration, firstGenerations = 1 << 20, 1 << 29
	// A generation ends once it has spareFrames more than the database has pages.
	spareFrames = 256
)

// place is how far libSQL's client has come. It counts the frames that it is sent, and
// the generations that it is told have ended. Nothing can make it skip or go back.
type place struct {
	Generation uint32 `json:"generation"`
	Frames     uint32 `json:"frames"`
}

// numbering gives each state of an object that any copy has been sent a place, in an even
// generation and at an even frame. The odd generation before it has the whole database, for
// copies that come from an earlier one.
type numbering struct {
	First uint32 `json:"first"`
	place
	digest mirror.Digest
	// Changed is, for each group of the digest, the frame of the last state in which it changed.
	Changed []uint32 `json:"changed"`
}

func (n *numbering) knows(p place) bool {
	return n.First <= p.Generation && (p.Generation < n.Generation || p.Generation == n.Generation && p.Frames <= n.Frames)
}

// after returns the numbering with one more state. Between any two, there is a frame for each page that differs.
func (n *numbering) after(state mirror.Digest) *numbering {
	if n.First == 0 {
		first := leastGeneration + 2*rand.Uint32N(firstGenerations)
		return begun(first, first, state)
	} else if state.Equal(n.digest) {
		return n
	}
	var differ []int
	frames := uint64(n.Frames)
	for group := range state.Hashes {
		if !state.Agrees(n.digest, group) {
			differ, frames = append(differ, group), frames+state.GroupPages(group)
		}
	}
	if frames += frames % 2; state.Shift != n.digest.Shift || frames > uint64(state.Pages)+spareFrames {
		return begun(n.First, n.Generation+2, state)
	}
	next := &numbering{n.First, place{n.Generation, uint32(frames)}, state, make([]uint32, len(state.Hashes))}
	copy(next.Changed, n.Changed)
	for _, group := range differ {
		next.Changed[group] = next.Frames
	}
	return next
}

// begun counts the first group as changed. So no copy rests at frame 0, where its state may be any of the generation's.
func begun(first, generation uint32, state mirror.Digest) *numbering {
	frames := uint32(state.GroupPages(0)+1) &^ 1
	n := &numbering{first, place{generation, frames}, state, make([]uint32, len(state.Hashes))}
	n.Changed[0] = frames
	return n
}

// digestAt is what is known of a copy at a frame of the present generation.
func (n *numbering) digestAt(frame uint32) mirror.Digest {
	known := n.digest
	known.Hashes = slices.Clone(known.Hashes)
	for group, changed := range n.Changed {
		if changed > frame {
			known.Hashes[group] = 0
		}
	}
	return known
}
