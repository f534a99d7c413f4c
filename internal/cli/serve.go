package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/dev"
	"github.com/coveydb/covey/internal/server"
	"github.com/coveydb/covey/internal/sql/method"
)

func serveCommand(methods ...method.Any) *cobra.Command {
	settings := config.Default()
	var exitWithStdin bool
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node. With no flags it stands alone on 127.0.0.1:8080, with its own etcd and a
bucket under ./covey-data. SIGTERM hands its objects over and exits 0.

Each flag is also a variable. --object-*, --node-*, --limit-*, --idempotency-* and
--log-slow-ms have the flag's name (OBJECT_REPLICAS), and the others COVEY_ before it
(COVEY_DATA_DIR).`,
		Example: `  covey serve
  covey serve --bucket s3://my-bucket/covey --auth-keys token.pub \
    --listen 10.0.0.2:8080 --tls-cert certs/tls.crt --tls-key certs/tls.key \
    --peer-listen 10.0.0.2:8081 --peer-certs certs \
    --placement-listen 10.0.0.2:8082 --join 10.0.0.1:8082`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := settings.Resolve(command.Flags(), os.Getenv); err != nil {
				return err
			}
			if exitWithStdin {
				go func() {
					_, _ = io.Copy(io.Discard, os.Stdin)
					os.Exit(1)
				}()
			}
			return serve(untilSignal(command.Context()), settings, methods)
		},
	}
	settings.AddFlags(command.Flags())
	command.Flags().BoolVar(&exitWithStdin, dev.ExitWithStdinFlag, false, "exit when standard input closes")
	command.Flags().Lookup(dev.ExitWithStdinFlag).Hidden = true
	return command
}

func serve(ctx context.Context, settings *config.Settings, methods []method.Any) error {
	options := &slog.HandlerOptions{Level: settings.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if settings.LogJSON {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	log := slog.New(handler).With("self", settings.Name)
	slog.SetDefault(log)

	node, err := server.Start(ctx, settings, version(), log, methods...)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer node.Stop()
	select {
	case <-ctx.Done():
		return nil
	case err := <-node.Failed():
		return err
	}
}

// untilSignal ends with the first SIGINT or SIGTERM. A second SIGINT kills the
// process; a second SIGTERM does not, since supervisors send it more than once.
func untilSignal(ctx context.Context) context.Context {
	// Nothing reads this channel. signal.Ignore would leave a moment in which SIGTERM kills.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
