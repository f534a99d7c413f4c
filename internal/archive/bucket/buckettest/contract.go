package buckettest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// Run checks the contract of bucket.Bucket. Each call of open returns an empty bucket.
func Run(t *testing.T, open func(*testing.T) bucket.Bucket) {
	for name, test := range map[string]func(suite){
		"PutGetDelete":     suite.putGetDelete,
		"Swap":             suite.swap,
		"OneWinner":        suite.oneWinner,
		"NoLostUpdate":     suite.noLostUpdate,
		"List":             suite.list,
		"BadKeys":          suite.badKeys,
		"ProbeLeavesNoKey": suite.probe,
	} {
		t.Run(name, func(t *testing.T) { test(suite{t, t.Context(), open(t)}) })
	}
}

type suite struct {
	*testing.T
	ctx context.Context
	b   bucket.Bucket
}

func (s suite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) want(key string, content []byte) bucket.Revision {
	s.Helper()
	data, revision, err := s.b.Get(s.ctx, key)
	if err != nil || !bytes.Equal(data, content) || revision == "" {
		s.Fatalf("%s = %.20q at %q, %v; want %.20q", key, data, revision, err, content)
	}
	return revision
}

func (s suite) wantAbsent(key string) {
	s.Helper()
	if _, revision, err := s.b.Get(s.ctx, key); !errors.Is(err, bucket.ErrNotFound) || revision != "" {
		s.Fatalf("%s is at %q, %v; want it absent", key, revision, err)
	}
}

func (s suite) putGetDelete() {
	large := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for key, content := range map[string][]byte{"data/a..b./empty": {}, "data/a..b./deep/er/large": large, "top": []byte("x")} {
		s.wantAbsent(key)
		s.check(s.b.Put(s.ctx, key, content))
		s.check(s.b.Put(s.ctx, key, content))
		s.want(key, content)
		s.wantAbsent("data")
		s.check(s.b.Delete(s.ctx, key, "never/there"))
		s.wantAbsent(key)
	}
	s.check(s.b.Delete(s.ctx))
	if items := s.all(bucket.Query{Shallow: true}); len(items) != 0 {
		s.Fatalf("left behind: %v", items)
	}
}

func (s suite) swap() {
	const key = "manifests/a"
	first, err := s.b.Swap(s.ctx, key, []byte("1"), "")
	s.check(err)
	if read := s.want(key, []byte("1")); read != first {
		s.Fatalf("Swap gave revision %q, and Get %q", first, read)
	}
	second, err := s.b.Swap(s.ctx, key, []byte("2"), first)
	s.check(err)
	for _, stale := range []bucket.Revision{"", first} {
		if _, err := s.b.Swap(s.ctx, key, []byte("3"), stale); !errors.Is(err, bucket.ErrConflict) {
			s.Fatalf("Swap from %q: %v", stale, err)
		}
	}
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	if _, err := s.b.Swap(ended, key, []byte("4"), second); !errors.Is(err, context.Canceled) {
		s.Fatalf("Swap with an ended context: %v", err)
	}
	s.want(key, []byte("2"))
}

func (s suite) oneWinner() {
	var revision bucket.Revision
	for round := range 4 {
		var group errgroup.Group
		var winner atomic.Pointer[[]byte]
		for writer := range 32 {
			group.Go(func() error {
				content := fmt.Appendf(nil, "%d/%d", round, writer)
				switch _, err := s.b.Swap(s.ctx, "manifests/raced", content, revision); {
				case errors.Is(err, bucket.ErrConflict):
				case err != nil:
					return err
				case winner.Swap(&content) != nil:
					return errors.New("two writers won")
				}
				return nil
			})
		}
		s.check(group.Wait())
		if winner.Load() == nil {
			s.Fatal("no writer won")
		}
		revision = s.want("manifests/raced", *winner.Load())
	}
}

// Increment adds one to the number at key, by compare-and-swap.
func Increment(ctx context.Context, b bucket.Bucket, key string) error {
	for {
		data, revision, err := b.Get(ctx, key)
		if err != nil && !errors.Is(err, bucket.ErrNotFound) {
			return err
		}
		n, _ := strconv.Atoi(string(data))
		if _, err := b.Swap(ctx, key, []byte(strconv.Itoa(n+1)), revision); !errors.Is(err, bucket.ErrConflict) {
			return err
		}
	}
}

func (s suite) noLostUpdate() {
	var group errgroup.Group
	group.SetLimit(4)
	for range 40 {
		group.Go(func() error { return Increment(s.ctx, s.b, "counter") })
	}
	s.check(group.Wait())
	s.want("counter", []byte("40"))
}

func (s suite) all(q bucket.Query) (keys []string) {
	s.Helper()
	for more := true; more; {
		var items []bucket.Item
		var err error
		items, more, err = s.b.List(s.ctx, q)
		s.check(err)
		if q.Limit > 0 && (len(items) > q.Limit || more && len(items) < q.Limit) || len(items) == 0 && keys != nil {
			s.Fatalf("%+v: %d items, more is %v", q, len(items), more)
		}
		for _, item := range items {
			if !strings.HasSuffix(item.Key, "/") && (item.Size != int64(len(item.Key)) || item.Modified.IsZero()) {
				s.Fatalf("listed %+v", item)
			}
			keys, q.After = append(keys, item.Key), item.Key
		}
	}
	return keys
}

func (s suite) list() {
	// In byte order "-" and "." come before "/", and digits after it.
	keys := []string{"cluster", "data/a-b/1", "data/a.b/1", "data/a/c/1", "data/a/c/2", "data/a/s/1", "data/a0/1", "manifests/a", "manifests/a.b", "manifests/b"}
	for _, key := range keys {
		s.check(s.b.Put(s.ctx, key, []byte(key)))
	}
	for _, prefix := range []string{"", "d", "data/", "data/a", "data/a/", "manifests/a", "none/"} {
		for _, after := range []string{"", "b", "data/a", "data/a/", "data/a/c/1", "manifests/a", "z"} {
			want := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.HasPrefix(key, prefix) || key <= after })
			for _, limit := range []int{0, 2} {
				if got := s.all(bucket.Query{Prefix: prefix, After: after, Limit: limit}); !slices.Equal(got, want) {
					s.Fatalf("prefix %q after %q by %d: %v, want %v", prefix, after, limit, got, want)
				}
			}
		}
	}
	for prefix, want := range map[string][]string{
		"":       {"cluster", "data/", "manifests/"},
		"data/a": {"data/a-b/", "data/a.b/", "data/a/", "data/a0/"},
	} {
		if got := s.all(bucket.Query{Prefix: prefix, Limit: 1, Shallow: true}); !slices.Equal(got, want) {
			s.Fatalf("shallow prefix %q: %v, want %v", prefix, got, want)
		}
	}
}

func (s suite) badKeys() {
	for _, key := range []string{"", "/a", "a/", "a//b", "../a", "a/../b", ".staging/x", "a\nb", strings.Repeat("x", 256)} {
		_, _, getErr := s.b.Get(s.ctx, key)
		_, swapErr := s.b.Swap(s.ctx, key, nil, "")
		for _, err := range []error{getErr, swapErr, s.b.Put(s.ctx, key, nil), s.b.Delete(s.ctx, key)} {
			if err == nil || !strings.Contains(err.Error(), "bucket key") {
				s.Fatalf("key %q: %v", key, err)
			}
		}
	}
}

func (s suite) probe() {
	s.check(bucket.Probe(s.ctx, s.b))
	if left := s.all(bucket.Query{}); len(left) != 0 {
		s.Fatalf("left behind: %v", left)
	}
}
