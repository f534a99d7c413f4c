package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/test/cluster"
)

const (
	coveyCreate = "CREATE TABLE t (id INTEGER PRIMARY KEY, body TEXT)"
	coveyInsert = "INSERT INTO t (body) VALUES (?)"
	coveyRead   = "SELECT body FROM t WHERE id = ?"
)

//go:embed hrana.lua
var wrkScript []byte

// covey is a cluster of real processes, and a driver.
type covey struct {
	*cluster.Cluster
	driver *client.Client
	// s3 is nil if the bucket is a directory.
	s3 *s3
}

// startCovey starts nodes with the default settings, but for env.
func (b *bench) startCovey(ctx context.Context, nodes int, env ...string) (*covey, error) {
	dir, err := b.scratch("covey")
	if err != nil {
		return nil, err
	}
	c, options := new(covey), cluster.Options{Binary: b.binary, Dir: dir, Nodes: nodes, Env: env}
	if b.latency != nil {
		if c.s3, err = startS3(*b.latency); err != nil {
			return nil, err
		}
		options.Bucket, options.Env = c.s3.URL(s3Prefix), append(c.s3.Env(), env...)
	}
	if c.Cluster, err = cluster.Start(ctx, options); err != nil {
		c.s3.close()
		return nil, err
	}
	if err := c.useOnly(); err != nil {
		c.Close()
		c.s3.close()
		return nil, err
	}
	return c, nil
}

// useOnly makes a new driver for the given nodes, or for all of them.
func (c *covey) useOnly(nodes ...*cluster.Node) (err error) {
	if c.driver != nil {
		c.driver.Close()
	}
	c.driver, err = c.Client(nodes...)
	return err
}

func (c *covey) close() {
	c.driver.Close()
	c.Close()
	c.s3.close()
	os.RemoveAll(c.Dir)
}

func (c *covey) create(ctx context.Context, _ int, db string) error {
	_, err := c.driver.Object(db).Batch(ctx, client.Statement{SQL: coveyCreate}, client.Statement{SQL: coveyInsert, Args: []any{body}})
	return err
}

func (c *covey) insert(ctx context.Context, _ int, db string) error {
	_, err := c.driver.Object(db).Exec(ctx, coveyInsert, body)
	return err
}

func (c *covey) read(ctx context.Context, _ int, db string, id int) error {
	var got string
	return checkBody(c.driver.Object(db).QueryRow(ctx, coveyRead, id).Scan(&got), &got)
}

func (c *covey) createMixed(ctx context.Context, _ int, db string) error {
	var batch []client.Statement
	for _, sql := range mixedSchema("", "INTEGER PRIMARY KEY") {
		batch = append(batch, client.Statement{SQL: sql})
	}
	_, err := c.driver.Object(db).Batch(ctx, batch...)
	return err
}

var coveyLatest, coveyDebit, coveyCredit, coveyRecord = fmt.Sprintf(mixedLatest, ""), fmt.Sprintf(mixedDebit, ""), fmt.Sprintf(mixedCredit, ""), fmt.Sprintf(mixedRecord, "")

func (c *covey) latest(ctx context.Context, _ int, db string, account int) error {
	var got string
	return checkBody(c.driver.Object(db).QueryRow(ctx, coveyLatest, account).Scan(&got), &got)
}

func (c *covey) transfer(ctx context.Context, _ int, db string, from, to int) error {
	_, err := c.driver.Object(db).Batch(ctx,
		client.Statement{SQL: coveyDebit, Args: []any{from}},
		client.Statement{SQL: coveyCredit, Args: []any{to}},
		client.Statement{SQL: coveyRecord, Args: []any{from, body}})
	return err
}

func (c *covey) processes() (ids []int) {
	for _, n := range c.Running() {
		ids = append(ids, n.Pid())
	}
	return ids
}

func (c *covey) rest(ctx context.Context) error { return c.settle(ctx) }

func checkBody(err error, got *string) error {
	if err == nil && *got != body {
		return fmt.Errorf("a read gave %q", *got)
	}
	return err
}

