package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

const bucketPrefix = "drill"

func newS3() (http.Handler, error) {
	backend := s3mem.New()
	return gofakes3.New(backend).Server(), backend.CreateBucket(buckettest.S3Bucket)
}

// gate is one node's way to the bucket. Each count is of the faults now in force.
type gate struct {
	buckettest.Endpoint
	cut, slow, failing, failingSwaps atomic.Int32
	// trap, unless nil, is asked before each write of a life's keys. It may land the write, and says whether to leave it unanswered.
	trap atomic.Pointer[func(land func()) (sprung bool)]

	s3     http.Handler
	server *http.Server
}

func openGate(s3 http.Handler, address string) (*gate, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	g := &gate{Endpoint: buckettest.Endpoint("http://" + address), s3: s3}
	g.server = &http.Server{Handler: g, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = g.server.Serve(listener) }()
	return g, nil
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	// A request that has arrived whole may land after its sender has gone (B3).
	r = r.Clone(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	land := func() { g.s3.ServeHTTP(httptest.NewRecorder(), r) }

	if g.cut.Load() > 0 {
		for g.cut.Load() > 0 {
			time.Sleep(20 * time.Millisecond)
		}
		if rand.N(2) == 0 {
			panic(http.ErrAbortHandler)
		}
	}
	if g.slow.Load() > 0 {
		time.Sleep(rand.N(time.Second))
		defer time.Sleep(rand.N(time.Second))
	}
	writes := r.Method == http.MethodPut
	if trap := g.trap.Load(); trap != nil && writes && strings.Contains(r.URL.Path, "/"+lifePrefix) && (*trap)(land) {
		panic(http.ErrAbortHandler)
	}
	if g.failing.Load() > 0 || g.failingSwaps.Load() > 0 && writes && strings.Contains(r.URL.Path, "/"+archive.ManifestKey("")) {
		switch rand.N(5) {
		case 0:
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
			return
		case 1:
			land()
			http.Error(w, "<Error><Code>InternalError</Code></Error>", http.StatusInternalServerError)
			return
		case 2:
			land()
			panic(http.ErrAbortHandler)
		case 3:
			time.AfterFunc(rand.N(3*time.Second), land)
			panic(http.ErrAbortHandler)
		}
	}
	g.s3.ServeHTTP(w, r)
}
