// Package replica carries out what the protocol decides for a member: it keeps
// copies for other owners, answers their questions, and serves reads.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/peer"
	"github.com/coveydb/covey/internal/store"
)

// Bounds on background work, for all of a node's copies together.
const (
	maxFetches = 16
	maxFolds   = 2
)

// Options are the parts of a node that its replicas use.
type Options struct {
	Store     *store.Store
	Archive   *archive.Archive
	Network   *peer.Network
	Engine    *engine.Engine
	Incidents prometheus.Counter
	Log       *slog.Logger
}

// Role is one node's side as a member of other owners' sets.
type Role struct {
	Options
	ctx            context.Context
	stop           context.CancelFunc
	tasks          sync.WaitGroup
	fetches, folds chan struct{}

	mu sync.RWMutex
	// jobs has the background work under way, and what is to follow each.
	jobs    map[job]func()
	readers map[string]*reader
}

// job is one kind of slow work on one copy. Only one runs at a time.
type job struct{ object, kind string }

// New returns the role for a node.
func New(options Options) *Role {
	r := &Role{
		Options: options, fetches: make(chan struct{}, maxFetches), folds: make(chan struct{}, maxFolds),
		jobs: map[job]func(){}, readers: map[string]*reader{},
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// Close stops background work and reads.
func (r *Role) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.closeReaders(func(*reader) bool { return true })
	r.tasks.Wait()
}

// Copy returns the node's handle on an object. If the record of its fence is
// damaged, the node refuses everything about the object until that is mended.
func (r *Role) Copy(object string) (*store.Copy, error) {
	c, err := r.Store.Copy(object)
	if errors.Is(err, store.ErrFenceLost) {
		r.schedule(job{object, "fence"}, r.fetches, func() { r.restoreFence(object) })
	}
	return c, err
}

// restoreFence sets the highest fence that the node can have promised: no
// claimant mints more than one above the manifest's.
func (r *Role) restoreFence(object string) {
	if c, err := r.Store.Copy(object); err == nil {
		c.Release()
		return
	}
	m, err := r.Archive.Manifest(r.ctx, object)
	if err == nil {
		err = r.Store.ResetFence(object, m.Fence+1)
	}
	r.Log.Error("a copy's state was damaged, so it abstains until it is replaced", "object", object, "repair_error", err)
}

// schedule runs work once one of slots is free. Of the work that is scheduled
// while the same job waits or runs, only the last follows it.
func (r *Role) schedule(j job, slots chan struct{}, work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, running := r.jobs[j]
	if r.jobs[j] = work; running || r.ctx.Err() != nil {
		return
	}
	r.tasks.Go(func() {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-r.ctx.Done():
			return
		}
		for work := r.nextWork(j); work != nil; work = r.nextWork(j) {
			work()
		}
	})
}

func (r *Role) nextWork(j job) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	work := r.jobs[j]
	if r.jobs[j] = nil; work == nil || r.ctx.Err() != nil {
		delete(r.jobs, j)
		return nil
	}
	return work
}
