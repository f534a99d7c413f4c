package bucket_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

// quirk answers a request in place of the sound store that it is given.
type quirk func(w http.ResponseWriter, r *http.Request, sound http.Handler)

// store is S3 with no socket, so that a test can run on synctest's clock.
type store struct {
	bucket.Bucket
	sound http.Handler

	mu       sync.Mutex
	quirk    quirk
	requests map[string]int
}

func newStore(t *testing.T, q quirk) *store {
	s := &store{sound: buckettest.FakeS3(t), quirk: q, requests: map[string]int{}}
	config := buckettest.Endpoint("http://127.0.0.1:1").Config()
	config.HTTPClient = s
	s.Bucket = bucket.NewS3(config, buckettest.S3Bucket, "p/")
	return s
}

func (s *store) Do(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.requests[r.Method]++
	q := s.quirk
	s.mu.Unlock()
	if r.Body == nil {
		r.Body = http.NoBody
	}
	r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	w := httptest.NewRecorder()
	if q == nil {
		s.sound.ServeHTTP(w, r)
	} else {
		q(w, r, s.sound)
	}
	return w.Result(), nil
}

func (s *store) setQuirk(q quirk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quirk = q
}

func (s *store) count(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[method]
}

// when gives the requests that match to another handler.
func when(matches func(*http.Request) bool, other http.HandlerFunc) quirk {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if matches(r) {
			sound = other
		}
		sound.ServeHTTP(w, r)
	}
}

func isPut(r *http.Request) bool    { return r.Method == http.MethodPut }
func isDelete(r *http.Request) bool { return r.Method == http.MethodDelete }
func isList(r *http.Request) bool   { return r.URL.Query().Has("list-type") }

var (
	slowDown = refuse(http.StatusServiceUnavailable, "SlowDown")
	tooMany  = refuse(http.StatusTooManyRequests, "TooManyRequests")
	denied   = refuse(http.StatusForbidden, "AccessDenied")
)

// loseAnswer carries a request out, and then says that it failed.
func loseAnswer(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	sound.ServeHTTP(httptest.NewRecorder(), r)
	slowDown(w, r)
}

func always(answer http.HandlerFunc) quirk {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) { answer(w, r) }
}

// inTurn gives each request to the next quirk. Nil, and the end of the list, leave it to the sound store.
func inTurn(quirks ...quirk) quirk {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		var next quirk
		if len(quirks) > 0 {
			next, quirks = quirks[0], quirks[1:]
		}
		if next == nil {
			sound.ServeHTTP(w, r)
		} else {
			next(w, r, sound)
		}
	}
}
