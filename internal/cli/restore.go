package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// addAtFlag returns a time that stays zero unless --at is given.
func (c *adminCommand) addAtFlag() *time.Time {
	return c.addTimeFlag("at", "the last commit at or before `TIME`: RFC 3339, or an age such as 10m or 2d")
}

func (c *adminCommand) addTimeFlag(name, usage string) *time.Time {
	at := new(time.Time)
	c.Flags().Func(name, usage, func(text string) (err error) {
		*at, err = call.ParseTime(text, time.Now())
		return err
	})
	cobra.CheckErr(c.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
	return at
}

// await shows that the cluster is at work.
func (c *adminCommand) await(stage string, work func() error) error {
	shown := c.newProgress()
	defer shown.end()
	shown.wait(stage)
	return work()
}

func restoreCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "restore NAME --at TIME",
		Short: "Take an object back to an earlier time",
		Long: `Take an object, even a deleted one, back to its last commit at or before a time.
` + "`covey inspect`" + ` shows how far back that can be.

A restore is a new step in the object's history, so another can undo it. To look before
you leap, use sql or fork with --at.

--prefix stands in for NAME, and restores every object of the prefix that was there at that
time, also those deleted since. Given again with the same time, it skips those that are done.
With --deleted-since in place of --at, it only brings back deleted ones, each with its last write.`,
		Example: `  covey restore acme --at 10m
  covey restore acme --at 2026-03-01T09:30:00Z --yes
  covey restore --prefix acme- --at 10m`,
	})
	at, many := c.addAtFlag(), c.addPrefixFlags("restore --prefix PREFIX --at TIME")
	since := c.addTimeFlag("deleted-since", "with --prefix, in place of --at: bring back what was deleted since `TIME`")
	c.PreRunE = func(_ *cobra.Command, args []string) error {
		if !since.IsZero() && (!many.given() || !at.IsZero()) {
			return errors.New("--deleted-since needs --prefix, and takes the place of --at")
		} else if at.IsZero() && since.IsZero() {
			return errors.New("say when to go back to, as in --at 10m")
		}
		return many.check(args)
	}
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if !since.IsZero() {
			return many.undelete(ctx, admin, *since)
		} else if many.given() {
			return many.restore(ctx, admin, *at)
		}
		name := args[0]
		if err := c.confirm("take %s back to %s, undoing its later writes", name, timeText(*at)); err != nil {
			return err
		}
		// Only for an older node, whose answer does not say so. A token that manages a prefix is refused this.
		_, err := admin.Inspect(ctx, name)
		wasDeleted := client.ErrorCode(err) == client.CodeNotFound
		var done client.Restored
		if err := c.await("restoring", func() (err error) { done, err = admin.RestoreWithWarning(ctx, name, *at); return err }); err != nil {
			return err
		}
		undo := "restore " + name + " --at " + done.UndoAt.Format(time.RFC3339Nano)
		if wasDeleted || done.WasDeleted {
			undo = "delete " + name
		}
		c.warn(done.Warning)
		return c.say(done, "Restored %s to %s.\nTo undo that: covey %s", name, timeText(*at), undo)
	})
}

func deleteCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an object",
		Long: `Delete an object. Its name can be used again at once, and a call for it creates an
empty object.

Until OBJECT_RETENTION_HOURS have passed, a restore can bring it back. --purge removes
its history from the bucket now, and works on an object that is already deleted.

Its settings go with it. Its tokens do not, and would open the next object of that name:
--revoke ends those that name it, as "covey token revoke --object" does.

--prefix stands in for NAME, and deletes every object of the prefix. It lists them first.`,
		Example: `  covey delete acme
  covey delete acme --purge --revoke --yes
  covey delete --prefix preview- --dry-run`,
	})
	var options client.DeleteOptions
	c.Flags().BoolVar(&options.Purge, "purge", false, "remove its history too, so that nothing can bring it back")
	c.Flags().BoolVar(&options.Revoke, "revoke", false, "revoke the tokens that name it, so that they cannot open a new object of that name")
	many := c.addPrefixFlags("delete --prefix PREFIX")
	c.PreRunE = func(_ *cobra.Command, args []string) error { return many.check(args) }
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if many.given() {
			return many.delete(ctx, admin, options)
		}
		deed, done := "delete %s", "Deleted %s. Within the retention time, `covey restore` can bring it back."
		if options.Purge {
			deed, done = "delete %s and its whole history, for good", "Deleted %s and its whole history."
		}
		if options.Revoke {
			deed += ", and revoke every token that names it, so that none can open a new object of that name"
		} else if isTerminal(c.InOrStdin()) {
			deed += " (without --revoke, its tokens can open a new object of that name)"
		}
		if info, err := admin.Inspect(ctx, args[0]); err == nil && info.Calls != nil {
			c.warn(fmt.Sprintf("%s has scheduled calls (%s), which a deleted object does not make", info.Name, callCounts(*info.Calls)))
		}
		if err := c.confirm(deed, args[0]); err != nil {
			return err
		}
		var purged client.Purged
		err := c.await("deleting", func() (err error) {
			purged, err = admin.DeleteWithWarning(ctx, args[0], options)
			return err
		})
		if err != nil {
			return err
		}
		result := map[string]any{"name": args[0], "deleted": true, "purged": options.Purge}
		if purged.Warning != "" {
			result["warning"], done = purged.Warning, "Deleted %s and its history, but for the bucket's old versions."
			fmt.Fprintf(c.ErrOrStderr(), "Warning: %s.\n", purged.Warning)
		}
		if options.Revoke {
			result["revoked"], done = true, done+"\nThe tokens that name it are revoked."
		}
		return c.say(result, done, args[0])
	})
}
