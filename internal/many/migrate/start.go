package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// keyLifetime is how long the keys of a run stay that no schema names. A dry run, or one that is starting, may be using them.
const keyLifetime = 24 * time.Hour

// proposal is a plan that has been held against the prefix's objects and its schema.
type proposal struct {
	*plan
	run   runRef
	names []string
	// schema is the prefix's, or zero. joins is set if its run is under way, and does the same.
	schema   policy.Schema
	joins    bool
	warnings []string
}

// Migrate starts a run, or joins the same one, and follows it to its end. watch is given each change.
func (s *Service) Migrate(ctx context.Context, prefix string, order Order, watch func(client.MigrationRun)) (client.MigrationRun, error) {
	p, err := s.propose(ctx, prefix, order)
	switch {
	case err != nil:
		return client.MigrationRun{}, err
	case order.DryRun:
		return s.rehearse(ctx, p, watch)
	case p.joins:
		return s.Follow(ctx, prefix, p.schema.Run, watch)
	}
	if err := s.start(ctx, p); err != nil {
		return client.MigrationRun{}, err
	}
	return s.Follow(ctx, prefix, p.run.ID, watch)
}

func (s *Service) propose(ctx context.Context, prefix string, order Order) (p *proposal, err error) {
	schemas, err := s.policy.FreshSchemas(ctx)
	if err == nil {
		err = checkApart(prefix, schemas)
	}
	if err != nil {
		return nil, err
	}
	p = &proposal{run: newRun(prefix), schema: schemas[prefix]}
	var before *plan
	if p.schema.Run != "" {
		// Without the last plan, each object's own record still refuses a changed file.
		if before, err = s.plan(ctx, runRef{prefix, p.schema.Run}); call.HasCode(err, call.CodeUnavailable) {
			return nil, err
		}
	}
	// Objects that the other tool has migrated may still be imported.
	order.Baseline = order.Baseline || before != nil && before.Baseline && order.BaselineAt == ""
	if p.plan, err = newPlan(order); err != nil {
		return nil, err
	}
	if p.names, err = s.visitor.Names(ctx, prefix); err != nil {
		return nil, err
	}
	if before != nil {
		if p.joins = p.schema.Running && p.sameAs(before); !p.joins {
			err = s.checkUnchanged(ctx, p, before)
		}
	}
	if err == nil && p.schema.Running && !p.joins && !p.DryRun {
		if p.Canary > 0 {
			return nil, refuse("another run is under way: wait for it, or end it with `covey migrate --prefix %s --stop`", prefix)
		}
		p.warnings = append(p.warnings, "this run has taken the place of another that was under way")
	}
	if err == nil {
		err = s.tryOnNewObject(ctx, p)
	}
	return p, err
}

func checkApart(prefix string, schemas map[string]policy.Schema) error {
	for other := range schemas {
		if other != prefix && (strings.HasPrefix(other, prefix) || strings.HasPrefix(prefix, other)) {
			return refuse("the prefix %s has a schema already, and an object can be under only one: use that prefix, or `covey migrate --prefix %[1]s --forget`", other)
		}
	}
	return nil
}

// checkUnchanged lets a file change only while no object has it.
func (s *Service) checkUnchanged(ctx context.Context, p *proposal, before *plan) error {
	at, why := p.disagreement(before.entries())
	switch {
	case why == "":
		return nil
	case at < p.schema.Settled:
		return refuse("%s", why)
	case p.schema.Running:
		return refuse("a run is applying %s as it was: wait for it, or end it with `covey migrate --prefix %s --stop`", before.scripts[at].name, p.run.Prefix)
	}
	has, err := s.first(ctx, p.names, 1, func(m *archive.Migration) bool { return m.Number > at && !p.begins(m) })
	if err == nil && len(has) > 0 {
		err = refuse("%s (%s has it)", why, has[0])
	}
	return err
}

// tryOnNewObject only warns if there are objects, since the migrations may build on tables that came by other means.
func (s *Service) tryOnNewObject(ctx context.Context, p *proposal) error {
	const name = "(new object)"
	db := s.node.Scratch().Open(name)
	defer db.Close()
	empty := &patient{plan: p.plan, db: db, name: name}
	switch _, err := empty.treat(ctx, len(p.scripts)); {
	case err != nil || empty.Failure == nil:
		return err
	case len(p.names) == 0:
		return call.Fail(empty.Failure.GetCode(), "a new object would fail: %v", empty.Failure)
	}
	p.warnings = append(p.warnings, fmt.Sprintf("a new object would fail: %v", empty.Failure))
	return nil
}

