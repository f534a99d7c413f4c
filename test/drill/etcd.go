package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"io"
	"net/url"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"github.com/coveydb/covey/internal/dev"
)

// etcdCommand makes this program one member of an external etcd, so that the
// member can be paused. It takes the arguments that cluster.Node gives a node.
const etcdCommand = "serve"

func serveEtcd(args []string) error {
	cfg := embed.NewConfig()
	flags := flag.NewFlagSet(etcdCommand, flag.ContinueOnError)
	flags.Bool(dev.ExitWithStdinFlag, true, "")
	flags.StringVar(&cfg.Name, "name", "", "")
	flags.StringVar(&cfg.Dir, "data-dir", "", "")
	flags.StringVar(&cfg.InitialCluster, "members", "", "")
	clients, peers := flags.String("listen", "", ""), flags.String("peer-listen", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: *clients}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: *peers}}
	cfg.AdvertiseClientUrls, cfg.AdvertisePeerUrls = cfg.ListenClientUrls, cfg.ListenPeerUrls
	cfg.LogLevel, cfg.UnsafeNoFsync, wal.SegmentSizeBytes = "error", true, 1<<20
	if _, err := embed.StartEtcd(cfg); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// etcdLeader returns the index of the endpoint whose member leads.
func etcdLeader(ctx context.Context, endpoints []string, secure *tls.Config) (int, error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: endpoints, TLS: secure, Logger: zap.NewNop()})
	if err != nil {
		return 0, err
	}
	defer etcd.Close()
	for i, endpoint := range endpoints {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		status, err := etcd.Status(ctx, endpoint)
		cancel()
		if err == nil && status.Leader == status.Header.MemberId {
			return i, nil
		}
	}
	return 0, errors.New("etcd has no leader")
}
