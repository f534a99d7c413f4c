// Package dev runs a cluster of real processes on one machine.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
)

// ExitWithStdinFlag makes `covey serve` exit when its standard input closes. It
// is how the nodes die with their parent, even one that is killed.
const ExitWithStdinFlag = "exit-with-stdin"

const (
	maxNodes     = 32
	startTimeout = 2 * time.Minute
	defaultPort  = 8080
)

// Options describe the cluster.
type Options struct {
	// Binary is the covey that the nodes run.
	Binary string
	Nodes  int
	Dir    string
	// Port is the first node's. With 0, every port is a free one.
	Port         int
	RestartAfter time.Duration
	Out          io.Writer
}

// Run runs the cluster until ctx ends, and then stops it cleanly.
func Run(ctx context.Context, o Options) error {
	if err := o.check(); err != nil {
		return err
	}
	lock, err := lockDir(o.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	addresses, release, err := reserve(o.Port, 2*o.Nodes)
	if err != nil {
		return err
	}
	etcd, err := startEtcd(ctx, filepath.Join(o.Dir, "etcd"))
	if release(); err != nil {
		return err
	}
	defer etcd.Close()
	nodes, err := o.plan(addresses, etcd.Endpoint)
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := o.start(ctx, nodes, &running); err != nil {
		return err
	}
	o.greet(nodes)
	for _, n := range nodes {
		running.Go(func() { n.supervise(ctx, &running, o.RestartAfter, o.Out) })
	}
	<-ctx.Done()
	fmt.Fprintln(o.Out, "Stopping the nodes.")
	return nil
}

func (o Options) check() error {
	switch {
	case o.Nodes < 1 || o.Nodes > maxNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", maxNodes)
	case o.Port < 0 || o.Port > 65536-2*o.Nodes:
		return fmt.Errorf("--port must be from 0 to %d", 65536-2*o.Nodes)
	case o.Dir == "":
		return errors.New("--dir cannot be empty")
	case o.RestartAfter < 0:
		return errors.New("--restart-after cannot be negative")
	}
	return nil
}

func lockDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "dev.lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another `covey dev` is running in %s: stop it, or pass --dir and --port", dir)
	}
	return lock, nil
}

// reserve holds the nodes' ports, so that a busy one is reported before anything starts.
func reserve(first, count int) (addresses []string, release func(), err error) {
	var listeners []net.Listener
	release = func() {
		for _, listener := range listeners {
			listener.Close()
		}
	}
	for i := range count {
		port := 0
		if first != 0 {
			port = first + i
		}
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			release()
			return nil, nil, fmt.Errorf("%w: choose other ports with --port", err)
		}
		listeners, addresses = append(listeners, listener), append(addresses, listener.Addr().String())
	}
	return addresses, release, nil
}

// startEtcd starts it empty, or the last run's nodes would seem alive for their TTL.
func startEtcd(ctx context.Context, dir string) (*placement.Local, error) {
	if err := os.RemoveAll(filepath.Join(dir, "member")); err != nil {
		return nil, err
	}
	return placement.StartLocal(ctx, dir, "127.0.0.1:0", slog.Default())
}

func (o Options) plan(addresses []string, etcd string) ([]*node, error) {
	bucketDir, err := filepath.Abs(filepath.Join(o.Dir, "bucket"))
	if err != nil {
		return nil, err
	}
	shared := []string{"--" + ExitWithStdinFlag, "--placement", etcd}
	if os.Getenv("COVEY_BUCKET") == "" {
		shared = append(shared, "--bucket", bucket.FileURL(bucketDir))
	}
	if os.Getenv("OBJECT_REPLICAS") == "" && o.Nodes < config.Default().Replicas {
		shared = append(shared, "--object-replicas", strconv.Itoa(o.Nodes))
	}
	var nodes []*node
	for i := range o.Nodes {
		name := "n" + strconv.Itoa(i+1)
		n := &node{name: name, url: "http://" + addresses[2*i], path: filepath.Join(o.Dir, name), binary: o.Binary}
		n.args = append([]string{
			"serve", "--name", name, "--data-dir", n.path, "--listen", addresses[2*i],
			"--peer-listen", addresses[2*i+1], "--advertise", addresses[2*i+1], "--client-url", n.url,
		}, shared...)
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (o Options) start(ctx context.Context, nodes []*node, running *sync.WaitGroup) error {
	for _, n := range nodes {
		if err := n.start(ctx, running); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, n := range nodes {
		if err := n.awaitReady(ctx, nodes); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) greet(nodes []*node) {
	for _, n := range nodes {
		fmt.Fprintf(o.Out, "%-4s %s  pid %-7d log %s.log\n", n.name, n.url, n.pid, n.path)
	}
	command := os.Args[0] + " sql"
	if o.Port != defaultPort {
		command += " --url " + nodes[0].url
	}
	fmt.Fprintf(o.Out, `
The cluster is ready. In another terminal, try:

  %s hello "CREATE TABLE IF NOT EXISTS t (x); INSERT INTO t VALUES (1); SELECT * FROM t"
  kill -9 $(cat %s.pid)

libSQL clients connect to %s/db/NAME/, and the console is at %[3]s/console/.
Ctrl-C stops the cluster and keeps its data.
`, command, nodes[0].path, nodes[0].url)
}
