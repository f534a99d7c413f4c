package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/internal/dev"
)

func devCommand() *cobra.Command {
	var options dev.Options
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster on this machine",
		Long: `Run a cluster on this machine: each node a process of its own, with etcd in this one
and a directory as the bucket. A node that is killed comes back. The data stays in --dir,
beside a log and a pid file for each node.

The variables of "covey serve", such as OBJECT_REPLICAS, reach every node.`,
		Example: `  covey dev
  OBJECT_REPLICAS=5 covey dev --nodes 5 --port 9000
  COVEY_AUTH_KEYS=$PWD/token.pub covey dev
  kill -9 $(cat covey-dev/n1.pid)`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			options.Out = command.OutOrStdout()
			ctx := untilSignal(command.Context())
			return unlessStopped(ctx, dev.Run(ctx, options))
		},
	}
	command.Flags().IntVar(&options.Nodes, "nodes", 3, "how many nodes to run")
	command.Flags().StringVar(&options.Dir, "dir", "covey-dev", "where the data, logs and pid files go")
	command.Flags().IntVar(&options.Port, "port", 8080, "the first node's port; each node takes two, and 0 picks free ones")
	command.Flags().DurationVar(&options.RestartAfter, "restart-after", 3*time.Second, "how long a node that has exited stays down")
	return command
}
