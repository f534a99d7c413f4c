package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/cluster/pki"
)

const (
	defaultURL = "http://127.0.0.1:8080"
	// remoteRetryFor outlasts a takeover that has to wait for a lease.
	remoteRetryFor = 30 * time.Second
)

// remote holds the flags that say how a client command reaches a cluster.
type remote struct{ url, token, ca string }

// addRemoteFlags gives a command --url, --token and --ca.
func addRemoteFlags(command *cobra.Command) *remote {
	// The variables are read later and are not defaults, or --help would print the token.
	r, flags := new(remote), command.Flags()
	flags.StringVar(&r.url, "url", "", "`URL` of a node, or several with commas (COVEY_URL; default "+defaultURL+")")
	flags.StringVar(&r.token, "token", "", "access `TOKEN` (COVEY_TOKEN)")
	flags.StringVar(&r.ca, "ca", "", "PEM `FILE` of the authority that signed the nodes' certificates (COVEY_CA)")
	return r
}

func (r *remote) config() (client.Config, error) {
	config := client.Config{
		URLs:     strings.Split(cmp.Or(r.url, os.Getenv("COVEY_URL"), defaultURL), ","),
		Token:    cmp.Or(r.token, os.Getenv("COVEY_TOKEN")),
		RetryFor: remoteRetryFor,
	}
	if path := cmp.Or(r.ca, os.Getenv("COVEY_CA")); path != "" {
		roots, err := pki.LoadRoots(path)
		if err != nil {
			return config, fmt.Errorf("--ca: %w", err)
		}
		config.TLS = &tls.Config{RootCAs: roots}
	}
	return config, nil
}

// connect returns a client that has reached a node, so that a wrong URL or token
// is reported at once and not after the retries. The caller closes it.
func (r *remote) connect(ctx context.Context) (*client.Client, error) {
	config, err := r.config()
	if err != nil {
		return nil, err
	}
	c, err := client.New(config)
	if err != nil {
		return nil, err
	}
	if err = c.Ping(ctx); err == nil {
		return c, nil
	}
	c.Close()
	switch client.ErrorCode(err) {
	case client.CodeUnavailable:
		if strings.Contains(err.Error(), "this node is starting") {
			return nil, err
		}
		return nil, fmt.Errorf("%w\nStart a cluster with `covey dev`, or name one with --url or COVEY_URL", err)
	case client.CodeUnauthorized:
		return nil, fmt.Errorf("%w\nGive a token from `covey token` with --token or COVEY_TOKEN", err)
	}
	return nil, err
}
