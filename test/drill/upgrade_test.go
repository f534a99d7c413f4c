package main

import (
	"testing"
	"time"
)

func TestARecordMayBeTooNewOnlyAfterTheRise(t *testing.T) {
	for end, excused := range map[time.Duration]bool{9: false, 11: true} {
		history, found := []*operation{{End: end, Outcome: refused, Code: "DATA_DAMAGED", Error: tooNewMark}}, problems{}
		excuseOutdated(history, 10)
		if found.checkAnswers(history); excused != (len(found) == 0) {
			t.Errorf("at %d: found %v", end, found)
		}
	}
}
