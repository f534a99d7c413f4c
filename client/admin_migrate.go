package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

// The states of a [MigrationRun].
const (
	MigrationRunning = "running"
	// MigrationDone means that it has reached every object that it was to reach. Some may have failed.
	MigrationDone = "done"
	// MigrationStopped means that failures, an operator or another run ended it early.
	MigrationStopped = "stopped"
)

const (
	// followFor is how long Migrate tries to find its run again after it has lost its node.
	followFor   = time.Minute
	followPause = 250 * time.Millisecond
)

// MigrateOptions adjusts [Admin.Migrate].
type MigrateOptions struct {
	// Baseline adopts what Drizzle or Prisma has recorded as applied in an object.
	Baseline bool `json:"baseline,omitempty"`
	// BaselineAt takes an object that has tables but no record to have every migration up to the one of this name.
	BaselineAt string `json:"baseline_at,omitempty"`
	// Canary migrates only so many objects. The others, and new ones, stay as they are.
	Canary int `json:"canary,omitempty"`
	// MaxFailures is how many objects may fail before the run stops.
	MaxFailures int `json:"max_failures,omitempty"`
	// Rate is the most objects a second, if that is to be less than the cluster allows.
	Rate float64 `json:"rate,omitempty"`
	// DryRun rehearses on a copy of each object, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Progress, unless nil, is told how many objects are done.
	Progress func(done, total int) `json:"-"`
}

// MigrationRun is one pass of migrations over the objects under a prefix.
type MigrationRun struct {
	// ID is empty for a dry run.
	ID    string `json:"id,omitempty"`
	State string `json:"state"`
	// Reason says why it stopped.
	Reason string `json:"reason,omitempty"`
	// Target is the name of the last migration.
	Target string `json:"target"`
	// Canaries are the only objects that it visits, if there are any.
	Canaries []string `json:"canaries,omitempty"`
	// Done of Total objects have been migrated, needed nothing, or have failed.
	Done     int             `json:"done"`
	Total    int             `json:"total"`
	Migrated int             `json:"migrated"`
	Failures []ObjectFailure `json:"failures"`
	Warnings []string        `json:"warnings,omitempty"`
}

// Migrate makes migrations the schema of every object whose name begins with prefix, now and
// later, and waits for the run. That goes on in the cluster if ctx ends; the same call joins it again.
// If the run stopped, or any object failed, the error is [CodeIncomplete], and comes with the run.
func (a Admin) Migrate(ctx context.Context, prefix string, migrations []Migration, options MigrateOptions) (MigrationRun, error) {
	request := underPrefix(http.MethodPost, prefix, "/migrate")
	request.json = struct {
		Migrations []Migration `json:"migrations"`
		MigrateOptions
	}{migrations, options}
	request.harmless = options.DryRun
	f := follower{progress: options.Progress}
	err := f.follow(ctx, a, request)
	for f.id != "" && mayComeBack(err) && time.Since(f.heard) < followFor && clock.Sleep(ctx, clock.Real, followPause) {
		err = f.follow(ctx, a, underPrefix(http.MethodGet, prefix, "/runs/"+url.PathEscape(f.id)))
	}
	switch run := f.run; {
	case err != nil:
		return run, err
	case run.State == MigrationStopped:
		return run, &Error{Code: CodeIncomplete, Message: "the run stopped: " + run.Reason}
	case len(run.Failures) > 0:
		return run, &Error{Code: CodeIncomplete, Message: fmt.Sprintf("%d of %d objects failed", len(run.Failures), run.Total)}
	}
	return f.run, nil
}

func mayComeBack(err error) bool {
	return ErrorCode(err) == CodeUnavailable || ErrorCode(err) == CodeOutcomeUnknown
}

// follower reads a run's lines, from one node or several in turn.
type follower struct {
	progress func(done, total int)
	id       string
	heard    time.Time
	run      MigrationRun
}

func (f *follower) follow(ctx context.Context, a Admin, request adminRequest) error {
	type line struct {
		MigrationRun
		failureLine
	}
	silent := func(err error) error {
		return request.unanswered(ctx, fmt.Errorf("the node stopped answering: %w", err))
	}
	return followLines(ctx, a, request, silent, func(l line) bool {
		if f.run, f.id, f.heard = l.MigrationRun, l.ID, time.Now(); l.State == MigrationRunning && f.progress != nil {
			f.progress(l.Done, l.Total)
		}
		return l.State != MigrationRunning
	})
}

// StopMigration ends the run that is under way for a prefix, if there is one, and returns the newest run.
func (a Admin) StopMigration(ctx context.Context, prefix string) (run MigrationRun, err error) {
	err = a.call(ctx, underPrefix(http.MethodPost, prefix, "/stop"), &run)
	return run, err
}

// ForgetSchema leaves a prefix with no schema. Its objects keep their tables and their records.
func (a Admin) ForgetSchema(ctx context.Context, prefix string) error {
	return a.call(ctx, underPrefix(http.MethodDelete, prefix, "/schema"), nil)
}

// Schema is how far the objects under a prefix have been migrated.
type Schema struct {
	Prefix string `json:"prefix"`
	// Newborn is the last migration that a new object gets, if it gets any.
	Newborn string `json:"newborn"`
	// Run is the newest.
	Run MigrationRun `json:"run"`
	// Versions has the newest first.
	Versions []SchemaVersion `json:"versions"`
	// Failures are the objects whose last migration failed, in whichever run.
	Failures []ObjectFailure `json:"failures"`
}

// SchemaVersion counts the objects that have the same last migration.
type SchemaVersion struct {
	// Name is empty for those that have none.
	Name    string `json:"name"`
	Objects int    `json:"objects"`
	// Failed is how many of them could not go further.
	Failed int `json:"failed"`
}

// Schemas describes those of the prefixes that begin with prefix, or that it begins with. It wakes no object.
func (a Admin) Schemas(ctx context.Context, prefix string) ([]Schema, error) {
	var answer struct{ Schemas []Schema }
	err := a.call(ctx, adminRequest{method: http.MethodGet, path: "/schemas", query: url.Values{"prefix": {prefix}}}, &answer)
	return answer.Schemas, err
}
