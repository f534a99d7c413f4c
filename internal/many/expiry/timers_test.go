package expiry

import (
	"fmt"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
)

func TestTimersThatAreOverdueOrUnsettledAreBounded(t *testing.T) {
	for _, pause := range []time.Duration{0, minPause} {
		ts := &timers{set: map[marker]*timer{}}
		for i := range maxTimers + 1 {
			m := marker{"a", int64(i)}
			ts.add(m, 0)
			ts.set[m].pause = pause
		}
		if ts.shed(); len(ts.set) > maxTimers || ts.horizon == nil && !ts.needsOverflow(now()) {
			t.Errorf("with a pause of %v, %d timers are left, and the horizon is %v", pause, len(ts.set), ts.horizon)
		}
	}
}

func TestMarkersThatWereShedAfterALookGoAndHoldUpNoOthers(t *testing.T) {
	inWorld(t, 2, func(w *world, m []*member) {
		// Each stays unsettled for its youth, since its object may yet be published.
		for i := range maxTimers + pageSize {
			w.check(marker{fmt.Sprint("lost-", i), time.Now().UnixMicro()}.write(t.Context(), w.bucket, format.Newest, time.Now().Add(3*time.Second-youth)))
		}
		m[1].stop()
		m[1].create("last", time.Second)
		m[1].die()
		pass(2500 * time.Millisecond)
		if names, _, err := w.archive.Names(t.Context(), "", "", 0); err != nil || len(names) > 0 {
			t.Fatalf("there are still %v: %v", names, err)
		}
		pass(2 * bucket.RoundPause)
		w.want("", 0)
		w.wantQuiet(2 * bucket.RoundPause)
	})
}
