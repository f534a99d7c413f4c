// Package cluster runs real covey processes on loopback, for tests, drills and benchmarks.
package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/cluster/placement"
)

// patience is how long Await waits.
const patience = 2 * time.Minute

// Build builds the covey binary into dir, with any further flags of `go build`.
func Build(ctx context.Context, dir string, flags ...string) (binary string, err error) {
	return BuildPackage(ctx, "github.com/coveydb/covey/cmd/covey", dir, flags...)
}

// BuildPackage is Build for a main package that adds methods.
func BuildPackage(ctx context.Context, path, dir string, flags ...string) (binary string, err error) {
	binary = filepath.Join(dir, "covey")
	args := append(append([]string{"build", "-o", binary}, flags...), path)
	if out, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}

// Options describe a cluster.
type Options struct {
	Binary string
	// Dir holds the data directories, the logs and, by default, the bucket.
	Dir   string
	Nodes int
	// Env has each node's settings, as NAME=VALUE.
	Env []string
	// Bucket is a URL, if the bucket is not a directory under Dir.
	Bucket string
	// Embedded has the nodes run etcd themselves. Otherwise it runs in this process.
	Embedded bool
	// Token and TLS are for calling nodes whose Env asks for them.
	Token string
	TLS   *tls.Config
}

// Cluster is a set of nodes named n1, n2 and so on.
type Cluster struct {
	Options
	Nodes []*Node

	ports    *ports
	etcd     *placement.Local
	etcdAddr string
}

// Start starts a cluster, and waits until every node reaches every other.
func Start(ctx context.Context, options Options) (c *Cluster, err error) {
	c = &Cluster{Options: options}
	if c.Bucket == "" {
		c.Bucket = bucket.FileURL(filepath.Join(c.Dir, "bucket"))
	}
	if c.ports, err = reservePorts(); err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	c.etcdAddr = c.ports.next()
	if !c.Embedded {
		if err := c.StartEtcd(ctx); err != nil {
			return err
		}
	}
	for range c.Options.Nodes {
		if err := c.Add().Launch(); err != nil {
			return err
		}
	}
	return c.AwaitLinked(ctx)
}

// Add describes one more node, and does not start it.
func (c *Cluster) Add() *Node {
	name, listen := fmt.Sprintf("n%d", len(c.Nodes)+1), c.ports.next()
	n := &Node{
		Name: name, URL: "http://" + listen, Dir: filepath.Join(c.Dir, name), LogPath: filepath.Join(c.Dir, name+".log"),
		Command: []string{c.Binary}, Env: c.Env, Token: c.Token,
		Flags: []string{"--listen", listen, "--peer-listen", c.ports.next(), "--bucket", c.Bucket},
	}
	if c.TLS != nil {
		n.URL, n.HTTP = "https://"+listen, &http.Client{Transport: &http.Transport{TLSClientConfig: c.TLS.Clone()}}
	}
	switch {
	case !c.Embedded:
		n.Flags = append(n.Flags, "--placement", c.etcdAddr)
	case len(c.Nodes) == 0:
		n.Flags = append(n.Flags, "--placement-listen", c.etcdAddr)
	default:
		n.Flags = append(n.Flags, "--placement-listen", c.ports.next(), "--join", c.etcdAddr)
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// StartEtcd starts the external etcd on whatever data it has.
func (c *Cluster) StartEtcd(ctx context.Context) (err error) {
	c.etcd, err = placement.StartLocal(ctx, filepath.Join(c.Dir, "etcd"), c.etcdAddr, slog.New(slog.DiscardHandler))
	return err
}

// StopEtcd stops the external etcd.
func (c *Cluster) StopEtcd() {
	if c.etcd != nil {
		c.etcd.Close()
		c.etcd = nil
	}
}

// WipeEtcd stops the external etcd, and deletes its data.
func (c *Cluster) WipeEtcd() error {
	c.StopEtcd()
	return os.RemoveAll(filepath.Join(c.Dir, "etcd"))
}

// Close kills every node.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.StopEtcd()
	c.ports.release()
}

// Running lists the nodes that have a process.
func (c *Cluster) Running() []*Node {
	var running []*Node
	for _, n := range c.Nodes {
		if n.Running() {
			running = append(running, n)
		}
	}
	return running
}

// Named returns the node with a name, or nil.
func (c *Cluster) Named(name string) *Node {
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// Client returns a driver that knows the given nodes, or all of them.
func (c *Cluster) Client(nodes ...*Node) (*client.Client, error) {
	if len(nodes) == 0 {
		nodes = c.Nodes
	}
	config := client.Config{Token: c.Token, TLS: c.TLS}
	for _, n := range nodes {
		config.URLs = append(config.URLs, n.URL)
	}
	return client.New(config)
}

// AwaitLinked waits until every running node is ready, and reaches every other.
func (c *Cluster) AwaitLinked(ctx context.Context) error {
	running := c.Running()
	for _, n := range running {
		if err := n.AwaitReady(ctx); err != nil {
			return err
		}
	}
	for _, n := range running {
		driver, err := c.Client(n)
		if err != nil {
			return err
		}
		err = Await(ctx, n.Name+" reaches every node", func() bool {
			nodes, _ := driver.Admin().Nodes(ctx, client.NodesOptions{})
			reached := 0
			for _, info := range nodes {
				if other := c.Named(info.Name); info.Reachable && !info.Starting && other != nil && other.Running() && info.Started.After(other.launched) {
					reached++
				}
			}
			return reached == len(running)
		})
		if driver.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Await waits until a condition holds.
func Await(ctx context.Context, what string, holds func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for !holds() {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting until %s: %w", what, ctx.Err())
		}
	}
	return nil
}

// FreeAddress returns a loopback address that is the cluster's to use for something else.
func (c *Cluster) FreeAddress() string { return c.ports.next() }
