package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
)

func callCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "call NAME METHOD [JSON]",
		Short: "Run one of the nodes' Go methods on an object",
		Long: `Run a method on an object, as one transaction, and print its result as JSON.
The nodes must have been built with it. With no argument it is given its type's zero value.`,
		Example: `  covey call acme deposit 500
  covey call acme transfer '{"to": "globex", "cents": 500}'
  covey call acme deposit -- -500`,
	})
	c.Flags().Lookup("json").Hidden = true
	c.RunE = func(_ *cobra.Command, args []string) error {
		var argument, result json.RawMessage
		if len(args) > 2 {
			if err := json.Unmarshal([]byte(args[2]), &argument); err != nil {
				return fmt.Errorf(`the argument is not JSON (text needs quotes of its own, as in '"hello"'): %w`, err)
			}
		}
		cluster, err := c.remote.connect(c.Context())
		if err != nil {
			return err
		}
		defer cluster.Close()
		if err := cluster.Object(args[0]).Call(c.Context(), args[1], argument, &result); err != nil {
			return err
		}
		_, err = fmt.Fprintf(c.OutOrStdout(), "%s\n", result)
		return err
	}
	return c.Command
}
