package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/coveydb/covey/client"
)

// The counts of migrations.
const (
	runsFinished    = "commands finished"
	runsKilled      = "commands killed"
	runsUnavailable = "commands that gave up"
	filesOffered    = "files"
	tenantsMigrated = "objects that finished commands migrated"
	tenantsMade     = "new objects"
)

// firstMigration leaves a parent and a child with the token 0, so that a tenant that nobody writes to has rows to lose.
const firstMigration = `
	CREATE TABLE applied (id INTEGER PRIMARY KEY, number);
	CREATE TABLE parents (id INTEGER PRIMARY KEY, token);
	CREATE TABLE children (parent NOT NULL REFERENCES parents (id) ON DELETE CASCADE, token);
	INSERT INTO parents VALUES (0, 0);
	INSERT INTO children VALUES (0, 0);`

// rebuild deletes every child if it runs with foreign keys on.
const rebuild = `
	PRAGMA foreign_keys=OFF;
	CREATE TABLE new_parents (id INTEGER PRIMARY KEY, token, since_%d);
	INSERT INTO new_parents (id, token) SELECT id, token FROM parents;
	DROP TABLE parents;
	ALTER TABLE new_parents RENAME TO parents;
	PRAGMA foreign_keys=ON;`

// migrations returns the first so many. All but the first would run twice with no error, and leave two rows.
func migrations(count int64) (all []client.Migration) {
	for n := int64(1); n <= count; n++ {
		var sql string
		if n == 1 {
			sql = firstMigration
		} else if n%3 == 0 {
			sql = fmt.Sprintf(rebuild, n)
		}
		all = append(all, client.Migration{Name: fmt.Sprintf("%04d_step", n), SQL: fmt.Sprintf("%s\nINSERT INTO applied (number) VALUES (%d);", sql, n)})
	}
	return all
}

// keepMigrating is an operator who adds a file after each command that finishes, and now and then after one that does not.
func (d *drill) keepMigrating(stop context.Context) {
	for finished := true; stop.Err() == nil; sleep(stop, rand.N(time.Second)) {
		if d.load.resting.Load() {
			continue
		}
		if finished || rand.N(4) == 0 {
			d.offered++
		}
		patience := 2 * d.load.patience
		if rand.N(2) == 0 {
			patience = rand.N(500 * time.Millisecond)
		}
		ctx, kill := context.WithTimeout(stop, patience)
		finished = d.migrate(ctx) == nil
		if kill(); finished {
			ctx, cancel := context.WithTimeout(stop, d.load.patience)
			_ = d.survey(ctx, tenantPrefix)
			cancel()
		}
	}
}

// migrate is one command.
func (d *drill) migrate(ctx context.Context) error {
	var run client.MigrationRun
	err := d.load.record(&operation{Via: "driver", Object: tenantPrefix, Kind: opMigrate, Value: d.offered}, func() (err error) {
		run, err = d.driver.Admin().Migrate(ctx, tenantPrefix, migrations(d.offered), client.MigrateOptions{})
		return causeOf(run, err)
	})
	d.note("migration to %d: run %q is %s, with %d of %d migrated; %v", d.offered, run.ID, run.State, run.Migrated, run.Total, err)
	switch {
	case err == nil:
		d.tally(d.report.migrations, runsFinished, 1)
		d.tally(d.report.migrations, tenantsMigrated, run.Migrated)
	case ctx.Err() != nil:
		d.tally(d.report.migrations, runsKilled, 1)
	default:
		d.tally(d.report.migrations, runsUnavailable, 1)
	}
	return err
}

// outOfReach are the codes of an object that a run could not reach, or lost on the way.
var outOfReach = []string{client.CodeUnavailable, client.CodeOutcomeUnknown, client.CodeStreamExpired}

// replacedRun is why a run ends when a command that was killed reaches its node late.
const replacedRun = "another command has replaced it"

// causeOf makes UNAVAILABLE of what faults may do to a command. Any other error keeps its code, or its object's.
func causeOf(run client.MigrationRun, err error) error {
	for _, f := range run.Failures {
		if !slices.Contains(outOfReach, f.Code) {
			return &client.Error{Code: f.Code, Message: f.Name + ": " + f.Message}
		}
	}
	if code := client.ErrorCode(err); code == client.CodeExists || code == client.CodeIncomplete && (len(run.Failures) > 0 || run.Reason == replacedRun) {
		return &client.Error{Code: client.CodeUnavailable, Message: fmt.Sprint(err, run.Failures)}
	}
	return err
}

// finishMigrating brings the tenants of the healed cluster to one more migration, and returns their final states.
func (d *drill) finishMigrating(ctx context.Context) (final map[string]*tenantState, err error) {
	d.offered++
	d.tally(d.report.migrations, filesOffered, int(d.offered))
	if err := persist(ctx, "finish a migration", d.migrate); err != nil {
		return nil, err
	}
	if err := persist(ctx, "read every tenant", func(ctx context.Context) error { return d.survey(ctx, tenantPrefix) }); err != nil {
		return nil, err
	}
	final = map[string]*tenantState{}
	for _, name := range d.tenants.names(false) {
		err := persist(ctx, "write to "+name, func(ctx context.Context) (err error) {
			if err = d.writeTenant(ctx, name); err == nil {
				final[name], err = d.readTenant(ctx, name)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return final, nil
}
