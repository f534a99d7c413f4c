package placement

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// askMany makes calls at once to an etcd that takes 20 ms over each, in turn, and loses the attempts that it is told to.
func askMany(t *testing.T, calls int, loses func(attempt int64) bool) (attempts int64) {
	p, turn := newPool(clientv3.Config{}), make(chan struct{}, 1)
	p.endpoints = []*endpoint{{client: new(clientv3.Client)}}
	var made atomic.Int64
	var asking, serving sync.WaitGroup
	for range calls {
		time.Sleep(time.Microsecond)
		asking.Go(func() {
			_, err := ask(t.Context(), p, func(ctx context.Context, _ *clientv3.Client) (struct{}, error) {
				serving.Add(1)
				defer serving.Done()
				if loses(made.Add(1)) {
					<-ctx.Done()
					return struct{}{}, ctx.Err()
				}
				turn <- struct{}{}
				time.Sleep(20 * time.Millisecond)
				<-turn
				return struct{}{}, nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	asking.Wait()
	serving.Wait()
	return made.Load()
}

func TestOnlyAnAttemptThatIsLostIsRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		calls    int
		loses    func(attempt int64) bool
		attempts int64
	}{
		"a long queue":       {250, func(int64) bool { return false }, 250},
		"one that is passed": {100, func(attempt int64) bool { return attempt == 50 }, 101},
		"a dead leader":      {100, func(attempt int64) bool { return attempt <= 100 }, 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if attempts := askMany(t, c.calls, c.loses); attempts != c.attempts {
					t.Fatalf("%d attempts, want %d", attempts, c.attempts)
				}
			})
		})
	}
}
