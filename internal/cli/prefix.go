package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// reasonExported is for an object whose file is there already.
const reasonExported = "exported"

// prefixCommand is the form of a command that takes --prefix in place of NAME.
type prefixCommand struct {
	*adminCommand
	prefix string
	dryRun bool
}

func (c *adminCommand) addPrefixFlags(usage string) *prefixCommand {
	p := &prefixCommand{adminCommand: c}
	c.addNameFlag(&p.prefix, "prefix", "in place of NAME: every object whose name starts with this `PREFIX`", call.NamePrefix)
	c.Flags().BoolVar(&p.dryRun, "dry-run", false, "with --prefix: only list what would be touched")
	c.showYesFlag()
	c.use = func() string {
		if p.given() {
			return usage
		}
		return c.Use
	}
	return p
}

func (p *prefixCommand) given() bool { return p.prefix != "" }

// check is for the form with a NAME.
func (p *prefixCommand) check(args []string) error {
	if p.given() {
		return nil
	}
	if p.dryRun {
		return errors.New("--dry-run needs --prefix")
	}
	_, err := call.ObjectName(args[0])
	return err
}

// prefixJob is what one command does with a prefix.
type prefixJob struct {
	// verb, doing and did are as in "delete", "deleting" and "Deleted".
	verb, doing, did string
	// detail follows the objects in a sentence, and consequence follows that in the question.
	detail, consequence string
	at                  time.Time
	// arguments are those that the command needs again to resume, beside --prefix and --at.
	arguments []string
	// mayFindNothing is set if a prefix with no objects is the very aim, and no sign of a typo.
	mayFindNothing bool
	order          func(context.Context, client.Selection) (client.PrefixResult, error)
	// undoable is set if one restore of the prefix undoes the job.
	undoable bool
}

// run lists what the job would touch, asks, and has exactly that done.
func (p *prefixCommand) run(ctx context.Context, job prefixJob) error {
	var plan client.PrefixResult
	if err := p.await("listing", func() (err error) { plan, err = job.order(ctx, client.Selection{DryRun: true}); return err }); err != nil {
		return err
	}
	if len(plan.Objects) == 0 && !job.mayFindNothing {
		return fmt.Errorf("there is nothing to %s: no object's name begins with %q", job.verb, p.prefix)
	}
	if !job.at.IsZero() && !slices.ContainsFunc(plan.Objects, func(o client.Outcome) bool { return o.Reason != client.ReasonAbsent }) {
		return fmt.Errorf("there is nothing to %s: no object of %s existed at %s", job.verb, p.prefix, timeText(job.at))
	}
	names := plan.Names(client.StatePlanned)
	if p.dryRun {
		return p.report(job, plan, nil)
	}
	listOutcomes(p.ErrOrStderr(), job, plan.Objects)
	if len(names) == 0 {
		return p.report(job, plan, nil)
	}
	if err := p.confirm("%s %s%s%s", job.verb, count(len(names), "object"), job.detail, job.consequence); err != nil {
		return err
	}

	// Only now, or Ctrl-C would not end the question.
	ctx, stop := interruptible(ctx)
	defer stop()
	shown, seen := p.newProgress(), 0
	advance := shown.itemsOrLines(job.doing)
	advance(0, len(names))
	result, err := job.order(ctx, client.Selection{Names: names, Progress: func(client.Outcome) { seen++; advance(seen, len(names)) }})
	shown.end()
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	listOutcomes(p.ErrOrStderr(), job, slices.DeleteFunc(slices.Clone(result.Objects), func(o client.Outcome) bool { return o.State == client.StateDone }))
	warned := map[string]bool{}
	for _, o := range result.Objects {
		// One that is about a single object has its name.
		if !warned[o.Warning] {
			p.warn(o.Warning)
		}
		warned[o.Warning] = true
		if i, found := slices.BinarySearchFunc(plan.Objects, o.Name, func(o client.Outcome, name string) int { return strings.Compare(o.Name, name) }); found {
			plan.Objects[i] = o
		}
	}
	plan.Warning = result.Warning
	p.warn(plan.Warning)
	return p.report(job, plan, err)
}

func listOutcomes(w io.Writer, job prefixJob, outcomes []client.Outcome) {
	t := newTable(w)
	for _, o := range outcomes {
		switch {
		case o.State == client.StateFailed:
			t.row(o.Name, "failed: "+o.Message)
		case o.State != client.StateSkipped:
			t.row(o.Name, job.verb)
		case o.Reason == client.ReasonRestored:
			t.row(o.Name, "skipped: it has been restored to that time already; to do so again, change the time by a microsecond")
		case o.Reason == client.ReasonReused:
			t.row(o.Name, "skipped: a newer object took its name; fork it with --at to get the old one")
		case o.Reason == reasonExported:
			t.row(o.Name, "skipped: its file is there already, and --force would overwrite it")
		case job.at.IsZero():
			t.row(o.Name, "skipped: it is gone")
		default:
			t.row(o.Name, "skipped: it did not exist at that time")
		}
	}
	t.Flush()
}

