package timer

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestC3_AlarmsThatKeepFailingAreBoundedAndNotLost(t *testing.T) {
	n := nodetest.New(t, 1, nil).Nodes[0]
	k := &keeper{s: &Service{node: n.Node, bucket: n.Bucket()}, held: map[string]*heldAlarm{}, owesListing: true}
	const alarms = 3 * maxFailing
	for i := range alarms {
		if err := n.Bucket().Put(t.Context(), fmt.Sprintf("%s%018d-0-a%d", alarmPrefix, i, i), []byte("{}")); err != nil {
			t.Fatal(err)
		}
	}
	// drain steps as run does, until no alarm is due.
	drain := func(list func(), outcome error) (rung map[string]bool) {
		for rung = map[string]bool{}; ; {
			k.read(news{})
			list()
			var started []*heldAlarm
			k.ring(func(a *heldAlarm) { started = append(started, a) })
			for _, a := range started {
				k.settle(woken{a, outcome})
				rung[a.key], a.at = true, time.Now().Add(time.Hour)
			}
			if at, pending := k.overflow.Due(); len(started) == 0 && (outcome != nil || !pending || at.After(time.Now())) {
				return rung
			}
		}
	}
	if tried := drain(func() { k.list(t.Context()) }, errors.New("blocked")); len(tried) != alarms || len(k.held) > maxFailing {
		t.Fatalf("%d of %d alarms were tried, and %d are held", len(tried), alarms, len(k.held))
	}
	for _, a := range k.held {
		a.at = time.Time{}
	}
	if answered := drain(func() { k.listOverflow(t.Context()) }, nil); len(answered) != alarms {
		t.Errorf("%d of %d alarms were tried again", len(answered), alarms)
	}
}
