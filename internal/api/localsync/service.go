package localsync

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/mirror"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	// pullBytes covers the digests of one pull, and a chunk of its rows.
	pullBytes = 1 << 20
	// cacheBytes bounds each of a node's caches.
	cacheBytes = 8 << 20
)

// Cluster is what a pull asks of a node.
type Cluster interface {
	call.Caller
	// Glance is Call, but does not wake a sealed object.
	Glance(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error)
	Admit(request *call.Request) error
}

// Options configure a Service.
type Options struct {
	Cluster  Cluster
	Follower *follow.Follower
	Archive  *archive.Archive
	Level    *format.Current
}

// Service is one node's.
type Service struct {
	Options
	books    *cache[*book]
	digests  *cache[mirror.Digest]
	marks    *cache[marked]
	stopping context.Context
	stop     context.CancelFunc
}

// New returns a Service.
func New(options Options) *Service {
	s := &Service{Options: options, books: newCache[*book](cacheBytes), digests: newCache[mirror.Digest](cacheBytes), marks: newCache[marked](cacheBytes)}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

// Routes go below each object's URL.
func (s *Service) Routes() map[string]httpx.ObjectRoute {
	return map[string]httpx.ObjectRoute{
		"info": s.route(http.MethodGet, s.info), "export": s.route(http.MethodGet, s.export), "sync": s.route("", s.frames),
		"pull-updates": s.route(http.MethodPost, s.updates),
	}
}

// Shutdown ends the polls that are waiting.
func (s *Service) Shutdown(context.Context) error {
	s.stop()
	return nil
}

func (s *Service) route(method string, serve func(*pull) error) httpx.ObjectRoute {
	return httpx.ObjectRoute{Method: method, Serve: func(a httpx.Admitted) error {
		if err := s.Level.Require(format.Packed, "sync"); err != nil {
			return err
		}
		a.W.Header().Set("Cache-Control", "no-store")
		p := &pull{Admitted: a}
		err := serve(p)
		if err != nil && p.answering {
			panic(http.ErrAbortHandler) // An answer that ended cleanly would pass for a whole one.
		}
		return err
	}}
}

// pull is one request.
type pull struct {
	httpx.Admitted
	answering bool
}

func (p *pull) Write(data []byte) (int, error) {
	if !p.answering {
		p.answering = true
		p.W.Header().Set("Content-Type", "application/octet-stream")
	}
	return p.Body.Write(data)
}

// reading is one look at an object's pages.
type reading struct {
	known mirror.Digest
	// creates lets a token that can write create the object. An old copy must not bring a deleted one back.
	creates bool
	// begin is given the present digest before any page. It may return errEnough.
	begin func(mirror.Digest) error
	page  func(n uint32, content []byte) error
}

var errEnough = errors.New("no page is wanted")

type caller func(context.Context, *call.Request, call.Emit) (*call.Response, error)

func (p *pull) read(through caller, r reading) error {
	if err := p.Memory.Charge(pullBytes); err != nil {
		return err
	}
	defer p.Memory.Shrink(pullBytes)
	statement := &call.Statement{Sql: []byte(mirror.Query), Args: []*call.Value{{Type: call.Value_TYPE_BLOB, Bytes: r.known.Bytes()}}}
	request := &call.Request{
		Object: p.Object, ReadOnly: p.ReadOnly || !r.creates, Close: true,
		Ops: []*call.Op{{Kind: call.Op_KIND_BATCH, Steps: []*call.Step{{Statement: statement}}}},
	}
	// The call may report its own words for an error of emit.
	var stopped error
	_, err := through(p.Memory, request, func(e *call.Entry) error {
		stopped = r.take(e)
		return stopped
	})
	switch {
	case errors.Is(stopped, errEnough):
		return nil
	case stopped != nil:
		return stopped
	}
	return err
}

func (r reading) take(e *call.Entry) error {
	if failure := e.GetFailure(); failure != nil {
		return failure
	}
	for row := range slices.Chunk(e.GetRows().GetValues(), 2) {
		if err := r.takeRow(uint32(row[0].GetInteger()), row[1].GetBytes()); err != nil {
			return err
		}
	}
	return nil
}

func (r reading) takeRow(n uint32, content []byte) error {
	if n == 0 {
		present, err := mirror.ParseDigest(content)
		if err != nil {
			return err
		}
		return r.begin(present)
	}
	if len(content) != wal.PageSize {
		return call.Fail(call.CodeInternal, "page %d has %d bytes", n, len(content))
	}
	return r.page(n, content)
}
