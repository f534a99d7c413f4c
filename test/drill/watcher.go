package main

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/coveydb/covey/client"
)

// A live query needs no capture, so one of these has it and one does not.
var watchedObjects = []string{"hot-0", "cold-2"}

// watcher keeps a live query on the last row of one object's log.
type watcher struct {
	*drill
	object string

	mu sync.Mutex
	// shown has the id and the token of each result.
	shown   table
	failure error
}

func (w *watcher) watch(ctx context.Context) {
	for rows, err := range w.driver.Object(w.object).Watch(ctx, selectTail) {
		var id, token int64
		if err == nil {
			rows.Next()
			err = rows.Scan(&id, &token)
		}
		w.mu.Lock()
		if err == nil {
			w.shown = append(w.shown, []int64{id, token})
		} else if ctx.Err() == nil && client.ErrorCode(err) != client.CodeUnavailable {
			w.failure = err
		}
		w.mu.Unlock()
	}
}

func (w *watcher) results() (table, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.shown), w.failure
}

func (d *drill) checkWatchers(ctx context.Context, final map[string]state) {
	for _, w := range d.followers.watchers {
		log := final[w.object].Log
		// The check below says what is missing.
		_ = persist(ctx, "see the last row", func(context.Context) error {
			shown, _ := w.results()
			return reachesEnd(shown, log)
		})
		shown, failure := w.results()
		if failure != nil {
			d.report.problems.add(unexpectedError, "the live query of %s: %v", w.object, failure)
		}
		d.tally(d.report.feeds, "results of live queries", len(shown))
		d.report.problems.checkLiveQuery(w.object, shown, log)
	}
}

func reachesEnd(shown, log table) error {
	if last := log[len(log)-1][0]; len(shown) == 0 || shown[len(shown)-1][0] < last {
		return fmt.Errorf("it ends with %v, before row %d", shown[max(0, len(shown)-1):], last)
	}
	return nil
}

// checkLiveQuery holds the results against the final log. One may repeat, since the watcher starts again after an error.
func (p problems) checkLiveQuery(object string, shown, log table) {
	tokens := map[int64]int64{}
	for _, row := range log {
		tokens[row[0]] = row[1]
	}
	for i, row := range shown {
		if token, kept := tokens[row[0]]; !kept || token != row[1] {
			p.add(wrongLiveQuery, "%s showed %v, which was undone", object, row)
		} else if i > 0 && row[0] < shown[i-1][0] {
			p.add(wrongLiveQuery, "%s showed %v after %v", object, row, shown[i-1])
		}
	}
	if err := reachesEnd(shown, log); err != nil {
		p.add(wrongLiveQuery, "%s: %v", object, err)
	}
}
