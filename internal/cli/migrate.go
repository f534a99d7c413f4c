package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

type migration struct {
	*adminCommand
	options              client.MigrateOptions
	prefix               string
	status, stop, forget bool
	files                []client.Migration
}

func migrateCommand() *cobra.Command {
	m := &migration{adminCommand: newAdminCommand(&cobra.Command{
		Use:   "migrate [DIR] --prefix PREFIX",
		Short: "Make a folder of migrations the schema of many objects",
		Long: `Make DIR the schema of every object whose name begins with PREFIX, now and later. DIR has
numbered .sql files, or is a folder that Drizzle or Prisma wrote.

Each migration is one transaction, once for each object. The cluster does the work, and
goes on if this command ends: run it again to follow the run, or to try what has failed.
An object that fails stays whole at its old version, and makes the exit status 1.`,
		Example: `  covey migrate --prefix tenant- ./migrations --dry-run
  covey migrate --prefix tenant- ./migrations --canary 10
  covey migrate --prefix tenant- ./migrations
  covey migrate --status`,
	})}
	flags := m.Flags()
	m.addNameFlag(&m.prefix, "prefix", "the objects whose names begin with `PREFIX`", call.NamePrefix)
	flags.BoolVar(&m.options.DryRun, "dry-run", false, "rehearse on a copy of each object, and change nothing")
	flags.IntVar(&m.options.Canary, "canary", 0, "migrate `N` objects, and leave the others and new ones as they are")
	flags.IntVar(&m.options.MaxFailures, "max-failures", 0, "go on until more than `N` objects have failed")
	flags.BoolVar(&m.options.Baseline, "baseline", false, "adopt what Drizzle or Prisma has already applied to an object")
	flags.StringVar(&m.options.BaselineAt, "baseline-at", "", "take an object with tables but no record to have the migrations up to `NAME`")
	flags.Float64Var(&m.options.Rate, "rate", 0, "migrate at most `N` objects a second")
	flags.BoolVar(&m.status, "status", false, "count the objects by version")
	flags.BoolVar(&m.stop, "stop", false, "end the run that is under way")
	flags.BoolVar(&m.forget, "forget", false, "leave the prefix with no schema; its objects stay as they are")
	m.MarkFlagsMutuallyExclusive("status", "stop", "forget")
	m.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	m.PreRunE = func(_ *cobra.Command, args []string) error { return m.prepare(args) }
	return m.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		switch {
		case m.status:
			return m.showStatus(ctx, admin)
		case m.stop:
			run, err := admin.StopMigration(ctx, m.prefix)
			if err != nil {
				return err
			}
			return m.printRun(run)
		case m.forget:
			return m.forgetSchema(ctx, admin)
		}
		return m.run(ctx, admin)
	})
}

func (m *migration) prepare(args []string) (err error) {
	switch alone := m.status || m.stop || m.forget; {
	case m.prefix == "" && !m.status:
		return errors.New("say which objects, as in: covey migrate --prefix tenant- DIR")
	case m.status && len(args) > 0:
		return nil // the same command line, with --status added
	case alone && (len(args) > 0 || m.options.DryRun):
		return errors.New("--stop and --forget take no DIR, and no --dry-run")
	case alone:
		return nil
	case len(args) == 0:
		return errors.New("DIR is missing (usage: covey " + m.Use + ")")
	case m.Flags().Changed("canary") && m.options.Canary < 1:
		return errors.New("--canary is at least 1")
	}
	if m.files, err = client.ReadMigrations(os.DirFS(args[0])); err != nil {
		return fmt.Errorf("%s: %s", printable(args[0]), printable(err.Error()))
	}
	return nil
}

func (m *migration) run(ctx context.Context, admin client.Admin) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	shown, stage := m.newProgress(), "migrating"
	if m.options.DryRun {
		stage = "rehearsing"
	}
	shown.wait("checking the migrations")
	m.options.Progress = shown.itemsOrLines(stage)
	run, err := admin.Migrate(ctx, m.prefix, m.files, m.options)
	shown.end()
	switch code := client.ErrorCode(err); {
	case err == nil || code == client.CodeIncomplete:
		return errors.Join(m.printRun(run), err)
	case run.ID != "" && ctx.Err() != nil:
		return fmt.Errorf("interrupted, but the run goes on in the cluster: run this again to follow it, or end it with `covey migrate --prefix %s --stop`", m.prefix)
	case run.ID != "":
		return fmt.Errorf("%s\nThe run goes on in the cluster: run this again to follow it", printable(err.Error()))
	}
	return errors.New(printable(err.Error()))
}

