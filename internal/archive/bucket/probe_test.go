package bucket_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

// probeRequests is what a probe of a sound store sends.
const probeRequests = 8

// matchesOnly is a store that compares If-Match byte for byte, with its quotes or without.
func matchesOnly(quoted bool, then quirk) quirk {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		then(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if tag := r.Header.Get("If-Match"); tag != "" && strings.HasPrefix(tag, `"`) != quoted {
				refuse(http.StatusPreconditionFailed, "PreconditionFailed")(w, r)
				return
			}
			sound.ServeHTTP(w, r)
		}))
	}
}

func TestProbeOutlastsFaultsAtEachStep(t *testing.T) {
	for name, fault := range map[string]quirk{"429": always(tooMany), "503": always(slowDown), "lost answer": loseAnswer} {
		for step := range probeRequests + 1 {
			for _, c := range []struct {
				faults int
				quoted bool
			}{{1, true}, {1, false}, {6, true}, {6, false}} {
				synctest.Test(t, func(t *testing.T) {
					s := newStore(t, matchesOnly(c.quoted, inTurn(append(make([]quirk, step), slices.Repeat([]quirk{fault}, c.faults)...)...)))
					if err := bucket.Probe(t.Context(), s.Bucket); err != nil {
						t.Fatalf("%s from request %d, %+v: %v", name, step, c, err)
					}
					s.setQuirk(nil)
					if left, _, err := s.List(t.Context(), bucket.Query{}); err != nil || len(left) != 0 {
						t.Fatalf("left %v, %v", left, err)
					}
				})
			}
		}
	}
}

func TestProbeOutlastsALimitOfOneWriteASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last time.Time
		s := newStore(t, when(func(r *http.Request) bool {
			early := time.Since(last) < time.Second
			if r.Method != http.MethodGet && !early {
				last = time.Now()
			}
			return r.Method != http.MethodGet && early
		}, tooMany))
		check(t, bucket.Probe(t.Context(), s.Bucket))
	})
}

// lateRoute fails its first requests as a dial does while the network comes up.
type lateRoute struct {
	*store
	failures int
}

func (l *lateRoute) Do(r *http.Request) (*http.Response, error) {
	if l.failures--; l.failures >= 0 {
		return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.EHOSTUNREACH)}
	}
	return l.store.Do(r)
}

func TestProbeWaitsForARouteToTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := buckettest.Endpoint("http://127.0.0.1:1").Config()
		config.HTTPClient = &lateRoute{newStore(t, nil), 5}
		check(t, bucket.Probe(t.Context(), bucket.NewS3(config, buckettest.S3Bucket, "p/")))
	})
}

func TestProbeFindsTheFormOfIfMatch(t *testing.T) {
	for _, quoted := range []bool{true, false} {
		s := newStore(t, matchesOnly(quoted, inTurn()))
		check(t, bucket.Probe(t.Context(), s.Bucket))
		first := must(s.Swap(t.Context(), "k", []byte("1"), ""))
		must(s.Swap(t.Context(), "k", []byte("2"), first))
		check(t, buckettest.Increment(t.Context(), s, "k"))
		_, err := s.Swap(t.Context(), "k", []byte("stale"), first)
		wantOutcome(t, err, bucket.ErrConflict)
		wantContent(t, s, "k", "3")
	}
}

func TestProbeNamesWhatAStoreLacks(t *testing.T) {
	hasIfMatch := func(r *http.Request) bool { return r.Header.Get("If-Match") != "" }
	ignoresBareTags := func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if !strings.HasPrefix(r.Header.Get("If-Match"), `"`) {
			r.Header.Del("If-Match")
		}
		matchesOnly(false, inTurn())(w, r, sound)
	}
	for want, q := range map[string]quirk{
		"create a key in the bucket":                        when(isPut, denied),
		"SlowDown":                                          always(slowDown),
		"with quotes and without":                           when(hasIfMatch, refuse(http.StatusPreconditionFailed, "PreconditionFailed")),
		"If-Match had no effect":                            ignoresBareTags,
		"list the bucket (it needs s3:ListBucket)":          when(isList, denied),
		"does not list its last write":                      when(isList, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<ListBucketResult/>") }),
		"from the bucket (it needs s3:DeleteObject)":        when(isDelete, denied),
		"after deleting it":                                 when(isDelete, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }),
		"absent key of the bucket (it needs s3:ListBucket)": inTurn(append(make([]quirk, probeRequests-1), always(denied))...),
	} {
		synctest.Test(t, func(t *testing.T) {
			if err := bucket.Probe(t.Context(), newStore(t, q).Bucket); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestProbeDoesNotRepeatWhatIsDenied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, always(denied))
		if err := bucket.Probe(t.Context(), s.Bucket); err == nil || s.count(http.MethodPut) != 1 {
			t.Fatalf("%v after %d PUTs", err, s.count(http.MethodPut))
		}
	})
}

func TestTryWriteNeedsOnlyAWrite(t *testing.T) {
	s := newStore(t, when(func(r *http.Request) bool { return !isPut(r) }, denied))
	if bucket.TryWrite(t.Context(), s) != nil || s.count(http.MethodPut) != 1 || s.count(http.MethodDelete) != 1 {
		t.Fatalf("false, or after %v", s.requests)
	}
	if s.setQuirk(always(tooMany)); bucket.TryWrite(t.Context(), s) == nil || s.count(http.MethodPut) != 2 {
		t.Fatalf("true, or after %v", s.requests)
	}
}

func TestDirectoryBucketIsRefusedByName(t *testing.T) {
	if _, err := bucket.ParseURL("s3://data--usw2-az1--x-s3/covey"); err == nil || !strings.Contains(err.Error(), "S3 Express") {
		t.Fatal(err)
	}
}

// B3.
func TestPersistentSwapKeepsItsDoubt(t *testing.T) {
	overwritten := func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		r.Body = io.NopCloser(strings.NewReader("else"))
		loseAnswer(w, r, sound)
	}
	conflict := always(refuse(http.StatusConflict, "ConditionalRequestConflict"))
	for name, c := range map[string]struct {
		quirk   quirk
		content string
		want    error
	}{
		"throttled":             {inTurn(always(tooMany), always(tooMany)), "ours", nil},
		"lost request":          {inTurn(always(slowDown)), "ours", nil},
		"lost answer":           {inTurn(loseAnswer), "ours", nil},
		"lost answer and read":  {inTurn(loseAnswer, always(denied)), "ours", nil},
		"racing its first try":  {inTurn(always(slowDown), nil, conflict), "ours", nil},
		"conflict":              {inTurn(always(tooMany), conflict), "", bucket.ErrConflict},
		"lost, then overtaken":  {inTurn(overwritten), "else", bucket.ErrOutcomeUnknown},
		"lost, then a conflict": {inTurn(overwritten, always(denied)), "else", bucket.ErrOutcomeUnknown},
		"lost, then denied":     {inTurn(always(slowDown), nil, always(denied)), "", bucket.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStore(t, c.quirk)
				revision, err := bucket.SwapPersistently(t.Context(), s, "k", []byte("ours"), "")
				data, at, readErr := s.Get(t.Context(), "k")
				if string(data) != c.content || readErr != nil && !errors.Is(readErr, bucket.ErrNotFound) {
					t.Fatalf("the key holds %q, %v", data, readErr)
				}
				if c.want != nil {
					wantOutcome(t, err, c.want)
				} else if err != nil || revision != at {
					t.Fatalf("got %q, %v; want %q", revision, err, at)
				}
			})
		})
	}
}
