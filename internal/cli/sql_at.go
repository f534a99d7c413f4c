package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/shell"
)

// pastSQL is `covey sql --at`.
type pastSQL struct {
	*adminCommand
	at *time.Time
}

func (p pastSQL) run(args []string, format shell.Options) error {
	if len(args) == 1 && isTerminal(p.InOrStdin()) {
		return errors.New("there is no shell for the past: give one statement, as in: covey sql acme --at 10m \"SELECT 1\"")
	}
	text, err := p.readSQL(args[1:])
	if err := cmp.Or(err, shell.CheckFormat(format.Format)); err != nil {
		return err
	}
	format.Out, format.Terminal = p.OutOrStdout(), isTerminal(p.OutOrStdout())
	return p.withCluster(p.Context(), func(admin client.Admin) error {
		table, err := admin.QueryAt(p.Context(), args[0], *p.at, text)
		if err != nil {
			return err
		}
		defer table.Close()
		return shell.Print(table, format)
	})
}
