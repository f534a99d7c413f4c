package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

const (
	completionTimeout = 2 * time.Second
	maxCompletions    = 500
)

// adminCommand is a command that talks to a cluster's admin routes.
type adminCommand struct {
	*cobra.Command
	remote    *remote
	json, yes bool
	// use, unless nil, stands in for Use in a command whose flags change its arguments.
	use func() string
}

// newAdminCommand gives a command the flags that all of them have. The
// placeholders in its Use say how many arguments it takes, and how to complete them.
func newAdminCommand(command *cobra.Command) *adminCommand {
	c := &adminCommand{Command: command, remote: addRemoteFlags(command)}
	c.Flags().BoolVar(&c.json, "json", false, "print JSON")
	c.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask before going ahead")
	// A script may give it to any command, but only those that ask show it.
	c.Flags().Lookup("yes").Hidden = true
	c.Args, c.ValidArgsFunction = c.checkArgs, c.complete
	return c
}

// onCluster makes run the command's work, and returns the command.
func (c *adminCommand) onCluster(run func(ctx context.Context, admin client.Admin, args []string) error) *cobra.Command {
	c.RunE = func(_ *cobra.Command, args []string) error {
		return c.withCluster(c.Context(), func(admin client.Admin) error { return run(c.Context(), admin, args) })
	}
	return c.Command
}

func (c *adminCommand) withCluster(ctx context.Context, run func(client.Admin) error) error {
	cluster, err := c.remote.connect(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return run(cluster.Admin())
}

func (c *adminCommand) usage() string {
	if c.use != nil {
		return c.use()
	}
	return c.Use
}

// placeholders are the words of Use between the command's name and its first flag.
func (c *adminCommand) placeholders() []string {
	usage, _, _ := strings.Cut(c.usage(), " --")
	return strings.Fields(usage)[1:]
}

func (c *adminCommand) checkArgs(_ *cobra.Command, args []string) error {
	wanted := c.placeholders()
	switch {
	case len(args) < len(wanted) && wanted[len(args)][0] != '[':
		return fmt.Errorf("%s is missing (usage: covey %s)", wanted[len(args)], c.usage())
	case len(args) > len(wanted):
		return fmt.Errorf("%q is one argument too many (usage: covey %s)", args[len(wanted)], c.usage())
	}
	return nil
}

func (c *adminCommand) complete(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	wanted, placeholder := c.placeholders(), ""
	if len(args) < len(wanted) {
		placeholder = strings.Trim(wanted[len(args)], "[]")
	}
	switch placeholder {
	case "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case "DIR":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case "NAME", "SRC", "PREFIX":
		return c.remote.suggest(typed, objectNames), cobra.ShellCompDirectiveNoFileComp
	case "NODE":
		return c.remote.suggest(typed, nodeNames), cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// suggest has nothing to offer if the cluster does not answer quickly.
func (r *remote) suggest(typed string, names func(context.Context, client.Admin, string) []string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	cluster, err := r.connect(ctx)
	if err != nil {
		return nil
	}
	defer cluster.Close()
	return names(ctx, cluster.Admin(), typed)
}

func objectNames(ctx context.Context, admin client.Admin, prefix string) (names []string) {
	for name, err := range admin.Objects(ctx, prefix) {
		if err != nil || len(names) == maxCompletions {
			break
		}
		names = append(names, name)
	}
	return names
}

func nodeNames(ctx context.Context, admin client.Admin, prefix string) (names []string) {
	nodes, _ := admin.Nodes(ctx, client.NodesOptions{})
	for _, node := range nodes {
		if strings.HasPrefix(node.Name, prefix) {
			names = append(names, printable(node.Name))
		}
	}
	return names
}

// print writes value under --json, and else what text writes.
func (c *adminCommand) print(value any, text func(w io.Writer)) error {
	out := bufio.NewWriter(c.OutOrStdout())
	if c.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(value); err != nil {
			return err
		}
	} else {
		text(out)
	}
	return out.Flush()
}

// say is print for one line of text.
func (c *adminCommand) say(value any, format string, args ...any) error {
	return c.print(value, func(w io.Writer) { fmt.Fprintf(w, format+"\n", args...) })
}

// warn prints a warning, if there is one.
func (c *adminCommand) warn(warning string) {
	if warning != "" {
		fmt.Fprintln(c.ErrOrStderr(), "warning:", printable(warning))
	}
}

func (c *adminCommand) showYesFlag() { c.Flags().Lookup("yes").Hidden = false }

// confirm asks whether to do something, which is given as an imperative.
func (c *adminCommand) confirm(format string, args ...any) error {
	if c.yes {
		return nil
	}
	deed := fmt.Sprintf(format, args...)
	if !isTerminal(c.InOrStdin()) {
		return fmt.Errorf("there is no terminal to ask on: add --yes to %s", deed)
	}
	fmt.Fprintf(c.ErrOrStderr(), "%s%s? [y/N] ", strings.ToUpper(deed[:1]), deed[1:])
	// An answer that ends the input is still an answer.
	answer, _ := bufio.NewReader(c.InOrStdin()).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
