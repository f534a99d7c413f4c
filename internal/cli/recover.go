package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func recoverCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "recover [NAME] --accept-loss",
		Short: "Open objects that have lost too many replicas",
		Long: `Open an object that has too few replicas left for a vote, and so fails its calls as
UNAVAILABLE. It goes on from the most complete copy that answers, or from the bucket.

Acknowledged writes that only the missing nodes held are lost. If one of those nodes
can come back with its disk, start it instead. If a vote can be held after all, nothing
is lost.

With --all or --prefix in place of NAME, it does so for every object that needs it, and
leaves alone those that are sealed or have a live owner. It names each loss and each
failure, and exits with 1 if any object failed. Run it again to go on with what is left.`,
		Example: `  covey recover acme --accept-loss
  covey recover --all --accept-loss
  covey recover --prefix eu- --accept-loss --json`,
	})
	var options client.RecoverAllOptions
	all := c.Flags().Bool("all", false, "recover every object that needs it")
	c.Flags().StringVar(&options.Prefix, "prefix", "", "like --all, for the names that begin with `PREFIX`")
	c.Flags().BoolVar(&options.AcceptLoss, "accept-loss", false, "go ahead although acknowledged writes may be lost")
	c.Flags().BoolVar(&options.AcceptDamage, "accept-damage", false, "go ahead although a pack in the bucket is damaged, and lose the writes from the damage on")
	_ = c.RegisterFlagCompletionFunc("prefix", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return c.remote.suggest(typed, objectNames), cobra.ShellCompDirectiveNoFileComp
	})
	c.PreRunE = func(_ *cobra.Command, args []string) error {
		switch prefixed := c.Flags().Changed("prefix"); {
		case len(args) > 0 && (*all || prefixed):
			return errors.New("give either NAME, or --all or --prefix, not both")
		case len(args) == 0 && !*all && !prefixed:
			return errors.New("say what to recover: NAME, --all or --prefix PREFIX")
		case prefixed && options.Prefix == "":
			// A script's unset variable must not come to mean every object.
			return errors.New("--prefix is empty: for every object, give --all instead")
		case !options.AcceptLoss:
			return errors.New("recovery may lose acknowledged writes that only the missing nodes hold: add --accept-loss to go ahead")
		}
		return nil
	}
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if len(args) == 0 {
			return c.recoverAll(ctx, admin, options)
		}
		return c.recoverOne(ctx, admin, args[0], client.RecoverOptions{AcceptLoss: options.AcceptLoss, AcceptDamage: options.AcceptDamage})
	})
}

func (c *adminCommand) recoverOne(ctx context.Context, admin client.Admin, name string, options client.RecoverOptions) error {
	loss, err := admin.Recover(ctx, name, options)
	if err != nil {
		return err
	}
	result := map[string]any{"name": name, "loss": loss}
	if loss == nil {
		return c.say(result, "%s is open. Nothing was lost: it has every acknowledged write.", name)
	}
	return c.say(result, "%s is open, without a vote. It has every write up to %s.\nWrites acknowledged after that, if there were any, are lost.",
		name, lastKept(loss))
}

func (c *adminCommand) recoverAll(ctx context.Context, admin client.Admin, options client.RecoverAllOptions) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	shown := c.newProgress()
	shown.wait("listing the objects")
	options.Progress = func(done, total int) { shown.items("recovering", done, total) }
	report, err := admin.RecoverAll(ctx, options)
	shown.end()
	switch {
	case err != nil && report.Examined == 0 && client.ErrorCode(err) != client.CodeOutcomeUnknown:
		return err
	case err == nil && report.Examined == 0 && options.Prefix != "":
		return fmt.Errorf("no object's name begins with %q", options.Prefix)
	case err != nil:
		err = fmt.Errorf("%w\nRun it again to go on. That also names the losses of the objects that were under way", err)
	case len(report.Failures) > 0:
		err = fmt.Errorf("%s could not be recovered; a second run tries only what is left", count(len(report.Failures), "object"))
	}
	// Even a run that was cut short has accepted losses.
	return errors.Join(c.print(report, func(w io.Writer) { printRecovery(w, report) }), err)
}

func printRecovery(w io.Writer, r client.Recovery) {
	for _, l := range r.EarlierLosses {
		fmt.Fprintf(w, "%s: earlier, at %s, lost any writes after %s\n", printable(l.Name), timeText(l.Time), lastKept(&l.Loss))
	}
	for _, l := range r.Losses {
		fmt.Fprintf(w, "%s: accepted the loss of any writes after %s\n", printable(l.Name), lastKept(&l.Loss))
	}
	for _, f := range r.Failures {
		fmt.Fprintln(w, printable(f.Name+": failed: "+f.Code+": "+f.Message))
	}
	t := newTable(w)
	if len(r.EarlierLosses)+len(r.Losses)+len(r.Failures) > 0 {
		t.row()
	}
	t.row("examined", r.Examined)
	t.row("needed nothing", r.NeededNothing)
	t.row("recovered, no loss accepted", r.Recovered)
	t.row("recovered, loss accepted", len(r.Losses))
	t.row("failed", len(r.Failures))
	t.Flush()
}
