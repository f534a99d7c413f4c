package method

import (
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

// East of Greenwich, the end of the year 9999 is in the year 10000.
func TestMain(m *testing.M) {
	time.Local = time.FixedZone("east", 2*60*60)
	m.Run()
}

func TestNoTimeOfOneCallHoldsUpTheOthers(t *testing.T) {
	for _, c := range []struct {
		at      time.Time
		refused bool
		due     int
	}{
		{time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC), false, 1},
		{time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC), true, 0},
		{time.Date(9999, 12, 31, 23, 0, 0, 0, time.FixedZone("west", -2*60*60)), true, 0},
		{time.Date(-300_000, 1, 1, 0, 0, 0, 0, time.UTC), false, 2},
	} {
		library, _ := NewLibrary(Define(Definition{Name: "set", Run: func(tx *Tx, _ []byte, _ bool) ([]byte, error) {
			if err := tx.Schedule("set", "a", c.at, []byte("0")); err != nil {
				return nil, err
			}
			return nil, tx.Schedule("set", "b", time.Time{}, []byte("0"))
		}}))
		caller := enginetest.NewCallerOf(t, engine.Options{Methods: library})
		if _, err := Returned(caller.Call(t.Context(), Request("a", "set", nil), nil)); call.HasCode(err, call.CodeBadRequest) != c.refused {
			t.Errorf("scheduling for %v: %v", c.at, err)
		}
		courier := Courier{Library: library, Object: "a", Epoch: 1, Self: caller}
		if due, err := courier.Take(t.Context(), nil); err != nil || len(due.Calls) != c.due {
			t.Errorf("with a call for %v, %d are taken: %v", c.at, len(due.Calls), err)
		}
		if _, err := List(t.Context(), caller, "a", 10); err != nil {
			t.Errorf("listing a call for %v: %v", c.at, err)
		}
	}
}
