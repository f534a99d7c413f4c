package object

import (
	"fmt"
	"testing"
)

func TestT12_ARequestGoesAheadOfALongListAndStaysDue(t *testing.T) {
	requests := make(chan struct{}, 1)
	var steps []any
	urgent := func() { steps = append(steps, "urgent") }
	inBatches(make([]string, 600), requests, urgent, func(names []string) {
		if steps = append(steps, len(names)); len(steps) == 1 {
			nudge(requests)
		}
	})
	if got, want := fmt.Sprint(steps), "[256 urgent 256 88]"; got != want || len(requests) != 1 {
		t.Errorf("got %s with %d requests due, want %s with one", got, len(requests), want)
	}
}
