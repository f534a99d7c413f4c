package bucket

import (
	"context"
	"time"
)

// RoundPause is the time between two rounds of an Overflow.
const RoundPause = time.Minute

// Overflow stands for keys whose work is not done, and that have no room in memory. It lists them
// again, round after round. It has a place of its own, so a round holds up no listing of later keys.
type Overflow struct {
	// The round under way has come to after, and ends at until. The next ends at last. Each is empty if there is none.
	after, until, last string
	at                 time.Time
}

// Add has the next round come to a key.
func (o *Overflow) Add(key string) { o.last = max(o.last, key) }

// Due is when there is a page to list, if there is any.
func (o *Overflow) Due() (at time.Time, pending bool) { return o.at, o.until != "" || o.last != "" }

// Page returns the round's next keys, among which may be some that were never added. None comes again unless it is added again.
func (o *Overflow) Page(ctx context.Context, b Bucket, prefix string) (keys []string, _ error) {
	if o.until == "" {
		o.after, o.until, o.last = "", o.last, ""
	}
	items, more, err := b.List(ctx, Query{Prefix: prefix, After: o.after})
	if err != nil {
		o.at = time.Now().Add(RoundPause)
		return nil, err
	}
	for _, item := range items {
		if o.after = item.Key; item.Key <= o.until {
			keys = append(keys, item.Key)
		}
	}
	if !more || len(items) == 0 || o.after >= o.until {
		o.until, o.at = "", time.Now().Add(RoundPause)
	}
	return keys, nil
}
