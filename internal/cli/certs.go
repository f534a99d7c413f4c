package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/internal/cluster/pki"
)

func certsCommand() *cobra.Command {
	var dir string
	var days int
	var renew bool
	command := &cobra.Command{
		Use:   "certs HOST[,HOST...]...",
		Short: "Make the certificates for TLS",
		Long: `Make a CA, unless the directory has one, and a key and certificate for each node.

Each argument is one node: the names and addresses at which it is reached, with commas
between. Its files go in a directory named after the first, to be copied to that node.
Every certificate also holds localhost. ca.key belongs on no node.`,
		Example: `  covey certs 10.0.0.1 10.0.0.2 10.0.0.3
  covey certs db4.internal,db.example.com    # one more node, under the same CA`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if days < 1 || days > 7300 {
				return errors.New("--days must be from 1 to 7300")
			}
			for _, node := range args {
				if err := checkCertsNode(dir, node, renew); err != nil {
					return err
				}
			}
			ca, err := pki.OpenCA(dir)
			if err != nil {
				return err
			}
			if ca.Created {
				fmt.Fprintf(command.OutOrStdout(), "%s\ta new CA: keep %s secret, and give clients %s\n", dir, pki.CAKeyFile, pki.CAFile)
			}
			for _, node := range args {
				hosts := append(strings.Split(node, ","), "localhost", "127.0.0.1", "::1")
				for _, host := range pki.HostsOf(certsDir(dir, node)) {
					if !slices.Contains(hosts, host) {
						hosts = append(hosts, host)
					}
				}
				if err := ca.Issue(certsDir(dir, node), hosts, time.Duration(days)*24*time.Hour); err != nil {
					return err
				}
				fmt.Fprintf(command.OutOrStdout(), "%s\tfor --peer-certs on %s\n", certsDir(dir, node), node)
			}
			return nil
		},
	}
	command.Flags().StringVar(&dir, "dir", "certs", "where the CA and the nodes' directories are")
	command.Flags().IntVar(&days, "days", 825, "how long the nodes' certificates last")
	command.Flags().BoolVar(&renew, "renew", false, "replace certificates that exist, and keep their names; to drop a name, delete the node's directory")
	return command
}

func certsDir(dir, node string) string {
	first, _, _ := strings.Cut(node, ",")
	return filepath.Join(dir, strings.TrimPrefix(first, "*."))
}

func checkCertsNode(dir, node string, renew bool) error {
	for host := range strings.SplitSeq(node, ",") {
		if err := pki.CheckHost(host); err != nil {
			return err
		}
	}
	if _, err := os.Stat(certsDir(dir, node)); err == nil && !renew {
		return fmt.Errorf("%s exists: pass --renew to replace it", certsDir(dir, node))
	}
	return nil
}
