package migrate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// The pause between looks at a run's record grows from the first to the last.
const firstLook, lastLook = 20 * time.Millisecond, 500 * time.Millisecond

func noSchema(prefix string) error {
	return call.Fail(call.CodeNotFound, "the prefix %s has no schema: `covey migrate --status` lists those that have", prefix)
}

func noRun(id string) error { return call.Fail(call.CodeNotFound, "there is no run %.80q", id) }

// Follow returns a run once it has ended, and every node knows what new objects get. Until then watch is given it.
func (s *Service) Follow(ctx context.Context, prefix, id string, watch func(client.MigrationRun)) (client.MigrationRun, error) {
	if strings.ContainsAny(id, "/.") || bucket.CheckKey(runRef{prefix, id}.planKey()) != nil {
		return client.MigrationRun{}, noRun(id)
	}
	if _, err := s.policy.FreshSchemas(ctx); err != nil {
		return client.MigrationRun{}, err
	}
	for pause := firstLook; ; pause = min(pause*3/2, lastLook) {
		run, err := s.describe(ctx, runRef{prefix, id})
		if err != nil {
			return run, err
		}
		if run.State != client.MigrationRunning {
			s.teach(ctx)
			return run, nil
		}
		if watch(run); !clock.Sleep(ctx, clock.Real, pause) {
			return run, ctx.Err()
		}
	}
}

// describe goes by the schema for whether a run has ended. A record is final before its schema says so.
func (s *Service) describe(ctx context.Context, run runRef) (client.MigrationRun, error) {
	schema := s.policy.Schemas()[run.Prefix]
	record, err := s.progress(ctx, run)
	switch {
	case err == nil && record.revision == "" && schema.Run != run.ID:
		err = noRun(run.ID)
	case schema.Run == run.ID && schema.Running:
		record.State = client.MigrationRunning
	case record.State == client.MigrationRunning:
		record.State, record.Reason = client.MigrationStopped, "another command has replaced it"
	}
	return record.MigrationRun, err
}

// Stop ends the prefix's run, if that is under way. The objects that are being migrated finish.
func (s *Service) Stop(ctx context.Context, prefix string) (client.MigrationRun, error) {
	schemas, err := s.policy.FreshSchemas(ctx)
	run := runRef{prefix, schemas[prefix].Run}
	if err != nil || run.ID == "" {
		return client.MigrationRun{}, cmp.Or(err, noSchema(prefix))
	}
	for {
		record, err := s.progress(ctx, run)
		if err == nil && record.State == client.MigrationRunning {
			record.State, record.Reason = client.MigrationStopped, "an operator ended it"
			err = s.save(ctx, run, record)
		}
		if err == nil {
			return record.MigrationRun, s.settle(ctx, run, record.Whole)
		} else if !errors.Is(err, bucket.ErrConflict) {
			return client.MigrationRun{}, err
		}
	}
}

// Forget leaves a prefix with no schema.
func (s *Service) Forget(ctx context.Context, prefix string) error {
	schemas, err := s.policy.FreshSchemas(ctx)
	run := runRef{prefix, schemas[prefix].Run}
	if err != nil || run.ID == "" {
		return cmp.Or(err, noSchema(prefix))
	}
	err = s.policy.EditSchemas(ctx, func(schemas map[string]policy.Schema) error {
		delete(schemas, prefix)
		return nil
	})
	if err == nil {
		s.tidy(ctx, prefix)
	}
	return err
}

// Cards returns the summary on the card of each object under a prefix. One that has none has nil.
type Cards func(ctx context.Context, prefix string) (map[string]*archive.Migration, error)

// Schemas describes those whose prefix begins with a text, or that it begins with.
func (s *Service) Schemas(ctx context.Context, text string, cards Cards) ([]client.Schema, error) {
	schemas, err := s.policy.FreshSchemas(ctx)
	if err != nil {
		return nil, err
	}
	all := []client.Schema{}
	for _, prefix := range slices.Sorted(maps.Keys(schemas)) {
		if !strings.HasPrefix(prefix, text) && !strings.HasPrefix(text, prefix) {
			continue
		}
		run, described := runRef{prefix, schemas[prefix].Run}, client.Schema{Prefix: prefix}
		if p, err := s.plan(ctx, run); err == nil {
			described.Newborn = p.nameAt(schemas[prefix].Newborn)
		} else if call.HasCode(err, call.CodeUnavailable) {
			return nil, err
		}
		if described.Run, err = s.describe(ctx, run); err != nil {
			return nil, err
		}
		found, err := cards(ctx, max(prefix, text))
		if err != nil {
			return nil, err
		}
		described.Versions, described.Failures = tally(found)
		all = append(all, described)
	}
	return all, nil
}

func tally(cards map[string]*archive.Migration) (versions []client.SchemaVersion, failures []client.ObjectFailure) {
	type version struct {
		number int
		name   string
	}
	counts := map[version]client.SchemaVersion{}
	versions, failures = []client.SchemaVersion{}, []client.ObjectFailure{}
	for _, name := range slices.Sorted(maps.Keys(cards)) {
		m := cmp.Or(cards[name], &archive.Migration{})
		v := counts[version{m.Number, m.Name}]
		if v.Name, v.Objects = m.Name, v.Objects+1; m.Error != "" {
			v.Failed++
			failures = append(failures, client.ObjectFailure{Name: name, Message: m.Error})
		}
		counts[version{m.Number, m.Name}] = v
	}
	for _, v := range slices.SortedFunc(maps.Keys(counts), func(a, b version) int { return cmp.Or(cmp.Compare(b.number, a.number), cmp.Compare(b.name, a.name)) }) {
		versions = append(versions, counts[v])
	}
	return versions, failures
}