func (p *proposal) newProgress() *progress {
	return &progress{MigrationRun: client.MigrationRun{
		ID: p.run.ID, State: client.MigrationRunning, Target: p.last().name, Total: len(p.names), Failures: []client.ObjectFailure{}, Warnings: p.warnings,
	}}
}

// start writes the run's keys, and then makes it the prefix's. Whichever node it falls to takes it from there.
func (s *Service) start(ctx context.Context, p *proposal) error {
	if _, err := s.write(ctx, p.run.planKey(), p.Order, ""); err != nil {
		return err
	}
	if err := s.save(ctx, p.run, p.newProgress()); err != nil {
		return err
	}
	next := policy.Schema{Run: p.run.ID, Running: true, Files: len(p.scripts), Settled: min(p.schema.Settled, len(p.scripts)), Newborn: len(p.scripts)}
	if p.Canary > 0 {
		next.Newborn = next.Settled
	}
	err := s.policy.EditSchemas(ctx, func(schemas map[string]policy.Schema) error {
		switch now := schemas[p.run.Prefix]; {
		case now.Run == next.Run:
			return nil
		case now.Run != p.schema.Run:
			return call.Fail(call.CodeExists, "another run for %s has just begun: try again", p.run.Prefix)
		case now.Settled != p.schema.Settled:
			// The last run has ended meanwhile, and this plan begins with all of that one.
			next.Settled = min(now.Settled, next.Files)
			next.Newborn = max(next.Newborn, next.Settled)
		}
		if err := checkApart(p.run.Prefix, schemas); err != nil {
			return err
		}
		schemas[p.run.Prefix] = next
		return nil
	})
	if err == nil {
		s.log.Info("began a migration", "prefix", p.run.Prefix, "run", p.run.ID, "target", p.last().name, "objects", len(p.names))
		s.tidy(ctx, p.run.Prefix, p.run.ID, p.schema.Run)
	}
	return err
}

// tidy deletes the old keys of a prefix, but for those of some runs. What it leaves, the next run finds.
func (s *Service) tidy(ctx context.Context, prefix string, keep ...string) {
	var old []string
	var failure error
	for item, err := range bucket.All(ctx, s.bucket, bucket.Query{Prefix: dirOf(prefix)}) {
		failure = cmp.Or(failure, err)
		id, _, _ := strings.Cut(strings.TrimPrefix(item.Key, dirOf(prefix)), ".")
		if err == nil && time.Since(item.Modified) > keyLifetime && !slices.Contains(keep, id) {
			old = append(old, item.Key)
		}
	}
	if len(old) > 0 {
		failure = cmp.Or(s.bucket.Delete(ctx, old...), failure)
	}
	s.node.Failures().Note("delete old migration runs", prefix, failure)
}

// rehearse is a dry run. It lasts as long as its request, and stops at no failure.
func (s *Service) rehearse(ctx context.Context, p *proposal, watch func(client.MigrationRun)) (client.MigrationRun, error) {
	run := p.newProgress().MigrationRun
	run.ID = ""
	// That is how the other nodes get it.
	if _, err := s.write(ctx, p.run.planKey(), p.Order, ""); err != nil {
		return run, err
	}
	defer func() {
		s.node.Failures().Note("delete a dry run's plan", p.run.Prefix, s.bucket.Delete(context.WithoutCancel(ctx), p.run.planKey()))
	}()
	names, err := p.names, error(nil)
	if p.Canary > 0 {
		names, err = s.pickCanaries(ctx, p.plan, names)
		run.Canaries, run.Total = names, len(names)
	}
	watch(run)
	err = cmp.Or(err, visit.Tour[outcome]{
		Pace: s.pace, Rate: p.Rate, Window: window,
		Visit: func(ctx context.Context, name string) (outcome, error) {
			return s.migrate.Do(ctx, name, assignment{Run: p.run, Rehearsal: true})
		},
		Take: func(name string, done outcome, err error) error {
			count(&run, name, done, err)
			watch(run)
			return nil
		},
	}.Run(ctx, names))
	run.State, run.Total = client.MigrationDone, run.Done
	return run, err
}
