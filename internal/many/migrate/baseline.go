package migrate

import (
	"context"
	"slices"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
)

// tool is another program that records migrations in a database.
type tool struct {
	name, table string
	// applied selects the SHA-256 of each migration's file. unfinished, unless empty, selects the names of those that failed halfway.
	applied, unfinished string
}

var tools = []tool{
	{"Drizzle", "__drizzle_migrations", "SELECT hash FROM __drizzle_migrations", ""},
	{
		"Prisma", "_prisma_migrations",
		"SELECT checksum FROM _prisma_migrations WHERE finished_at IS NOT NULL AND rolled_back_at IS NULL",
		"SELECT migration_name FROM _prisma_migrations WHERE finished_at IS NULL AND rolled_back_at IS NULL",
	},
}

// adopt records, without running them, the scripts that the object has had by other means.
func (p *patient) adopt(ctx context.Context) error {
	count, err := p.alreadyHas(ctx)
	if err != nil || count <= len(p.applied) {
		return err
	}
	s, scripts := p.session(), p.plan.scripts[len(p.applied):count]
	opening := p.begin(scripts, 1)
	_, err = s.Run(ctx, append(opening, visit.SQL("COMMIT"))...)
	if s.Close(ctx); err == nil {
		p.committed(scripts...)
	}
	return explain("the baseline", p.overtaken(ctx, err, len(opening)))
}

func (p *patient) ownTables() []string {
	return slices.DeleteFunc(slices.Clone(p.tables), func(table string) bool {
		return table == RecordTable || slices.ContainsFunc(tools, func(t tool) bool { return t.table == table })
	})
}

func (p *patient) alreadyHas(ctx context.Context) (count int, err error) {
	if len(p.applied) > 0 && !p.plan.Baseline {
		return 0, nil
	}
	ownTables := p.ownTables()
	if len(p.applied) == 0 && p.plan.baselineAt > 0 && len(ownTables) > 0 && !p.plan.Baseline {
		return p.plan.baselineAt, nil
	}
	for _, t := range tools {
		if slices.Contains(p.tables, t.table) && count == 0 {
			if count, err = p.appliedBy(ctx, t); err != nil {
				return 0, err
			}
		}
	}
	if count+len(p.applied) == 0 && len(ownTables) > 0 {
		count = p.plan.baselineAt
	}
	return count, nil
}

// appliedBy returns how many of the first scripts a tool has applied, and fails unless that is all that it has.
func (p *patient) appliedBy(ctx context.Context, t tool) (int, error) {
	s := p.session()
	defer s.Close(ctx)
	values, err := s.Values(ctx, t.applied)
	var unfinished []*call.Value
	if err == nil && t.unfinished != "" {
		unfinished, err = s.Values(ctx, t.unfinished)
	}
	if err != nil {
		return 0, explain("its table "+t.table+" cannot be read", err)
	}
	hashes := texts(values)
	total, matched := len(hashes), 0
	for _, script := range p.plan.scripts[:min(total, len(p.plan.scripts))] {
		i := slices.IndexFunc(hashes, func(h string) bool { return slices.Contains(script.toolHashes, h) })
		if i < 0 {
			break
		}
		hashes, matched = slices.Delete(hashes, i, i+1), matched+1
	}
	switch {
	case !p.plan.Baseline && matched > 0:
		return 0, refuse("%s has migrated it up to %s: adopt that with --baseline", t.name, p.plan.nameAt(matched))
	case !p.plan.Baseline, total <= len(p.applied) && len(p.applied) > 0:
		return 0, nil
	case len(unfinished) > 0:
		return 0, refuse("%s has left %s half applied: settle that with `prisma migrate resolve` first", t.name, unfinished[0].GetBytes())
	case matched == len(p.plan.scripts) && matched < total:
		return 0, refuse("%s has applied %d migrations to it, and there are only %d", t.name, total, matched)
	case matched < total:
		return 0, refuse("%s has changed since %s applied it, or was skipped: put it back as it was, or use --baseline-at alone", p.plan.scripts[matched].name, t.name)
	}
	return matched, nil
}
