package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/shell"
)

// maxPrefixSQLBytes is past what a node takes.
const maxPrefixSQLBytes = 2 << 20

// prefixSQL is `covey sql --prefix`.
type prefixSQL struct {
	*adminCommand
	prefix  string
	options client.QueryAllOptions
	// begun is set once the node has taken the SQL.
	begun bool
}

func (p *prefixSQL) addFlags() {
	flags := p.Flags()
	p.addNameFlag(&p.prefix, "prefix", "run on every object whose name begins with `PREFIX`, in place of NAME", call.NamePrefix)
	flags.StringVar(&p.options.Then, "then", "", "with --prefix: print only what this `SQL` makes of the table results")
	flags.BoolVar(&p.options.Partial, "partial", false, "with --then: print its result even if objects have failed")
	flags.BoolVar(&p.options.Write, "write", false, "with --prefix: let the SQL write, as one transaction on each object")
	flags.StringVar(&p.options.Key, "key", "", "with --write: an idempotency `KEY`, to finish a write that was cut short")
	flags.BoolVarP(&p.yes, "yes", "y", false, "with --write: do not ask before going ahead")
}

func (p *prefixSQL) check(args []string) error {
	for _, flag := range []string{"then", "partial", "write", "key"} {
		if p.Flags().Changed(flag) && p.prefix == "" {
			return fmt.Errorf("--%s needs --prefix", flag)
		}
	}
	switch {
	case p.Flags().Changed("then") && p.options.Then == "":
		return errors.New("--then is empty")
	case p.options.Partial && p.options.Then == "":
		return errors.New("--partial needs --then")
	case p.prefix != "" && len(args) > 1:
		return errors.New("--prefix takes the place of NAME: give only the SQL, in quotes")
	case p.prefix != "" && len(args) == 0 && isTerminal(p.InOrStdin()):
		return errors.New("there is no shell for many objects: give the SQL, as in: covey sql --prefix tenant- \"SELECT 1\"")
	}
	return nil
}

func (p *prefixSQL) run(args []string, format shell.Options) error {
	text, err := p.readSQL(args)
	if err := cmp.Or(err, shell.CheckFormat(format.Format)); err != nil {
		return err
	}
	return p.withCluster(p.Context(), func(admin client.Admin) error {
		if p.options.Write {
			if err := p.confirmWrite(admin); err != nil {
				return err
			}
			p.options.Key = cmp.Or(p.options.Key, rand.Text())
			// A closed pipe must not end the command before it has printed that.
			signal.Ignore(syscall.SIGPIPE)
		}
		ctx, stop := interruptible(p.Context())
		defer stop()
		return p.explain(p.query(ctx, admin, text, format))
	})
}

// readSQL takes it from the one argument, or else from standard input.
func (c *adminCommand) readSQL(args []string) (string, error) {
	if len(args) == 1 && args[0] != "-" {
		return args[0], nil
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(c.InOrStdin(), unicode.BOMOverride(transform.Nop)), maxPrefixSQLBytes))
	if err == nil && !utf8.Valid(text) {
		err = errors.New("the SQL is not UTF-8 text: save the file as UTF-8, or as UTF-16 with a byte order mark")
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

func (p *prefixSQL) confirmWrite(admin client.Admin) error {
	if p.yes {
		return nil
	}
	objects := 0
	for _, err := range admin.Objects(p.Context(), p.prefix) {
		if objects++; err != nil {
			return err
		}
	}
	return p.confirm("write to the %s whose names begin with %s", count(objects, "object"), p.prefix)
}

func (p *prefixSQL) query(ctx context.Context, admin client.Admin, text string, format shell.Options) error {
	format.Out, format.Terminal = p.OutOrStdout(), isTerminal(p.OutOrStdout())
	shown := p.newProgress()
	defer shown.end()
	// A bar would be drawn through rows on the same terminal.
	if p.options.Then != "" || !format.Terminal {
		p.options.Progress = func(done, total int) { shown.items("querying", done, total) }
	}
	p.options.Failed = func(f client.ObjectFailure) { shown.above(printable(f.Name + ": " + f.Message)) }
	table, err := admin.QueryAll(ctx, p.prefix, text, p.options)
	if err != nil {
		return err
	}
	defer table.Close()
	p.begun = true
	if p.options.Then != "" {
		shown.end()
	}
	return shell.Print(table, format)
}

func (p *prefixSQL) explain(err error) error {
	code := client.ErrorCode(err)
	switch {
	case code == client.CodeIncomplete && p.options.Then != "" && !p.options.Partial:
		err = fmt.Errorf("%w, so --then was not run: add --partial for the result of the others", err)
	case code == client.CodeIncomplete:
		err = fmt.Errorf("%w, so the result is not whole", err)
	}
	if err != nil && p.options.Write && (p.begun || code == client.CodeOutcomeUnknown) {
		return fmt.Errorf("%w\nSome objects may have the write. To run this again without repeating it, add --key %s, within IDEMPOTENCY_KEY_HOURS", err, printable(p.options.Key))
	}
	return err
}
