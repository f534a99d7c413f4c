package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/coveydb/covey/test/cluster"
)

const failoverTrials = 7

func (b *bench) failover(ctx context.Context) error {
	c, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.create(ctx, 0, "f1"); err != nil {
		return err
	}
	fmt.Println("| fault | to the next acknowledged write |\n| --- | --- |")
	for _, fault := range []struct {
		name   string
		signal syscall.Signal
	}{{"kill -9", syscall.SIGKILL}, {"SIGSTOP", syscall.SIGSTOP}} {
		pauses, err := c.failovers(ctx, "f1", fault.signal, failoverTrials)
		if err != nil {
			return err
		}
		fmt.Printf("| Covey: %s of the owner | %s |\n", fault.name, spread(pauses))
	}
	if b.alone {
		return nil
	}
	pauses, err := b.etcdFailovers(ctx)
	if err == nil {
		fmt.Printf("| etcd: kill -9 of the leader | %s |\n", spread(pauses))
	}
	return err
}

// failovers signals an object's owner, and times the next write through the other nodes.
func (c *covey) failovers(ctx context.Context, db string, signal syscall.Signal, trials int) (pauses []time.Duration, err error) {
	rows, err := c.count(ctx, 0, db)
	for range trials {
		var pause time.Duration
		if err == nil {
			pause, err = c.failover(ctx, db, signal)
		}
		pauses, rows = append(pauses, pause), rows+2
	}
	if err != nil {
		return nil, err
	}
	if got, err := c.count(ctx, 0, db); err != nil || got != rows {
		return nil, errors.Join(err, fmt.Errorf("%s has %d rows after its failovers, not %d", db, got, rows))
	}
	return pauses, nil
}

func (c *covey) failover(ctx context.Context, db string, signal syscall.Signal) (time.Duration, error) {
	if _, err := c.count(ctx, 0, db); err != nil {
		return 0, err
	}
	if err := c.awaitZero(ctx, "covey_replica_lag_bytes"); err != nil {
		return 0, err
	}
	owner, err := c.owner(ctx, db)
	if err != nil {
		return 0, err
	}
	if err := c.useOnly(c.without(owner)...); err != nil {
		return 0, err
	}
	// This write is in no segment yet, so the takeover has to find it.
	if err := c.insert(ctx, 0, db); err != nil {
		return 0, err
	}
	began := time.Now()
	owner.Signal(signal)
	if err := c.insert(ctx, 0, db); err != nil {
		return 0, err
	}
	pause := time.Since(began)
	owner.Kill()
	if err := owner.Start(ctx); err != nil {
		return 0, err
	}
	return pause, c.AwaitLinked(ctx)
}

func (c *covey) without(node *cluster.Node) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n == node })
}

func (b *bench) etcdFailovers(ctx context.Context) (pauses []time.Duration, err error) {
	for range failoverTrials {
		pause, err := b.etcdFailover(ctx)
		if err != nil {
			return nil, fmt.Errorf("etcd (Debian's etcd-server): %w", err)
		}
		pauses = append(pauses, pause)
	}
	return pauses, nil
}

func (b *bench) etcdFailover(ctx context.Context) (time.Duration, error) {
	members, err := b.startEtcd(ctx)
	defer func() {
		for _, member := range members {
			_ = member.Process.Kill()
			_ = member.Wait()
		}
	}()
	if err != nil {
		return 0, err
	}
	var urls []string
	for url := range members {
		urls = append(urls, url)
	}
	etcd, err := clientv3.New(clientv3.Config{Endpoints: urls, Logger: zap.NewNop()})
	if err != nil {
		return 0, err
	}
	defer etcd.Close()
	put := func() error {
		return cluster.Await(ctx, "etcd takes a write", func() bool {
			// A write that was passed to the dead leader would wait for seconds.
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			_, err := etcd.Put(ctx, "key", body)
			return err == nil
		})
	}
	if err := put(); err != nil {
		return 0, err
	}
	for _, url := range urls {
		if status, err := etcd.Status(ctx, url); err == nil && status.Leader == status.Header.MemberId {
			began := time.Now()
			err := errors.Join(members[url].Process.Kill(), put())
			return time.Since(began), err
		}
	}
	return 0, errors.New("no member is the leader")
}

// startEtcd starts three members with their default settings, and returns them by client URL.
func (b *bench) startEtcd(ctx context.Context) (map[string]*exec.Cmd, error) {
	dir, err := b.scratch("etcd")
	if err != nil {
		return nil, err
	}
	var urls, peers []string
	for i := range 6 {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		if urls = append(urls, "http://127.0.0.1:"+port); i < 3 {
			peers = append(peers, fmt.Sprintf("m%d=%s", i, urls[i]))
		}
	}
	members := map[string]*exec.Cmd{}
	for i := range 3 {
		name, peer, url := fmt.Sprintf("m%d", i), urls[i], urls[3+i]
		member := exec.CommandContext(ctx, "etcd", "--name", name, "--data-dir", filepath.Join(dir, name),
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", url, "--advertise-client-urls", url)
		if err := member.Start(); err != nil {
			return members, err
		}
		members[url] = member
	}
	return members, nil
}
