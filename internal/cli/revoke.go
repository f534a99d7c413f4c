package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
)

// maxTokenInputBytes is more than any token has.
const maxTokenInputBytes = 20 << 10

func revokeCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "revoke (TOKEN | --object NAME)",
		Short: "End one token, or every token that names an object",
		Long: `End one token, or every token that names an object, for good and on every node, also on
connections that are open. A TOKEN of - is read from standard input.

--object ends, for that object only, each token that has its name in "id" or in an "ns"
list, and was issued until now or has no "iat". A token that is minted afterwards works.
Tokens for a prefix, for all objects and for admins do not name it: revoke those one by one.

--token is the admin token that gives the order, not the one that ends.`,
		Example: `  covey token revoke --object acme
  covey token revoke - < leaked.jwt`,
	})
	object := c.Flags().String("object", "", "end the tokens that name the object with this `name`")
	cobra.CheckErr(c.RegisterFlagCompletionFunc("object", c.completeName))
	// The usual check would print an argument too many, which may be a token.
	c.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || (len(args) == 1) == c.Flags().Changed("object") {
			return errors.New("give either one token, or --object NAME")
		}
		return nil
	}
	return c.onCluster(func(ctx context.Context, admin client.Admin, args []string) error {
		if len(args) == 0 {
			return c.revokeObject(ctx, admin, *object)
		}
		return c.revokeToken(ctx, admin, args[0])
	})
}

func (c *adminCommand) revokeObject(ctx context.Context, admin client.Admin, name string) error {
	revoked, err := admin.RevokeObjectTokens(ctx, name)
	if err != nil {
		return err
	}
	c.noteIfAbsent(ctx, admin, revoked.Object)
	c.warnOfPending(revoked.Pending)
	return c.say(revoked, "Revoked the tokens that name %s and were issued before %s.", revoked.Object, revoked.IssuedBefore.Format(time.RFC3339))
}

// noteIfAbsent keeps a mistyped name from passing for the real one.
func (c *adminCommand) noteIfAbsent(ctx context.Context, admin client.Admin, name string) {
	if _, err := admin.Inspect(ctx, name); client.ErrorCode(err) == client.CodeNotFound {
		fmt.Fprintf(c.ErrOrStderr(), "Note: no object is named %s now.\n", name)
	}
}

func (c *adminCommand) revokeToken(ctx context.Context, admin client.Admin, token string) error {
	if token == "-" {
		text, err := io.ReadAll(io.LimitReader(c.InOrStdin(), maxTokenInputBytes))
		if err != nil {
			return err
		}
		token = strings.TrimSpace(string(text))
	}
	revoked, err := admin.RevokeToken(ctx, token)
	if err != nil {
		return err
	}
	c.warnOfPending(revoked.Pending)
	if !revoked.Expires.IsZero() && revoked.Expires.Before(time.Now()) {
		return c.say(revoked, "The token had already expired, at %s.", revoked.Expires.Format(time.RFC3339))
	}
	return c.say(revoked, "Revoked the token.")
}