func (m *migration) printRun(run client.MigrationRun) error {
	for _, warning := range run.Warnings {
		m.warn(warning)
	}
	for _, f := range run.Failures {
		fmt.Fprintln(m.ErrOrStderr(), printable(f.Name+": "+f.Message))
	}
	return m.print(run, func(w io.Writer) { fmt.Fprintln(w, m.summary(run)) })
}

func (m *migration) summary(run client.MigrationRun) string {
	run.Target = printable(run.Target)
	current, failed := run.Done-run.Migrated-len(run.Failures), len(run.Failures)
	switch {
	case m.options.DryRun:
		return fmt.Sprintf("Dry run to %s on %s: %d would be migrated, %d need nothing, %d would fail. Nothing was changed.",
			run.Target, count(run.Total, "object"), run.Migrated, current, failed)
	case run.Total == 0 && m.options.Canary == 0 && !m.stop:
		return fmt.Sprintf("No object's name begins with %s yet. New ones will be born at %s.", m.prefix, run.Target)
	}
	text := fmt.Sprintf("Migrated %s to %s; %d needed nothing, %d failed", count(run.Migrated, "object"), run.Target, current, failed)
	if left := run.Total - run.Done; left > 0 {
		text += fmt.Sprintf(", %d not reached", left)
	}
	if m.stop {
		return "No run is under way now. The last one: " + text + "."
	} else if len(run.Canaries) > 0 {
		return text + ".\nCanaries: " + someOf(run.Canaries) + ". The others, and new ones, wait for a run without --canary."
	}
	return text + "."
}

func (m *migration) forgetSchema(ctx context.Context, admin client.Admin) error {
	if err := m.confirm("forget the schema of %s, so that its new objects are born empty", m.prefix); err != nil {
		return err
	}
	if err := admin.ForgetSchema(ctx, m.prefix); err != nil {
		return err
	}
	return m.say(map[string]any{"prefix": m.prefix, "forgotten": true}, "The prefix %s has no schema now. Its objects are as they were.", m.prefix)
}

func (m *migration) showStatus(ctx context.Context, admin client.Admin) error {
	schemas, err := admin.Schemas(ctx, m.prefix)
	if err != nil {
		return err
	} else if len(schemas) == 0 && m.prefix != "" {
		return fmt.Errorf("the prefix %s has no schema", m.prefix)
	}
	return m.print(map[string]any{"schemas": schemas}, func(w io.Writer) {
		if len(schemas) == 0 {
			fmt.Fprintln(w, "No prefix has a schema.")
		}
		for i, schema := range schemas {
			if i > 0 {
				fmt.Fprintln(w)
			}
			printSchema(w, schema)
		}
	})
}

func printSchema(w io.Writer, s client.Schema) {
	const none, mostFailures = "(none)", 20
	run := fmt.Sprintf("to %s: %s, %d of %d objects", s.Run.Target, s.Run.State, s.Run.Done, s.Run.Total)
	if len(s.Run.Canaries) > 0 {
		run += ", as canaries"
	}
	if s.Run.Reason != "" {
		run += " (" + s.Run.Reason + ")"
	}
	t := newTable(w)
	t.row("prefix", s.Prefix)
	t.row("last run", run)
	t.row("new objects", cmp.Or(s.Newborn, none))
	t.row()
	t.row("VERSION", "OBJECTS", "FAILED")
	for _, v := range s.Versions {
		t.row(cmp.Or(v.Name, none), v.Objects, v.Failed)
	}
	t.Flush()
	for _, f := range s.Failures[:min(len(s.Failures), mostFailures)] {
		fmt.Fprintln(w, printable(f.Name+": "+f.Message))
	}
	if more := len(s.Failures) - mostFailures; more > 0 {
		fmt.Fprintf(w, "And %d more: --json has them all.\n", more)
	}
}
