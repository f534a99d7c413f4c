package catalog

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
)

// pollWithAMuteNode returns what counts the objects. The second node tells of none.
func pollWithAMuteNode(t *testing.T, silence time.Duration) (*world, func() int) {
	w := newWorld(t, 2, func(t *timing) { patient(t); t.silence = silence })
	w.want("SELECT count(*) FROM objects", "0")
	w.Nodes[1].Answer(topic, func(context.Context, json.RawMessage) (any, error) { return nil, call.Fail(call.CodeUnavailable, "no") })
	poll := w.catalogs[0].Poller("")
	return w, func() int {
		entries, err := poll(t.Context())
		w.check(err)
		return len(entries)
	}
}

func TestAPollerListsOnlyOnceForAMuteNode(t *testing.T) {
	w, count := pollWithAMuteNode(t, time.Hour)
	w.Nodes[1].Exec("a", "CREATE TABLE t (x)")
	if count() != 1 {
		t.Fatal("the first answer lacks the mute node's object")
	}
	requests := w.requests()
	for range 5 {
		count()
	}
	if listings := requests(bucket.OpList); listings > 0 {
		t.Errorf("%d listings", listings)
	}
}

func TestAPollerFindsWhatAMuteNodeHasMade(t *testing.T) {
	w, count := pollWithAMuteNode(t, 100*time.Millisecond)
	count()
	w.Nodes[1].Exec("a", "CREATE TABLE t (x)")
	w.Eventually("the object is found", func() bool { return count() == 1 })
}
