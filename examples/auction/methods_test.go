package main

import (
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/coveytest"
)

func TestTheHighestBidIsPaidOnceAtTheEnd(t *testing.T) {
	c := coveytest.New(t, methods...)
	if _, err := coveytest.Call(c, "lot-clock", open, listing{Seller: "shop", Seconds: 60}); err != nil {
		t.Fatal(err)
	}
	offers := func(cents int64, refusal string) {
		t.Helper()
		_, err := coveytest.Call(c, "lot-clock", bid, offer{"b", cents})
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("a bid of %d: got %v, want %q", cents, err, refusal)
		}
	}
	paid := func(want int64) {
		t.Helper()
		var got int64
		if err := c.QueryRow("seller-shop", "SELECT total(cents) FROM sales").Scan(&got); err != nil || got != want {
			t.Fatalf("the seller has %d (%v), want %d", got, err, want)
		}
	}

	offers(100, "")
	offers(100, "bid more than 100")
	c.Advance(59 * time.Second)
	offers(150, "")
	c.Advance(lastWord - time.Millisecond)
	paid(0)
	c.Advance(time.Hour)
	paid(150)
	offers(200, "the auction is over")
}
