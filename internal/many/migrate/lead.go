package migrate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// saveInterval suits a store that takes one write to a key each second.
const saveInterval = time.Second

// progress is a run's record in the bucket.
type progress struct {
	client.MigrationRun
	// Whole is set if the run has reached every object under its prefix.
	Whole bool   `json:"whole,omitempty"`
	Nonce uint64 `json:"nonce"`

	revision bucket.Revision
}

func (l *Library) progress(ctx context.Context, run runRef) (p *progress, err error) {
	p = new(progress)
	if p.revision, err = l.read(ctx, run.progressKey(), p); call.HasCode(err, call.CodeDamaged) {
		// A run that has lost its record cannot know how many objects have failed.
		p.MigrationRun = client.MigrationRun{ID: run.ID, State: client.MigrationStopped, Reason: err.Error(), Failures: []client.ObjectFailure{}}
		return p, nil
	}
	return p, err
}

func (l *Library) save(ctx context.Context, run runRef, p *progress) (err error) {
	p.Nonce = rand.Uint64()
	p.revision, err = l.write(ctx, run.progressKey(), p, p.revision)
	return err
}

// count adds one object's outcome to a run.
func count(run *client.MigrationRun, name string, done outcome, err error) {
	if run.Done++; err != nil {
		done.Failure = call.AsFailure(err)
	}
	if done.Failure != nil {
		run.Failures = append(run.Failures, client.ObjectFailure{Name: name, Code: done.Failure.GetCode(), Message: shorten(done.Failure.GetMessage(), maxErrorBytes)})
	} else if done.Changed {
		run.Migrated++
	}
}

// lead takes a run from where its record stands to its end. A node that takes over starts the same way.
func (s *Service) lead(ctx context.Context, run runRef) error {
	ctx = bucket.For(ctx, bucket.Visiting)
	record, err := s.progress(ctx, run)
	if err == nil && record.State == client.MigrationRunning {
		l := &leader{Service: s, run: run, record: record}
		err = l.work(ctx)
	}
	switch {
	case errors.Is(err, bucket.ErrConflict), err == nil && record.State == client.MigrationRunning:
		return nil // it has been stopped, or has fallen to another node
	case err != nil:
		return err
	}
	s.log.Info("a migration has ended", "prefix", run.Prefix, "run", run.ID, "state", record.State, "migrated", record.Migrated, "failed", len(record.Failures))
	return s.settle(ctx, run, record.Whole)
}

// settle tells every node that a run has ended, and so what new objects get.
func (s *Service) settle(ctx context.Context, run runRef, whole bool) error {
	return s.policy.EditSchemas(ctx, func(schemas map[string]policy.Schema) error {
		if schema := schemas[run.Prefix]; schema.Run == run.ID && schema.Running {
			if whole {
				schema.Settled = schema.Files
			}
			schema.Running, schema.Newborn = false, schema.Settled
			schemas[run.Prefix] = schema
		}
		return nil
	})
}

// leader is one node's turn at a run.
type leader struct {
	*Service
	run  runRef
	plan *plan
	// displaced is set once the run has been another's, even for a moment, so that objects may have been left out.
	displaced atomic.Bool

	mu     sync.Mutex
	record *progress
}

func (l *leader) work(ctx context.Context) (err error) {
	if l.plan, err = l.Service.plan(ctx, l.run); call.HasCode(err, call.CodeUnavailable) {
		return err
	} else if err != nil {
		l.record.State, l.record.Reason = client.MigrationStopped, err.Error()
		return l.save(ctx, l.run, l.record)
	}
	names, err := l.remaining(ctx)
	if err != nil {
		return err
	}
	if err := l.tour(ctx, names); err != nil || l.displaced.Load() {
		return err
	}
	slices.SortFunc(l.record.Failures, func(a, b client.ObjectFailure) int { return strings.Compare(a.Name, b.Name) })
	if l.failedTooOften() {
		l.record.State, l.record.Reason = client.MigrationStopped, "an object failed"
		if l.plan.MaxFailures > 0 {
			l.record.Reason = fmt.Sprintf("more than %d objects failed", min(l.plan.MaxFailures, maxFailures))
		}
	} else {
		l.record.State, l.record.Whole, l.record.Total = client.MigrationDone, l.plan.Canary == 0, l.record.Done
	}
	return l.save(ctx, l.run, l.record)
}

// remaining lists the objects that are still to be visited, and saves the counts that follow from it.
func (l *leader) remaining(ctx context.Context) (names []string, err error) {
	if names = l.record.Canaries; names == nil {
		// An object that is made after the listing must find the new schema on its node.
		l.teach(ctx)
		if names, err = l.visitor.Names(ctx, l.run.Prefix); err == nil && l.plan.Canary > 0 {
			names, err = l.pickCanaries(ctx, l.plan, names)
			l.record.Canaries = names
		}
	}
	l.record.Total = len(names)
	if err == nil {
		names, err = l.behind(ctx, l.plan, names)
	}
	if err != nil {
		return nil, err
	}
	failed := map[string]bool{}
	for _, f := range l.record.Failures {
		failed[f.Name] = true
	}
	names = slices.DeleteFunc(names, func(name string) bool { return failed[name] })
	if l.record.Done = l.record.Total - len(names); l.plan.Canary == 0 {
		return names, nil
	}
	// Before any is migrated, so that the next leader picks no others.
	return names, l.save(ctx, l.run, l.record)
}

func (s *Service) pickCanaries(ctx context.Context, p *plan, names []string) ([]string, error) {
	return s.first(ctx, names, p.Canary, func(m *archive.Migration) bool { return m.Number < len(p.scripts) })
}

func (l *leader) failedTooOften() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.record.Failures) > min(l.plan.MaxFailures, maxFailures)
}

// tour visits objects, and saves the record meanwhile. It ends if that fails: the bucket is down, or the run is another's.
func (l *leader) tour(ctx context.Context, names []string) error {
	touring, stop := context.WithCancelCause(ctx)
	defer stop(nil) // after a panic too
	var saving sync.WaitGroup
	saving.Go(func() {
		for clock.Sleep(touring, clock.Real, saveInterval) {
			if err := l.checkpoint(ctx); err != nil {
				stop(err)
			}
		}
	})
	err := visit.Tour[outcome]{
		Pace: l.pace, Rate: l.plan.Rate, Window: window, Writes: true,
		Enough: func() bool {
			l.displaced.Store(!l.leads(l.run))
			return l.displaced.Load() || l.failedTooOften()
		},
		// Counted here, and not in order, so that a failure stops the run at once.
		Visit: func(ctx context.Context, name string) (outcome, error) {
			var done outcome
			err := l.node.Failures().Contain("migrate an object", name, func() (err error) {
				done, err = l.migrate.Writing().Do(ctx, name, assignment{Run: l.run})
				return err
			})
			if ctx.Err() == nil && !call.HasCode(err, call.CodeNotFound) {
				l.mu.Lock()
				defer l.mu.Unlock()
				count(&l.record.MigrationRun, name, done, err)
			}
			return done, err
		},
		Take: func(string, outcome, error) error { return nil },
	}.Run(touring, names)
	errDone := errors.New("done")
	stop(errDone)
	saving.Wait()
	if cause := context.Cause(touring); !errors.Is(cause, errDone) {
		return cause
	}
	return err
}

func (l *leader) checkpoint(ctx context.Context) error {
	l.mu.Lock()
	record := *l.record
	l.mu.Unlock()
	err := l.save(ctx, l.run, &record)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record.revision = record.revision
	return err
}
