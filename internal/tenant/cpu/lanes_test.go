package cpu

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestObjectsGetEqualTimeHoweverManyStatementsTheyRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slice = 10 * time.Millisecond
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		l, turns := NewLanes(), make([]int, 3)
		l.free = 1
		var running sync.WaitGroup
		for object, statements := range []int{2, 8, 64} {
			for range statements {
				running.Go(func() {
					for ctx.Err() == nil && l.Enter(ctx, fmt.Sprint(object), false) {
						turns[object]++
						time.Sleep(slice)
						l.Leave(fmt.Sprint(object), slice, slice)
					}
				})
			}
		}
		time.Sleep(10 * time.Second)
		began := time.Now()
		for range 5 {
			l.Enter(ctx, "newcomer", false)
			time.Sleep(slice)
			l.Leave("newcomer", slice, slice)
		}
		if took := time.Since(began); took > 10*slice {
			t.Errorf("five slices of an object that had rested took %v", took)
		}
		running.Wait()
		for object, n := range turns {
			if n < 990 || n > 1010 {
				t.Errorf("object %d had %d of 3,000 turns", object, n)
			}
		}
		if l.free != 1 || len(l.waiting) != 0 {
			t.Errorf("%d lanes are free, and %d objects wait", l.free, len(l.waiting))
		}
	})
}

func TestStuckThreadsAreGivenProcessors(t *testing.T) {
	before := runtime.GOMAXPROCS(0)
	AddStuck(processorStep + 1)
	Balance(false, false)
	AddStuck(-processorStep - 1)
	if Balance(false, false); runtime.GOMAXPROCS(0) != before+2*processorStep {
		t.Errorf("GOMAXPROCS went from %d to %d", before, runtime.GOMAXPROCS(0))
	}
	if Balance(false, true); runtime.GOMAXPROCS(0) != before {
		t.Errorf("GOMAXPROCS was %d, and is left at %d", before, runtime.GOMAXPROCS(0))
	}
}
