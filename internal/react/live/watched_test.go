package live

import (
	"testing"
	"time"

	"github.com/coveydb/covey/internal/tenant/follow"
)

func TestE4_ALargeCommitIsToldAgainAtThePause(t *testing.T) {
	running := &query{begun: 1}
	w, end := &watched{queries: map[string]*query{"": running}, touched: pageSet{all: true}}, follow.Mark{Epoch: 1, Length: 1}
	for _, tell := range []func() error{func() error { return w.commit(end, time.Time{}) }, func() error { return w.pause(end) }} {
		running.meanwhile = pageSet{}
		if err := tell(); err != nil || !running.meanwhile.all {
			t.Fatalf("the query was not told: %v", err)
		}
	}
}
