package expiry

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/history"
)

func TestAnObjectGoesOnTimeAndWaitingIsFree(t *testing.T) {
	inWorld(t, 2, func(w *world, m []*member) {
		w.wantQuiet(10 * time.Minute)
		m[1].create("brief", time.Minute)
		m[1].create("stays", 0)
		w.wantQuiet(59 * time.Second)
		pass(time.Second + tick)
		w.want("stays", 0)
		w.wantQuiet(10 * time.Minute)
	})
}

func TestAnExpiryOutlivesEveryNode(t *testing.T) {
	inWorld(t, 3, func(w *world, m []*member) {
		m[2].create("a", time.Minute)
		m[0].create("b", 2*time.Minute)
		m[1].create("c", 3*time.Minute)
		m[2].die()
		pass(62 * time.Second)
		w.want("b c", 2)
		m[0].die()
		pass(time.Minute)
		w.want("c", 1)
		m[1].die()
		pass(time.Hour)

		w.stored.SetFault(buckettest.Refuse)
		w.start()
		pass(10 * time.Second)
		w.stored.SetFault(buckettest.Healthy)
		pass(20 * time.Second)
		w.want("", 0)
	})
}

func TestAProtectedObjectGoesOnceItIsNot(t *testing.T) {
	inWorld(t, 1, func(w *world, m []*member) {
		m[0].create("a", time.Second)
		w.protected.Store("a", true)
		pass(2 * time.Second)
		w.wantQuiet(2 * youth)
		w.want("a", 1)
		w.protected.Store("a", false)
		pass(2 * time.Second)
		w.want("", 0)
		if _, left := w.protected.Load("a"); left {
			t.Error("its settings are left")
		}
	})
}

func TestAMarkerWaitsForItsPublishAndSparesOtherObjects(t *testing.T) {
	inWorld(t, 1, func(w *world, m []*member) {
		m[0].create("reused", time.Second)
		w.check(m[0].history.Delete(w.t.Context(), "reused", false))
		m[0].create("reused", 0)
		_, err := m[0].history.Create(w.t.Context(), "slow", history.Origin{Lifetime: func(ctx context.Context) (time.Time, time.Time, error) {
			defer pass(publishWindow - time.Second)
			return m[0].lifetime("slow", time.Second)(ctx)
		}})
		w.check(err)
		w.want("reused slow", 2)
		pass(publishWindow)
		w.want("reused", 1)
		pass(youth + maxPause)
		w.want("reused", 0)
	})
}

func TestProtectedObjectsDoNotHideLaterPages(t *testing.T) {
	inWorld(t, 2, func(w *world, m []*member) {
		m[1].stop()
		for i := range pageSize {
			name := fmt.Sprint("kept-", i)
			m[1].create(name, time.Second)
			w.protected.Store(name, true)
		}
		m[1].create("last", 5*time.Second)
		m[1].die()
		pass(10 * time.Second)
		if keys := w.stored.Keys(markerPrefix); len(keys) != pageSize || strings.HasSuffix(keys[pageSize-1], "last") {
			t.Errorf("%d markers are left", len(keys))
		}
	})
}

func TestTimersThatWereShedAreListedAgain(t *testing.T) {
	inWorld(t, 2, func(w *world, m []*member) {
		// On a node that is not responsible, and with no change of the membership.
		for i := range maxTimers {
			m[1].service.mu.Lock()
			m[1].service.made = append(m[1].service.made, marker{fmt.Sprint("lost-", i), time.Now().Add(3 * time.Second).UnixMicro()})
			m[1].service.mu.Unlock()
		}
		m[1].create("last", 5*time.Second)
		pass(7 * time.Second)
		w.want("", 0)
	})
}

func TestATTLNeedsLevelTwo(t *testing.T) {
	_, err := New(Options{Level: format.At(format.First)}).Lifetime("a", time.Hour)
	if err == nil || !strings.Contains(err.Error(), "needs format level 2") {
		t.Error(err)
	}
}
