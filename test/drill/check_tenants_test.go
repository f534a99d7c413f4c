package main

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

// Each history is one operation after another, unless one has its own end.
func TestTenantChecks(t *testing.T) {
	type ops = []operation
	type numbers = []int64
	saw := func(s tenantState) operation {
		return operation{Object: "t", Kind: opTenantRead, Tenant: &s, Outcome: done}
	}
	at := func(applied ...int64) operation { return saw(tenantState{applied, applied, numbers{0}, numbers{0}}) }
	holds := func(tokens ...int64) operation { return saw(tenantState{numbers{1}, numbers{1}, tokens, tokens}) }
	write := func(token int64, o outcome) operation {
		return operation{Object: "t", Kind: opTenantWrite, Value: token, Outcome: o}
	}
	migrate := func(to int64, o outcome) operation {
		return operation{Object: tenantPrefix, Kind: opMigrate, Value: to, Outcome: o}
	}
	slow := func(op operation) operation { op.End = time.Hour; return op }
	elsewhere := func(op operation) operation { op.Object = "u"; return op }

	for name, c := range map[string]struct {
		history ops
		want    string
	}{
		"all of a finished run":           {history: ops{migrate(2, done), at(1, 2)}},
		"part of an unfinished run":       {history: ops{migrate(3, unknown), at(1), migrate(3, refused), at(1, 2), slow(migrate(3, done)), at(1, 2)}},
		"one tenant ahead of another":     {history: ops{elsewhere(at(1, 2)), elsewhere(write(5, done)), at(1)}},
		"part of a finished run":          {history: ops{migrate(2, done), at(1)}, want: missingMigration},
		"a migration that is undone":      {history: ops{at(1, 2), at(1)}, want: missingMigration},
		"a migration that ran twice":      {history: ops{at(1, 2, 2)}, want: wrongMigrations},
		"a migration that was skipped":    {history: ops{at(1, 3)}, want: wrongMigrations},
		"a migration with no record":      {history: ops{saw(tenantState{numbers{1, 2}, numbers{1}, numbers{0}, numbers{0}})}, want: wrongMigrations},
		"a record with no migration":      {history: ops{saw(tenantState{numbers{1}, numbers{1, 2}, numbers{0}, numbers{0}})}, want: wrongMigrations},
		"writes of every outcome":         {history: ops{write(5, done), write(6, unknown), write(7, unknown), write(8, refused), slow(write(9, done)), holds(0, 5, 7)}},
		"a write that is missing":         {history: ops{write(5, done), holds(0)}, want: missingRow},
		"a write that ran twice":          {history: ops{write(5, done), holds(0, 5, 5)}, want: duplicateWrite},
		"a refused write that ran":        {history: ops{write(5, refused), holds(0, 5)}, want: refusedWriteRan},
		"a rebuild that deletes children": {history: ops{saw(tenantState{numbers{1}, numbers{1}, numbers{0}, nil})}, want: missingRow},
		"a rebuild that deletes all rows": {history: ops{holds()}, want: missingRow},
	} {
		t.Run(name, func(t *testing.T) {
			var history []*operation
			for i, op := range c.history {
				op.Start, op.End = time.Duration(2*i), max(op.End, time.Duration(2*i+1))
				if op.Outcome == refused {
					op.Code = client.CodeUnavailable
				}
				history = append(history, &op)
			}
			found := problems{}
			found.check(history, nil, t.TempDir())
			if got := slices.Collect(maps.Keys(found)); c.want == "" && len(got) > 0 || c.want != "" && !slices.Equal(got, []string{c.want}) {
				t.Errorf("found %v, want %q", found, c.want)
			}
		})
	}
}

func TestARunMayStopOnlyForWantOfItsObjects(t *testing.T) {
	failed := func(codes ...string) (run client.MigrationRun) {
		for _, code := range codes {
			run.Failures = append(run.Failures, client.ObjectFailure{Name: "t", Code: code})
		}
		return run
	}
	for name, c := range map[string]struct {
		run     client.MigrationRun
		code    string
		allowed bool
	}{
		"objects out of reach":     {failed(client.CodeUnavailable, client.CodeOutcomeUnknown), client.CodeIncomplete, true},
		"a run that was replaced":  {client.MigrationRun{Reason: replacedRun}, client.CodeIncomplete, true},
		"a race of two commands":   {failed(), client.CodeExists, true},
		"a SQL error among others": {failed(client.CodeUnavailable, "SQLITE_ERROR"), client.CodeIncomplete, false},
		"a SQL error, then a kill": {failed("SQLITE_ERROR"), client.CodeOutcomeUnknown, false},
		"a stop for another cause": {client.MigrationRun{Reason: "its plan is damaged"}, client.CodeIncomplete, false},
		"files that are refused":   {failed(), client.CodeBadRequest, false},
	} {
		h, found := &history{}, problems{}
		h.end(&operation{Kind: opMigrate}, causeOf(c.run, &client.Error{Code: c.code}))
		if found.checkAnswers(h.operations); c.allowed != (len(found) == 0) {
			t.Errorf("%s: found %v", name, found)
		}
	}
}
