package background

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestAFailureIsCountedEachTimeAndLoggedOnce(t *testing.T) {
	var log strings.Builder
	counted, failed := 0, errors.New("no room")
	f := NewFailures(slog.New(slog.NewTextHandler(&log, nil)), func() { counted++ })
	for i, c := range []struct {
		step, object    string
		err             error
		counted, logged int
	}{
		{"fold", "a", failed, 1, 1},
		{"fold", "a", failed, 2, 1},
		{"fold", "b", failed, 3, 2},
		{"ship", "a", failed, 4, 3},
		{"fold", "a", context.Canceled, 4, 3},
		{"fold", "a", failed, 5, 3},
		{"fold", "a", nil, 5, 3},
		{"fold", "a", failed, 6, 4},
	} {
		f.Note(c.step, c.object, c.err)
		if logged := strings.Count(log.String(), "no room"); counted != c.counted || logged != c.logged {
			t.Fatalf("after outcome %d: counted %d and logged %d, want %d and %d", i, counted, logged, c.counted, c.logged)
		}
	}
}
