package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func statusCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the nodes, etcd, the bucket, and what needs an operator",
		Long: `Show the live and the missing nodes, etcd's members and quorum, the bucket, the objects
that are short of copies or wait for a vote, and what needs an operator. It answers while
etcd or the bucket is down.

OBJECTS counts those that a node owns now. The totals count from its start. The lags
are those of its object that is furthest behind. The format level rises once every
live node has been upgraded, and older releases can then no longer join.`,
		Example: `  covey status
  covey status --check >/dev/null || echo "look at the cluster"
  until covey status --can-stop db2; do sleep 1; done
  covey status --json | jq -r '.nodes[].url'`,
	})
	check := c.Flags().Bool("check", false, "exit with 1 if anything needs an operator")
	stopping := c.Flags().StringArray("can-stop", nil, "only say whether `NODE` can be stopped now, and exit with 1 if not")
	c.MarkFlagsMutuallyExclusive("check", "can-stop")
	_ = c.RegisterFlagCompletionFunc("can-stop", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return c.remote.suggest(typed, nodeNames), cobra.ShellCompDirectiveNoFileComp
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, _ []string) error {
		if len(*stopping) > 1 {
			return errors.New("--can-stop judges one node at a time: stop that one, and then ask about the next")
		} else if len(*stopping) == 1 {
			return c.canStop(ctx, admin, (*stopping)[0])
		}
		return c.status(ctx, admin, *check)
	})
}

func (c *adminCommand) status(ctx context.Context, admin client.Admin, check bool) error {
	health, err := admin.Health(ctx)
	if older := client.ErrorCode(err) == client.CodeNotFound; older && check {
		return errors.New("the node that answered runs a release that cannot check a cluster: give --url an upgraded one")
	} else if older {
		return c.listNodes(ctx, admin)
	} else if err != nil {
		return err
	}
	err = c.print(health, func(w io.Writer) {
		printNodes(w, health.ClusterStatus)
		printHealth(w, health)
		printFormatLevel(w, health.ClusterStatus)
		if len(health.Problems) == 0 {
			fmt.Fprintln(w, "Nothing needs an operator.")
		} else {
			printList(w, "\nThis needs an operator:", health.Problems)
		}
	})
	if err == nil && check && len(health.Problems) > 0 {
		return fmt.Errorf("the cluster has %s", count(len(health.Problems), "problem"))
	}
	return err
}

// listNodes is all that the first release can tell.
func (c *adminCommand) listNodes(ctx context.Context, admin client.Admin) error {
	status, err := admin.Status(ctx, client.NodesOptions{Load: true})
	if err != nil {
		return err
	}
	return c.print(status, func(w io.Writer) {
		printNodes(w, status)
		printFormatLevel(w, status)
	})
}

func (c *adminCommand) canStop(ctx context.Context, admin client.Admin, node string) error {
	verdict, err := admin.CanStop(ctx, node)
	switch {
	case err != nil:
		return err
	case verdict.CanStop && verdict.Unchecked != nil:
		return c.say(verdict, "%s can be stopped now, as far as is known: there is no report on the objects of %s.", printable(node), printable(strings.Join(verdict.Unchecked, ", ")))
	case verdict.CanStop:
		return c.say(verdict, "%s can be stopped now.", printable(node))
	}
	return errors.Join(c.print(verdict, func(w io.Writer) { printList(w, "Not now:", verdict.Reasons) }), fmt.Errorf("do not stop %s yet", printable(node)))
}
