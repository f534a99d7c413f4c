package main

import (
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

const (
	s3Prefix = "bench"
	// methodList is a GET of a listing, which S3 prices as a PUT.
	methodList = "LIST"

	dataKeys = "data/"
	// These are the kinds of collection's listings: of all data keys, and of one object's.
	fullListings, objectListings = "full listings", "object listings"
)

// s3 is a bucket in this process's memory, which delays and counts requests.
type s3 struct {
	buckettest.Endpoint
	backend *s3mem.Backend
	store   http.Handler
	server  *http.Server
	latency atomic.Int64

	mu     sync.Mutex
	counts tally
}

func startS3(latency time.Duration) (*s3, error) {
	s := &s3{backend: s3mem.New(), counts: tally{}}
	if err := s.backend.CreateBucket(buckettest.S3Bucket); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.setLatency(latency)
	s.Endpoint, s.store = buckettest.Endpoint("http://"+listener.Addr().String()), gofakes3.New(s.backend).Server()
	s.server = &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

func (s *s3) setLatency(d time.Duration) { s.latency.Store(int64(d)) }

func (s *s3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	class := classify(r)
	s.mu.Lock()
	s.counts[class]++
	s.mu.Unlock()
	time.Sleep(time.Duration(s.latency.Load()))
	s.store.ServeHTTP(w, r)
}

// countDuring returns the requests that arrive while do runs, and how long that is.
func (s *s3) countDuring(do func() error) (tally, time.Duration, error) {
	s.mu.Lock()
	clear(s.counts)
	s.mu.Unlock()
	began := time.Now()
	err := do()
	elapsed := time.Since(began)
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.counts), elapsed, err
}

// keysUnder counts the stored keys with a prefix, and makes no request.
func (s *s3) keysUnder(prefix string) (int, error) {
	list, err := s.backend.ListBucket(buckettest.S3Bucket, &gofakes3.Prefix{HasPrefix: true, Prefix: s3Prefix + "/" + prefix}, gofakes3.ListBucketPage{})
	if err != nil {
		return 0, err
	}
	return len(list.Contents), nil
}

// close does nothing for the nil that stands for a directory bucket.
func (s *s3) close() {
	if s != nil {
		s.server.Close()
	}
}

func classify(r *http.Request) request {
	query := r.URL.Query()
	if !query.Has("list-type") {
		return request{r.Method, kindOf(strings.TrimPrefix(r.URL.Path, "/"+buckettest.S3Bucket+"/"+s3Prefix+"/"))}
	}
	prefix := strings.TrimPrefix(query.Get("prefix"), s3Prefix+"/")
	if prefix == dataKeys {
		return request{methodList, fullListings}
	}
	if strings.HasPrefix(prefix, dataKeys) {
		return request{methodList, objectListings}
	}
	return request{methodList, kindOf(prefix)}
}

// kindOf drops what tells one object's or node's key from another's.
func kindOf(key string) string {
	switch folder, _, ok := strings.Cut(key, "/"); {
	case !ok:
		return key
	case folder+"/" == dataKeys:
		return dataKeys + "*" + path.Ext(key)
	default:
		return folder + "/"
	}
}
