package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

func (c *adminCommand) addTTLFlag(ttl *time.Duration) {
	c.Flags().Func("ttl", "have it delete itself after this `LIFETIME`, such as 30s, 15m, 12h or 7d", func(text string) (err error) {
		*ttl, err = call.ParseTTL(text)
		return err
	})
	cobra.CheckErr(c.RegisterFlagCompletionFunc("ttl", cobra.NoFileCompletions))
}

// addNameFlag adds a flag for a name or a prefix. It refuses an empty one, which an unset variable in a script would give.
func (c *adminCommand) addNameFlag(value *string, flag, usage string, fold func(string) (string, error)) {
	c.Flags().Func(flag, usage, func(text string) (err error) {
		*value, err = fold(text)
		return err
	})
	cobra.CheckErr(c.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return c.remote.suggest(typed, objectNames), cobra.ShellCompDirectiveNoFileComp
	}))
}

func createCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "create NAME",
		Short: "Create an object, empty or as a copy of another",
		Long: `Create an object, empty or as a copy of another. NAME must not exist. It also works
where nodes run with --no-auto-create.

With --ttl the object deletes itself, unless it is protected by then. A restore can bring
it back, as after any deletion.`,
		Example: `  covey create acme
  covey create acme --from template
  covey create preview-412 --from acme --ttl 7d`,
	})
	var options client.CreateOptions
	c.addNameFlag(&options.From, "from", "copy this `OBJECT`, as a fork does", call.ObjectName)
	c.addTTLFlag(&options.TTL)
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		var made client.Created
		if err := c.await("creating", func() (err error) { made, err = admin.Create(ctx, args[0], options); return err }); err != nil {
			return err
		}
		if made.From != "" {
			return c.sayCreated(made, "Created "+made.Name+" from "+made.From)
		}
		return c.sayCreated(made, "Created "+made.Name)
	})
}

func forkCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "fork SRC DST",
		Short: "Copy an object to a new name, as it is or as it was",
		Long: `Copy an object to a new name, as it is or as it was, without holding it up. The two
share nothing afterwards. DST must not exist.

With --ttl the copy deletes itself, unless it is protected by then.`,
		Example: `  covey fork acme acme-staging
  covey fork acme acme-before --at 10m --ttl 12h`,
	})
	var options client.ForkOptions
	at := c.addAtFlag()
	c.addTTLFlag(&options.TTL)
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		var made client.Created
		options.At = *at
		if err := c.await("forking", func() (err error) { made, err = admin.ForkWithWarning(ctx, args[0], args[1], options); return err }); err != nil {
			return err
		}
		done := "Forked " + args[0] + " to " + args[1]
		if !at.IsZero() {
			done += ", as it was at " + timeText(*at)
		}
		return c.sayCreated(made, done)
	})
}

func (c *adminCommand) sayCreated(made client.Created, done string) error {
	c.warn(made.Warning)
	if !made.Expires.IsZero() {
		done += ". It deletes itself at " + timeText(made.Expires)
	}
	return c.say(made, "%s.", done)
}
