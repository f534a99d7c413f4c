package feed

import (
	"testing"

	"github.com/coveydb/covey/internal/sql/capture"
)

func TestAnEventOfManySmallRowsIsCharged(t *testing.T) {
	var charged int64
	f := &feed{Options: Options{
		Append:    func(changes []byte, _ *capture.Change) []byte { return append(changes, make([]byte, 100)...) },
		HoldEvent: func(bytes int64) error { charged = bytes; return nil },
	}}
	for len(f.held.Changes) < partBytes {
		if err := f.add(new(capture.Change), Position{}); err != nil || charged < int64(len(f.held.Changes)) {
			t.Fatalf("%d of %d bytes are charged: %v", charged, len(f.held.Changes), err)
		}
	}
}