// report prints the result. The error that it returns says how to go on.
func (p *prefixCommand) report(job prefixJob, result client.PrefixResult, stopped error) error {
	planned, done := len(result.Names(client.StatePlanned)), len(result.Names(client.StateDone))
	skipped, failed := len(result.Names(client.StateSkipped)), result.Names(client.StateFailed)
	value := struct {
		Prefix string    `json:"prefix"`
		At     time.Time `json:"at,omitzero"`
		DryRun bool      `json:"dry_run"`
		client.PrefixResult
	}{p.prefix, job.at, p.dryRun, result}
	err := p.print(value, func(w io.Writer) {
		if p.dryRun {
			listOutcomes(w, job, result.Objects)
			fmt.Fprintf(w, "Would %s %s%s", job.verb, count(planned, "object"), job.detail)
		} else {
			fmt.Fprintf(w, "%s %s%s", job.did, count(done, "object"), job.detail)
		}
		if skipped > 0 {
			fmt.Fprintf(w, "; %d skipped", skipped)
		}
		if fmt.Fprintln(w, "."); job.undoable && done > 0 {
			fmt.Fprintln(w, "To undo that:", p.again("restore", time.Time{}, deletedSince(earliestUndo(result.Objects))...))
		}
	})
	switch {
	case stopped != nil:
		return fmt.Errorf("%w, with %s not known to be done\nTo resume: %s", stopped, count(planned+len(failed), "object"), p.again(job.verb, job.at, job.arguments...))
	case len(failed) > 0 && p.dryRun:
		return fmt.Errorf("%s would fail: %s", count(len(failed), "object"), someOf(failed))
	case len(failed) > 0:
		return fmt.Errorf("%s failed: %s\nTo resume: %s", count(len(failed), "object"), someOf(failed), p.again(job.verb, job.at, job.arguments...))
	}
	return err
}

func earliestUndo(outcomes []client.Outcome) (at time.Time) {
	for _, o := range outcomes {
		if !o.UndoAt.IsZero() && (at.IsZero() || o.UndoAt.Before(at)) {
			at = o.UndoAt
		}
	}
	return at
}

func someOf(names []string) string {
	const most = 5
	if len(names) > most {
		return printable(strings.Join(names[:most], ", ")) + ", ..."
	}
	return printable(strings.Join(names, ", "))
}

// again spells a command for the same prefix and cluster. The time is exact, since a resumed restore goes by it.
func (p *prefixCommand) again(verb string, at time.Time, arguments ...string) string {
	words := []string{"covey", verb, "--prefix", p.prefix}
	if !at.IsZero() {
		words = append(words, "--at", at.UTC().Format(time.RFC3339Nano))
	}
	if p.remote.url != "" {
		words = append(words, "--url", p.remote.url)
	}
	if p.remote.ca != "" {
		words = append(words, "--ca", p.remote.ca)
	}
	words = append(words, arguments...)
	for i, word := range words {
		if strings.ContainsAny(word, " \t\n\"'`$&|;<>()[]{}*?!#~\\") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func (p *prefixCommand) delete(ctx context.Context, admin client.Admin, options client.DeleteOptions) error {
	job := prefixJob{verb: "delete", doing: "deleting", did: "Deleted", mayFindNothing: true, undoable: !options.Purge}
	job.order = func(ctx context.Context, selection client.Selection) (client.PrefixResult, error) {
		return admin.DeletePrefix(ctx, p.prefix, selection, options)
	}
	if options.Purge {
		job.detail, job.consequence, job.arguments = " with all history", ", for good", []string{"--purge"}
	}
	if options.Revoke {
		job.consequence += ", and revoke every token that names one of them"
		job.arguments = append(job.arguments, "--revoke")
	}
	return p.run(ctx, job)
}

func (p *prefixCommand) restore(ctx context.Context, admin client.Admin, at time.Time) error {
	return p.run(ctx, prefixJob{
		verb: "restore", doing: "restoring", did: "Restored", at: at, detail: " to " + timeText(at), consequence: ", undoing their later writes",
		order: func(ctx context.Context, selection client.Selection) (client.PrefixResult, error) {
			return admin.RestorePrefix(ctx, p.prefix, at, selection)
		},
	})
}

func deletedSince(since time.Time) []string {
	return []string{"--deleted-since", since.UTC().Format(time.RFC3339Nano)}
}

func (p *prefixCommand) undelete(ctx context.Context, admin client.Admin, since time.Time) error {
	return p.run(ctx, prefixJob{
		verb: "restore", doing: "restoring", did: "Restored", detail: " deleted since " + timeText(since), arguments: deletedSince(since), mayFindNothing: true,
		order: func(ctx context.Context, selection client.Selection) (client.PrefixResult, error) {
			return admin.UndeletePrefix(ctx, p.prefix, since, selection)
		},
	})
}
