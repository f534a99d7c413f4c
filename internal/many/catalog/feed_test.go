package catalog

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/object"
)

func TestFeedTellsEachCursorWhatItMissed(t *testing.T) {
	var swapped func(string)
	owned := []object.Summary{{Object: "a", Epoch: 1}, {Object: "b", Epoch: 1}}
	f := &feed{summaries: func() []object.Summary { return owned }, watchSwaps: func(tell func(string)) func() { swapped = tell; return func() { swapped = nil } }, lifetime: time.Hour}
	defer f.close()
	pull := func(since cursor, want string) cursor {
		t.Helper()
		n, err := f.pull(t.Context(), since)
		var live []string
		for _, l := range n.Live {
			live = append(live, l.Name)
		}
		slices.Sort(live)
		if got := fmt.Sprint(n.Gap, n.Swapped, n.Ended, live); err != nil || got != want {
			t.Fatalf("gap, swapped, ended and live are %s, %v; want %s", got, err, want)
		}
		return n.Next
	}
	slow := pull(cursor{}, "true [] [] [a b]")
	quick := pull(slow, "false [] [] []")
	owned[0].Pages = 2
	swapped("c")
	quick = pull(quick, "false [c] [] [a]")
	owned = owned[:1]
	quick = pull(quick, "false [] [b] []")
	pull(slow, "false [c] [b] [a]")

	for range maxEvents {
		swapped("d")
	}
	quick = pull(quick, "true [] [] [a]")
	swapped("e")
	quick = pull(quick, "false [e] [] []")
	if f.forget(); swapped != nil {
		t.Fatal("swaps are still recorded")
	}
	pull(quick, "true [] [] [a]")
}
