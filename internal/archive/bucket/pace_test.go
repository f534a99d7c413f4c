package bucket_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/coveydb/covey/internal/archive/bucket"
)

const (
	outage = 15 * time.Second
	// maxOpenTries ends a loop that nothing paces, which would stop synctest's clock.
	maxOpenTries = 730
)

// open tries to create a manifest as a takeover does: read, swap, and at once again.
func open(ctx context.Context, b bucket.Bucket, name string) (err error) {
	for try := 0; try < maxOpenTries && ctx.Err() == nil; try++ {
		_, revision, _ := b.Get(ctx, "manifests/"+name)
		if _, err = b.Swap(ctx, "manifests/"+name, []byte(name), revision); err == nil {
			break
		}
	}
	return err
}

// openMany starts opens that end with the test, and counts those that have succeeded.
func openMany(t *testing.T, b bucket.Bucket, objects int) *atomic.Int64 {
	var opened atomic.Int64
	var opens sync.WaitGroup
	t.Cleanup(opens.Wait)
	for i := range objects {
		opens.Go(func() {
			if open(t.Context(), b, fmt.Sprint(i)) == nil {
				opened.Add(1)
			}
		})
	}
	return &opened
}

func TestOneOpenBacksOffAndRecovers(t *testing.T) {
	for name, refusal := range map[string]http.HandlerFunc{"503": slowDown, "429": tooMany, "403": denied} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, when(isPut, refusal))
			opened := openMany(t, s, 1)
			time.Sleep(outage)
			if puts := s.count(http.MethodPut); puts < 8 || puts > 20 {
				t.Fatalf("%s: %d PUTs in %v", name, puts, outage)
			}
			s.setQuirk(nil)
			if time.Sleep(2 * time.Second); opened.Load() != 1 {
				t.Fatalf("%s: not open 2 s after the store came back", name)
			}
		})
	}
}

func TestOpensShareOneBudgetAndRecoverTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const objects = 200
		s := newStore(t, when(isPut, slowDown))
		opened := openMany(t, s, objects)
		time.Sleep(time.Second)
		before := s.count(http.MethodPut)
		time.Sleep(outage)
		if puts := s.count(http.MethodPut) - before; before > objects+10 || puts < 40 || puts > 80 {
			t.Fatalf("%d PUTs in the first second, and %d in the next %v; want about four a second", before, puts, outage)
		}
		began := time.Now()
		if _, _, err := s.Get(t.Context(), "other"); !errors.Is(err, bucket.ErrNotFound) || time.Since(began) != 0 {
			t.Fatalf("a read got %v after %v", err, time.Since(began))
		}
		s.setQuirk(nil)
		if time.Sleep(2 * time.Second); opened.Load() != objects {
			t.Fatalf("%d of %d are open 2 s after the store came back", opened.Load(), objects)
		}
	})
}

func TestFailingReadsAndDeletesAreBudgetedToo(t *testing.T) {
	for name, send := range map[string]func(context.Context, bucket.Bucket, string){
		"get": func(ctx context.Context, b bucket.Bucket, key string) { _, _, _ = b.Get(ctx, key) },
		"list": func(ctx context.Context, b bucket.Bucket, key string) {
			_, _, _ = b.List(ctx, bucket.Query{Prefix: key})
		},
		"put":    func(ctx context.Context, b bucket.Bucket, key string) { _ = b.Put(ctx, key, nil) },
		"delete": func(ctx context.Context, b bucket.Bucket, key string) { _ = b.Delete(ctx, key) },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, always(denied))
			ctx, cancel := context.WithTimeout(t.Context(), outage)
			defer cancel()
			for i := 0; i < maxOpenTries && ctx.Err() == nil; i++ {
				send(ctx, s, fmt.Sprint("fresh", i))
			}
			if sent := s.count(http.MethodGet) + s.count(http.MethodPut) + s.count(http.MethodDelete); sent > 100 {
				t.Fatalf("%s: %d requests in %v", name, sent, outage)
			}
		})
	}
}

func TestNodesDoNotRetryInStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 10
		began, seen := time.Now(), map[time.Duration]bool{}
		for range nodes {
			s := newStore(t, when(isPut, slowDown))
			_, _ = s.Swap(t.Context(), "k", nil, "")
			_, _ = s.Swap(t.Context(), "k", nil, "")
			seen[time.Since(began)], began = true, time.Now()
		}
		if len(seen) < nodes-1 {
			t.Fatalf("the pauses were %v", seen)
		}
	})
}

func TestOneThrottledKeyDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, when(func(r *http.Request) bool { return isPut(r) && strings.HasSuffix(r.URL.Path, "/0") }, tooMany))
		openMany(t, s, 1)
		for i := range 60 {
			time.Sleep(time.Second)
			began := time.Now()
			if err := s.Put(t.Context(), fmt.Sprint("other", i), nil); err != nil || time.Since(began) != 0 {
				t.Fatalf("got %v after %v", err, time.Since(began))
			}
		}
	})
}

var badObject = regexp.MustCompile(`/bad\d+`)

func TestManyFailingObjectsDelayNoOther(t *testing.T) {
	for name, fail := range map[string]func(ctx context.Context, b bucket.Bucket, object, try int){
		"manifests": func(ctx context.Context, b bucket.Bucket, object, _ int) {
			_, _ = b.Swap(ctx, fmt.Sprint("manifests/bad", object), nil, "")
		},
		"new data keys": func(ctx context.Context, b bucket.Bucket, object, try int) {
			_ = b.Put(ctx, fmt.Sprint("data/bad", object, "/", try), nil)
		},
		"deletes": func(ctx context.Context, b bucket.Bucket, object, try int) {
			_ = b.Delete(ctx, fmt.Sprint("data/bad", object, "-", try, "/old"))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			const objects = 30
			var refused sync.Map
			var distinct atomic.Int64
			s := newStore(t, when(func(r *http.Request) bool {
				object := badObject.FindString(r.URL.Path)
				if _, known := refused.LoadOrStore(object, true); !known && object != "" {
					distinct.Add(1)
				}
				return object != ""
			}, slowDown))
			var failing sync.WaitGroup
			t.Cleanup(failing.Wait)
			for object := range objects {
				failing.Go(func() {
					for try := 0; try < maxOpenTries && t.Context().Err() == nil; try++ {
						fail(t.Context(), s, object, try)
					}
				})
			}
			// Until an object has failed once, nothing tells it from a sound one.
			for distinct.Load() < objects {
				time.Sleep(time.Second)
			}
			for i := range 40 {
				time.Sleep(time.Second)
				began := time.Now()
				// The first learns that the store still works.
				if _, err := s.Swap(t.Context(), fmt.Sprint("manifests/good", i), nil, ""); err != nil || i > 0 && time.Since(began) != 0 {
					t.Fatalf("beside failing %s, write %d got %v after %v", name, i, err, time.Since(began))
				}
			}
		})
	}
}

func TestStoreWithARateLimitIsKeptBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const objects, perSecond = 300, 50
		limit := rate.NewLimiter(perSecond, perSecond)
		s := newStore(t, when(func(r *http.Request) bool {
			time.Sleep(10 * time.Millisecond)
			return isPut(r) && !limit.Allow()
		}, slowDown))
		opened := openMany(t, s, objects)
		time.Sleep(2 * objects / perSecond * time.Second)
		if puts := s.count(http.MethodPut); opened.Load() != objects || puts > 3*objects {
			t.Fatalf("%d of %d are open after %d PUTs", opened.Load(), objects, puts)
		}
	})
}

// B3: only a write that never left may be called a clean failure, and none is sent twice.
func TestHeldBackSwapIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writers = 100
		s := newStore(t, loseAnswer)
		outcomes := make([]error, writers)
		swap := func(i int) { _, outcomes[i] = s.Swap(t.Context(), fmt.Sprint(i), []byte("x"), "") }
		var swaps sync.WaitGroup
		for i := range writers {
			if i < writers/4 {
				swap(i)
			} else {
				swaps.Go(func() { swap(i) })
			}
		}
		swaps.Wait()
		time.Sleep(outage)
		s.setQuirk(nil)
		unknown := 0
		for i, err := range outcomes {
			_, _, readErr := s.Get(t.Context(), fmt.Sprint(i))
			if readErr == nil {
				wantOutcome(t, err, bucket.ErrOutcomeUnknown)
				unknown++
			} else if wantOutcome(t, err, nil); !errors.Is(err, bucket.ErrThrottled) || !strings.Contains(err.Error(), "SlowDown") {
				t.Fatalf("a held-back write got %v", err)
			}
		}
		if puts := s.count(http.MethodPut); puts != unknown || unknown > writers/2 {
			t.Fatalf("%d PUTs, and %d landed", puts, unknown)
		}
	})
}

func TestCanceledWaitEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, when(isPut, slowDown))
		_, _ = s.Swap(t.Context(), "k", nil, "")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := s.Swap(ctx, "k", nil, "")
		if wantOutcome(t, err, nil); !errors.Is(err, context.DeadlineExceeded) || s.count(http.MethodPut) != 1 {
			t.Fatalf("%v after %d PUTs", err, s.count(http.MethodPut))
		}
	})
}