func (c *covey) count(ctx context.Context, _ int, db string) (n int, err error) {
	err = c.driver.Object(db).QueryRow(ctx, "SELECT count(*) FROM t").Scan(&n)
	return n, err
}

// metric sums a metric over the running nodes.
func (c *covey) metric(ctx context.Context, name string) (sum float64, err error) {
	for _, n := range c.Running() {
		value, err := n.Metric(ctx, name)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

func (c *covey) readMetrics(ctx context.Context, into map[string]*float64) (err error) {
	for name, sum := range into {
		if *sum, err = c.metric(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (c *covey) awaitZero(ctx context.Context, metric string) error {
	const leastPause, longestPause = 200 * time.Millisecond, 2 * time.Second
	pause := leastPause
	return cluster.Await(ctx, metric+" is 0", func() bool {
		clock.Sleep(ctx, clock.Real, pause)
		began := time.Now()
		value, err := c.metric(ctx, metric)
		// With many objects a look is costly, and the round is charged for it.
		pause = min(max(50*time.Since(began), leastPause), longestPause)
		return err == nil && value == 0
	})
}

func (c *covey) settle(ctx context.Context) error {
	if err := c.awaitZero(ctx, "covey_replica_lag_bytes"); err != nil {
		return err
	}
	return c.awaitZero(ctx, "covey_bucket_lag_bytes")
}

func (c *covey) owner(ctx context.Context, db string) (*cluster.Node, error) {
	info, err := c.driver.Admin().Inspect(ctx, db)
	if err != nil {
		return nil, err
	}
	if info.Owner == nil {
		return nil, fmt.Errorf("%s has no owner", db)
	}
	return c.Named(*info.Owner), nil
}

func (c *covey) generate(ctx context.Context, w workload, dbs []string, d time.Duration) (sample, error) {
	script := filepath.Join(c.Dir, "hrana.lua")
	if err := os.WriteFile(script, wrkScript, 0o600); err != nil {
		return sample{}, err
	}
	sql, rows := coveyInsert, 0
	if w.kind == reads {
		sql, rows = coveyRead, readRows
	}
	before, err := c.metric(ctx, "covey_owner_calls_total")
	if err != nil {
		return sample{}, err
	}
	wrk := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", strconv.Itoa(w.clients), "--timeout", "20s",
		"--duration", fmt.Sprintf("%.0fs", d.Seconds()), "--script", script, c.Nodes[0].URL,
		"--", strings.ToLower(w.name), strconv.Itoa(len(dbs)), sql, body, strconv.Itoa(rows))
	wrk.Env = append(os.Environ(), "CONNECTIONS="+strconv.Itoa(w.clients))
	out, err := wrk.CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("run wrk: %w\n%s", err, out)
	}
	_, report, _ := strings.Cut(string(out), "result:")
	var s sample
	var micros, failed int
	var p50, p99 float64
	if _, err := fmt.Sscan(report, &s.count, &micros, &failed, &p50, &p99); err != nil || failed > 0 {
		return sample{}, fmt.Errorf("wrk gave no result, or had calls fail:\n%s", out)
	}
	if after, err := c.metric(ctx, "covey_owner_calls_total"); err != nil || int(after-before) < s.count {
		return sample{}, fmt.Errorf("wrk counted %d answers, but the nodes ran %.0f calls", s.count, after-before)
	}
	s.rate = float64(s.count) / (float64(micros) / 1e6)
	s.p50, s.p99 = time.Duration(p50*1e3), time.Duration(p99*1e3)
	if w.kind == inserts {
		s.written = s.count
	}
	return s, nil
}

// profile takes each node's CPU profile, and returns a function that waits for them.
func (c *covey) profile(ctx context.Context, dir, name string, d time.Duration) func() {
	var profiles sync.WaitGroup
	for _, n := range c.Nodes {
		profiles.Go(func() {
			profile, err := n.Get(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", d.Seconds()))
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, name+"-"+n.Name+".prof"), []byte(profile), 0o600)
			}
			if err != nil {
				fmt.Fprintln(os.Stderr, "bench: no profile:", err)
			}
		})
	}
	return profiles.Wait
}
