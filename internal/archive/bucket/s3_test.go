package bucket_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

func serve(t *testing.T, handler http.HandlerFunc) buckettest.Endpoint {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return buckettest.Endpoint(server.URL)
}

func TestS3Contract(t *testing.T) {
	store := serve(t, buckettest.FakeS3(t).ServeHTTP)
	for _, variable := range store.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	buckettest.Run(t, func(t *testing.T) bucket.Bucket { return must(bucket.Open(t.Context(), store.URL(rand.Text()))) })
}

func TestMinIOContract(t *testing.T) {
	minio := buckettest.StartMinIO(t)
	buckettest.Run(t, func(*testing.T) bucket.Bucket { return minio.Open(rand.Text()) })
}

var refuse = buckettest.Refusal

func wantOutcome(t *testing.T, err, want error) {
	t.Helper()
	for _, outcome := range []error{bucket.ErrConflict, bucket.ErrOutcomeUnknown} {
		if err == nil || errors.Is(err, outcome) != errors.Is(want, outcome) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func TestS3SwapIsSentOnce(t *testing.T) {
	for _, c := range []struct {
		status int
		code   string
		want   error
	}{
		{412, "PreconditionFailed", bucket.ErrConflict},
		{409, "ConditionalRequestConflict", bucket.ErrConflict},
		{404, "NoSuchKey", bucket.ErrConflict},
		{404, "NoSuchBucket", nil},
		{403, "AccessDenied", nil},
		{429, "TooManyRequests", nil},
		{500, "InternalError", bucket.ErrOutcomeUnknown},
		{503, "SlowDown", bucket.ErrOutcomeUnknown},
	} {
		var requests atomic.Int32
		b := serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			refuse(c.status, c.code)(w, r)
		}).Open("p")
		_, err := b.Swap(t.Context(), "k", []byte("x"), `"etag"`)
		if wantOutcome(t, err, c.want); requests.Load() != 1 {
			t.Fatalf("%s: %d requests", c.code, requests.Load())
		}
	}
	_, err := buckettest.Endpoint("http://"+buckettest.FreeAddress(t)).Open("p").Swap(t.Context(), "k", nil, "")
	wantOutcome(t, err, nil)
}

// B3: a write whose answer is lost or late has landed, and must not be called a conflict.
func TestS3LostAndSlowAnswersAreUnknown(t *testing.T) {
	for name, lose := range map[string]func(*http.Request){
		"lost": func(*http.Request) { panic(http.ErrAbortHandler) },
		"slow": func(r *http.Request) { <-r.Context().Done() },
	} {
		store := buckettest.FakeS3(t)
		landed := make(chan struct{})
		endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPut {
				store.ServeHTTP(w, r)
				return
			}
			store.ServeHTTP(httptest.NewRecorder(), r)
			close(landed)
			lose(r)
		})
		impatient := endpoint.Config()
		impatient.HTTPClient = bucket.S3HTTPClient(100 * time.Millisecond)
		_, err := bucket.NewS3(impatient, buckettest.S3Bucket, "p/").Swap(t.Context(), "k", []byte(name), "")
		wantOutcome(t, err, bucket.ErrOutcomeUnknown)
		<-landed
		wantContent(t, endpoint.Open("p"), "k", name)
	}
}

func TestS3RetriesWhatIsSafeToRepeat(t *testing.T) {
	cutShort := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "5")
		w.Header().Set("ETag", `"e"`)
		_, _ = io.WriteString(w, "he")
	}
	for name, faults := range map[string][2]http.HandlerFunc{
		"throttled": {refuse(429, "TooManyRequests"), refuse(503, "SlowDown")},
		"broken":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, cutShort},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := buckettest.FakeS3(t)
			var requests atomic.Int32
			b := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if n := requests.Add(1); n%2 == 1 {
					faults[n/2%2](w, r)
				} else {
					store.ServeHTTP(w, r)
				}
			}).Open("p")
			check(t, b.Put(t.Context(), "k", []byte("hello")))
			wantContent(t, b, "k", "hello")
		})
	}
}

func TestS3MissingBucketIsNotAMissingKey(t *testing.T) {
	b := bucket.NewS3(serve(t, buckettest.FakeS3(t).ServeHTTP).Config(), "other", "")
	if _, _, err := b.Get(t.Context(), "k"); err == nil || errors.Is(err, bucket.ErrNotFound) {
		t.Fatal(err)
	}
}

func TestS3ListingFollowsShortPages(t *testing.T) {
	store := buckettest.FakeS3(t)
	b := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("max-keys") {
			query.Set("max-keys", "2")
			r.URL.RawQuery = query.Encode()
		}
		store.ServeHTTP(w, r)
	}).Open("p")
	for i := range 9 {
		check(t, b.Put(t.Context(), fmt.Sprint("k", i), nil))
	}
	items, more, err := b.List(t.Context(), bucket.Query{After: "k0", Limit: 7})
	if err != nil || !more || len(items) != 7 || items[6].Key != "k7" {
		t.Fatalf("listed %v, %v, %v", items, more, err)
	}
}

// B4.
func TestProbeRefusesAStoreThatIgnoresConditions(t *testing.T) {
	for _, ignored := range []string{"If-Match", "If-None-Match"} {
		store := buckettest.FakeS3(t)
		b := serve(t, func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del(ignored)
			store.ServeHTTP(w, r)
		}).Open("p")
		if err := bucket.Probe(t.Context(), b); !errors.Is(err, bucket.ErrUnconditional) || !strings.Contains(err.Error(), ignored) {
			t.Fatalf("without %s: %v", ignored, err)
		}
	}
}

func TestMemoryFaultsAreCounted(t *testing.T) {
	ctx, memory := t.Context(), buckettest.NewMemory()
	var seen []string
	b := bucket.Counted(memory, func(_ context.Context, op, key string, bytes int, err error) {
		seen = append(seen, fmt.Sprint(op, " ", key, " ", bytes, " ", err == nil))
	})
	for key, fault := range map[string]buckettest.Fault{"lost": buckettest.LoseRequest, "landed": buckettest.LoseAnswer, "late": buckettest.Delay} {
		memory.SetFault(fault)
		_, err := memory.Swap(ctx, key, []byte("x"), "")
		wantOutcome(t, err, bucket.ErrOutcomeUnknown)
	}
	if before, landed := memory.Keys(""), memory.LandDelayed(); len(before) != 1 || landed != 1 || len(memory.Keys("la")) != 2 {
		t.Fatalf("keys %v, then %v", before, memory.Keys(""))
	}

	frozen, cancel := context.WithCancel(ctx)
	memory.SetFaults(func(string, string) buckettest.Fault {
		cancel()
		return buckettest.Freeze
	})
	_ = b.Put(frozen, "k", []byte("abc"))
	memory.SetFault(buckettest.Healthy)
	wantContent(t, b, "late", "x")
	if got := strings.Join(seen, ", "); got != "put k 3 false, get late 1 true" {
		t.Fatal(got)
	}
}
