package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

func drainCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "drain NODE",
		Short: "Hand all that a node has to the others, so that it can go for good",
		Long: `Hand a node's objects, its copies and its seat in embedded etcd over to the other nodes,
with no failed call. NODE is a name or an id from ` + "`covey status`" + `.

If no node can take the seat, it stays. The drain is refused if stopping the node would
then lose etcd's quorum, or a copy that an object with no owner needs for its vote.

The node goes on forwarding calls, but takes nothing until it is started again. Once it has
stopped, it is not missing. A restart needs no drain: on SIGTERM a node hands its objects
over by itself, and keeps its seat.`,
		Example: "  covey drain db2",
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		shown := c.newProgress()
		shown.wait("draining")
		drained, err := admin.DrainNode(ctx, args[0])
		if shown.end(); err != nil {
			return err
		}
		return c.print(drained, func(w io.Writer) {
			fmt.Fprintf(w, "%s is drained: it owns no object, and can be stopped.\n", printable(args[0]))
			switch drained.Seat {
			case client.SeatHandedOver:
				fmt.Fprintln(w, "Another node has taken its etcd seat.")
			case client.SeatKept:
				fmt.Fprintln(w, "It keeps its etcd seat, since no other node can take it. Without it etcd has a quorum, but no member to spare.")
			}
			if drained.Copies > 0 {
				fmt.Fprintf(w, "It keeps its copy of %s, since no other node could take that, or none did in time. Without it they are a copy short.\n", count(drained.Copies, "object"))
			}
		})
	})
}

func removeCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "remove NODE",
		Short: "Forget a dead node",
		Long: `Forget a node that is dead and will not be back, so that ` + "`covey status`" + ` no longer lists it as
missing, and free its seat in embedded etcd. No data changes. If the node starts again after
all, it joins as it would have.`,
		Example: "  covey remove db2",
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if err := admin.Remove(ctx, args[0]); err != nil {
			return err
		}
		return c.say(map[string]any{"node": args[0], "removed": true}, "%s is removed.", printable(args[0]))
	})
}
