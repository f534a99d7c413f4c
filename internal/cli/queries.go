package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

// shortSQLRunes is how much of a statement is shown without --full.
const shortSQLRunes = 80

func queriesCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "queries [NAME]",
		Short: "List running statements, waiting calls and open transactions",
		Long: `List the running statements, waiting calls and open transactions of every node, or
those of one object, oldest first. ` + "`covey cancel`" + ` ends one.

An idle stream is between calls, with an open transaction or TEMP objects. FOR is the
time in the state, and TXN the age of the transaction. Others' writes wait for the one
that has the WRITER. SQL is shown without its arguments.`,
		Example: `  covey queries
  covey queries acme --full
  covey queries --json | jq -r '.queries[] | select(.seconds > 30) | .id'`,
	})
	var options client.QueriesOptions
	c.Flags().IntVar(&options.Limit, "limit", 100, "list at most `N`")
	full := c.Flags().Bool("full", false, "show up to 2 KB of each statement")
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if len(args) > 0 {
			options.Object = args[0]
		}
		queries, err := admin.Queries(ctx, options)
		if err != nil {
			return err
		}
		if options.Object != "" && queries.Total == 0 {
			c.noteIfAbsent(ctx, admin, options.Object)
		}
		return c.print(inertJSON{queries}, func(w io.Writer) { printQueries(w, queries, *full) })
	})
}

func printQueries(w io.Writer, queries client.Queries, full bool) {
	t := newTable(w)
	if len(queries.Queries) == 0 {
		t.row("No statement is running, and no transaction is open.")
	} else {
		t.row("ID", "OBJECT", "NODE", "ROLE", "STATE", "FOR", "TXN", "WRITER", "SQL")
	}
	for _, q := range queries.Queries {
		writer, sql := "-", strings.Join(strings.Fields(q.SQL), " ")
		if q.HoldsWriter {
			writer = "yes"
		}
		if runes := []rune(sql); !full && len(runes) > shortSQLRunes {
			sql = string(runes[:shortSQLRunes]) + "..."
		}
		t.row(q.ID, q.Object, q.Node, q.Role, q.State, secondsText(q.Seconds), secondsText(q.TransactionSeconds), writer, sql)
	}
	t.Flush()
	if more := queries.Total - len(queries.Queries); more > 0 {
		fmt.Fprintf(w, "And %d more: raise --limit, or name an object.\n", more)
	}
	printUnanswered(w, queries.Unanswered)
}

func secondsText(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d == 0:
		return "-"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second / 10).String()
}

// inertJSON also escapes what JSON allows in a string, but a terminal would act on.
type inertJSON struct{ value any }

func (j inertJSON) MarshalJSON() (escaped []byte, err error) {
	encoded, err := json.Marshal(j.value)
	for _, r := range string(encoded) {
		if strconv.IsPrint(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped, err
}

func cancelCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "cancel ID",
		Short: "End a running statement, a waiting call or an open transaction",
		Long: `End a running statement, a waiting call or an open transaction. ID is from
` + "`covey queries`" + `. Its transaction is rolled back, and its client gets CANCELLED.`,
		Example: "  covey cancel 1a2b3c4d-0123456789abcdef",
	})
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if err := admin.Cancel(ctx, args[0]); err != nil {
			return err
		}
		return c.say(map[string]any{"id": args[0], "cancelled": true}, "Cancelled %s.", args[0])
	})
}
