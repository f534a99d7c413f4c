package share_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	limit    = 1600
	ordinary = 1400
	small    = 10
)

// bubbleClock follows synctest's time, as clock.Real does not.
type bubbleClock struct {
	clock.Clock
	began time.Time
}

func (c bubbleClock) Now() time.Duration { return time.Since(c.began) + time.Hour }

func newPool() *share.Pool {
	return share.New(share.Options{Limit: limit, Small: small, Patience: time.Second, Exhausted: "THE_LIMIT", Clock: bubbleClock{clock.Real, time.Now()}})
}

// user holds a lease, and releases it when evicted unless it is stubborn.
type user struct {
	*share.Lease
	stubborn bool
	why      *call.Failure
}

func (u *user) Evict(why *call.Failure) {
	if u.why = why; !u.stubborn {
		u.Release()
	}
}

func take(t *testing.T, p *share.Pool, object string, amount int64) (*user, error) {
	u := new(user)
	u.Lease = p.Lease(object, u)
	return u, u.Grow(t.Context(), amount)
}

func hold(t *testing.T, p *share.Pool, object string, amount int64) *user {
	t.Helper()
	u, err := take(t, p, object, amount)
	if err != nil {
		t.Fatalf("%s was refused %d: %v", object, amount, err)
	}
	return u
}

func wantRefusal(t *testing.T, err error, code string) {
	t.Helper()
	if !call.HasCode(err, code) || !strings.Contains(err.Error(), "THE_LIMIT") {
		t.Fatalf("got %v, want %s with the limit's name", err, code)
	}
}

func TestTheLargestUserWaitsAndIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		other, first := hold(t, p, "other", 200), hold(t, p, "hog", ordinary-200)
		began := time.Now()
		_, err := take(t, p, "hog", 100)
		if wantRefusal(t, err, call.CodeUnavailable); time.Since(began) != time.Second || other.why != nil || first.why != nil {
			t.Fatalf("after %v, with evictions %v and %v", time.Since(began), other.why, first.why)
		}
		hold(t, p, "hog", small)

		time.AfterFunc(100*time.Millisecond, other.Release)
		began = time.Now()
		if hold(t, p, "hog", 100); time.Since(began) != 100*time.Millisecond {
			t.Fatalf("it waited for %v", time.Since(began))
		}
		_, err = take(t, p, "other", ordinary+1)
		wantRefusal(t, err, call.CodeLimitExceeded)
	})
}

func TestTheLargestLeaseOfTheLargestUserMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		single, lesser, larger := hold(t, p, "second", 600), hold(t, p, "hog", 300), hold(t, p, "hog", 500)
		hold(t, p, "newcomer", 200)
		if wantRefusal(t, larger.why, call.CodeUnavailable); single.why != nil || lesser.why != nil {
			t.Fatalf("also evicted: %v, %v", single.why, lesser.why)
		}
		wantRefusal(t, larger.GrowNow(1), call.CodeUnavailable)
		if s := p.Stats(); s.Used != 1100 || s.Evictions != 1 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestEqualsDoNotEvictEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		for i := range 14 {
			hold(t, p, fmt.Sprint(i), 100)
		}
		_, err := take(t, p, "another", 100)
		if wantRefusal(t, err, call.CodeUnavailable); p.Stats().Evictions != 0 {
			t.Fatalf("%+v", p.Stats())
		}
	})
}

func TestACacheIsEmptiedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		cached, hog := hold(t, p, "idle", 200), hold(t, p, "hog", ordinary-200)
		p.ReclaimWith(func() bool {
			defer cached.Release()
			return p.Held("idle") > 0
		})
		if hold(t, p, "other", 200); hog.why != nil || p.Held("idle") != 0 {
			t.Fatalf("the hog got %v, and the cache holds %d", hog.why, p.Held("idle"))
		}
	})
}

func TestASmallCallNeedNotWaitForAnEvictedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		hog := hold(t, p, "hog", ordinary)
		hog.stubborn = true
		for range 10 {
			hold(t, p, "hog", small)
		}
		if err := p.Lease("quiet", nil).GrowNow(small); err != nil || hog.why == nil {
			t.Fatalf("got %v, and the hog %v", err, hog.why)
		}
		wantRefusal(t, p.Lease("large", nil).GrowNow(200), call.CodeUnavailable)
	})
}

func TestAQuietObjectIsNeverRefusedOrEvicted(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			random, p := rand.New(rand.NewPCG(seed, 0)), newPool()
			hogs, largest := 1+random.IntN(60), []int64{2, small, 20 * small}[seed%3]
			var users []*user
			for step := range 2000 {
				u := new(user)
				u.Lease = p.Lease(fmt.Sprint(random.IntN(hogs)), u)
				users = append(users, u)
				_ = u.GrowNow(1 + random.Int64N(largest))
				if some := users[random.IntN(len(users))]; step%5 == 0 {
					some.Release()
				} else {
					_ = some.GrowNow(random.Int64N(largest))
				}
				quiet := new(user)
				quiet.Lease = p.Lease("quiet", quiet)
				err := quiet.Grow(t.Context(), small/2)
				time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond)
				if used := p.Stats().Used; err != nil || used > limit {
					t.Fatalf("seed %d, step %d: %v, with %d used", seed, step, err, used)
				}
				if _ = u.GrowNow(1); quiet.why != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, quiet.why)
				}
				quiet.Release()
			}
			for _, u := range users {
				u.Release()
			}
			if s := p.Stats(); s.Refusals+s.Evictions == 0 || s.Used != 0 {
				t.Fatalf("seed %d met no pressure, or leaked: %+v", seed, s)
			}
		})
	}
}

func TestAnEvictedCallIsCutOffOnlyIfItLingers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		why := call.Fail(call.CodeUnavailable, "evicted")
		for _, lingers := range []bool{false, true} {
			c, cut := newPool().Begin(t.Context(), "a"), make(chan struct{}, 10)
			c.CutOffWith(func() { cut <- struct{}{} })
			if c.Evict(why); c.Err() == nil || share.CallOf(c).Evicted() != why {
				t.Fatal("the context goes on")
			}
			if !lingers {
				c.End()
			}
			if time.Sleep(time.Second); (len(cut) > 0) != lingers {
				t.Fatalf("lingers %v, cut off %d times", lingers, len(cut))
			}
			c.End()
		}
	})
}

func TestACallThatEndsWhileItWaitsIsNotCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		c := p.Begin(t.Context(), "a")
		hold(t, p, "a", 700)
		if err := c.Charge(500); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(time.Millisecond, c.End)
		if err := c.Grow(t.Context(), 500); err == nil || p.Stats().Used != 700 {
			t.Fatalf("got %v, with %d used", err, p.Stats().Used)
		}
	})
}
