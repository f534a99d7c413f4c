package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/call"
)

const (
	defaultTokenKeyFile       = "token.key"
	defaultTokenPublicKeyFile = "token.pub"
)

func newTokenCommand() *cobra.Command {
	var scope auth.Scope
	var keyFile, lifetime string
	cmd := &cobra.Command{
		Use:   "token (--object NAME | --prefix PREFIX | --all | --admin)",
		Short: "Mint an access token",
		Long: `Mint an access token, and print it. No node is contacted: the token is signed with
the private key from "covey token keygen", and nodes check it with the public one.`,
		Example: `  covey token keygen
  covey token --object acme --expires 30d
  covey token --prefix acme- --read-only --expires 1h
  covey token --prefix preview- --manage
  export COVEY_TOKEN=$(covey token --admin --expires 8h)`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if scope.Expires, err = tokenExpiry(lifetime); err != nil {
				return err
			}
			key, err := auth.LoadPrivateKey(keyFile)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf(`%w: name the private key with --key, or make one with "covey token keygen"`, err)
			} else if err != nil {
				return err
			}
			token, err := auth.Mint(key, scope)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&keyFile, "key", defaultTokenKeyFile, "`file` of the private key")
	flags.StringVar(&scope.Object, "object", "", "allow the one object with this `name`")
	flags.StringVar(&scope.Prefix, "prefix", "", "allow every object whose name starts with this `prefix`")
	flags.BoolVar(&scope.All, "all", false, "allow every object")
	flags.BoolVar(&scope.Admin, "admin", false, "allow every object, and administration")
	flags.BoolVar(&scope.ReadOnly, "read-only", false, "allow no write")
	flags.BoolVar(&scope.Manage, "manage", false, "with --prefix: also allow create, fork, restore, export and delete within it")
	flags.StringVar(&lifetime, "expires", "never", "`lifetime`, such as 15m, 12h or 90d")
	cmd.MarkFlagsOneRequired("object", "prefix", "all", "admin")
	cmd.AddCommand(newTokenKeygenCommand(), revokeCommand())
	return cmd
}

func tokenExpiry(lifetime string) (time.Time, error) {
	if lifetime == "never" {
		return time.Time{}, nil
	}
	// Whole days are the calendar's, and may be more than a TTL can have.
	if count, ok := strings.CutSuffix(lifetime, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil && days > 0 {
			return time.Now().AddDate(0, 0, int(days)), nil
		}
	} else if d, err := call.ParseTTL(lifetime); err == nil {
		return time.Now().Add(d), nil
	}
	return time.Time{}, fmt.Errorf(`--expires is %q: give a lifetime such as 15m, 12h or 90d, or "never"`, lifetime)
}

func newTokenKeygenCommand() *cobra.Command {
	var keyFile, publicFile string
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a key pair for access tokens",
		Long: `Make a key pair for access tokens. The private key goes to a new file, and the
public key is added to the file that nodes read.

To rotate, make a second pair with the same --public file, and copy that file to
the nodes, which follow it without a restart. Once clients have new tokens,
delete the old key from the file.`,
		Example: "  covey token keygen\n  covey token keygen --key next.key",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			private, public, err := auth.GenerateKey()
			if err != nil {
				return err
			}
			if err := writeTokenKey(keyFile, os.O_EXCL, 0o600, private); errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists: to make another key, name a new file with --key", keyFile)
			} else if err != nil {
				return err
			}
			label := fmt.Appendf(nil, "\n# Made on %s\n", time.Now().UTC().Format(time.RFC3339))
			if err := writeTokenKey(publicFile, os.O_APPEND, 0o644, append(label, public...)); err != nil {
				return errors.Join(err, os.Remove(keyFile))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Private key: %s (mints tokens; nodes do not need it)\nPublic keys: %s (for every node)\n", keyFile, publicFile)
			return err
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", defaultTokenKeyFile, "new `file` for the private key")
	cmd.Flags().StringVar(&publicFile, "public", defaultTokenPublicKeyFile, "`file` to add the public key to")
	return cmd
}

func writeTokenKey(path string, flag int, mode fs.FileMode, text []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Sync(), f.Close())
}
