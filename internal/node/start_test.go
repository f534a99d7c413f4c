package node_test

import (
	"bytes"
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/store"
)

type onWaitingLine func()

func (f onWaitingLine) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("waiting for the placement store")) {
		f()
	}
	return len(line), nil
}

func TestStartOutlastsAnOutageOfEtcd(t *testing.T) {
	t.Parallel()
	fatalIf := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	quiet, address := slog.New(slog.DiscardHandler), buckettest.FreeAddress(t)
	places := placement.Dial(placement.Options{Cluster: "test", Log: quiet}, placement.External{Endpoints: []string{address}})
	defer places.Close()
	copies, err := store.Open(store.Options{FS: disk.OS, Dir: t.TempDir(), Log: quiet})
	fatalIf(err)
	defer copies.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fatalIf(err)

	// etcd comes only once the node has failed to reach it.
	startEtcd := sync.OnceFunc(func() {
		etcd, err := placement.StartLocal(t.Context(), t.TempDir(), address, quiet)
		fatalIf(err)
		t.Cleanup(etcd.Close)
	})
	n, err := node.Start(t.Context(), node.Options{
		Level:    format.At(format.Newest),
		Settings: config.Default(), Store: copies, Bucket: buckettest.NewMemory(), Placement: places,
		PeerListener: listener, Log: slog.New(slog.NewTextHandler(onWaitingLine(startEtcd), nil)),
	})
	fatalIf(err)
	defer n.Close()
	if nodes := n.Nodes(); len(nodes) != 1 {
		t.Errorf("the live nodes are %+v", nodes)
	}
}
