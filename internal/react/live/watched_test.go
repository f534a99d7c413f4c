package live

import (
	"testing"
	"time"

	"github.com/coveydb/covey/internal/tenant/follow"
)

func TestE4_ALargeCommitIsToldAgainAtThePause(t *testing.T) {
	t.Parallel()
	running := &query{begun: 1}
	w, end := &watched{queries: map[string]*query{"": running}, touched: pageSet{all: true}}, follow.Mark{Epoch: 1, Length: 1}
	for _, tell := range []func() error{func() error { return w.commit(end, time.Time{}) }, func() error { return w.pause(end) }} {
		running.meanwhile = pageSet{}
		if err := tell(); err != nil || !running.meanwhile.all {
			t.Fatalf("the query was not told: %v", err)
		}
	}
}

func TestE4_OnlyAPauseVouchesForAResult(t *testing.T) {
	t.Parallel()
	w, end := &watched{touched: pageSet{all: true}}, follow.Mark{Epoch: 1, Length: 1}
	if err := w.commit(end, time.Time{}); err != nil || !w.at.Before(end) {
		t.Fatalf("after the commit the queries are at %v: %v", w.at, err)
	}
	if err := w.pause(end); err != nil || w.at != end {
		t.Fatalf("after the pause the queries are at %v: %v", w.at, err)
	}
}
