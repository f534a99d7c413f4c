package catalog

import (
	"context"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/tenant/policy"
	"github.com/coveydb/covey/internal/tenant/share"
)

// timing is a variable so that tests need not wait for hours.
type timing struct {
	// sync is the time between syncs that no query asks for, and list that between listings that nothing calls for.
	sync, list time.Duration
	// A query waits brief for its own sync, unless the last one began longer than stale ago.
	brief, stale time.Duration
	// A sync waits for a node's answer for patience, and a thorough one for the whole of ask.
	patience, ask time.Duration
	// silence is the least time between the listings that make up for a node which does not answer.
	silence time.Duration
	// retry is the time until a manifest that could not be read is tried again.
	retry time.Duration
	// A catalog goes after idle with no query, and a feed after unpulled with no pull.
	idle, unpulled time.Duration
}

var usualTiming = timing{
	sync: time.Second, list: 10 * time.Minute, brief: 500 * time.Millisecond, stale: 5 * time.Second,
	patience: 250 * time.Millisecond, ask: 2 * time.Second, silence: 10 * time.Second, retry: 5 * time.Second,
	idle: time.Hour, unpulled: 5 * time.Minute,
}

var errStopping = call.Fail(call.CodeUnavailable, "the node is stopping")

// Catalog is one node's catalog. Its errors are a *call.Failure, or the context's.
type Catalog struct {
	node   *node.Node
	policy *policy.Store
	timing timing
	feed   *feed

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// current is nil while the catalog is not in use.
	current  *instance
	users    int
	lastUsed time.Time
}

// New has a node answer other nodes' catalogs. It builds nothing.
func New(n *node.Node, settings *policy.Store) *Catalog { return newCatalog(n, settings, usualTiming) }

func newCatalog(n *node.Node, settings *policy.Store, t timing) *Catalog {
	c := &Catalog{node: n, policy: settings, timing: t}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.feed = &feed{summaries: n.Objects().Summaries, watchSwaps: n.Archive().WatchSwaps, lifetime: t.unpulled}
	n.Answer(topic, node.Answering(c.feed.pull))
	return c
}

// Close comes before the node's.
func (c *Catalog) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
	c.feed.close()
}

// Entries waits for a whole sync that begins after the call, and returns the objects whose names begin with prefix, in order.
func (c *Catalog) Entries(ctx context.Context, prefix string) ([]Entry, error) {
	return c.entries(ctx, prefix, true)
}

// Poller returns Entries for one caller that asks again and again. Its later answers leave what a
// silent node has done to the next listing, since a whole sync would list the bucket for each.
func (c *Catalog) Poller(prefix string) func(context.Context) ([]Entry, error) {
	thorough := true
	return func(ctx context.Context) ([]Entry, error) {
		entries, err := c.entries(ctx, prefix, thorough)
		thorough = thorough && err != nil
		return entries, err
	}
}

func (c *Catalog) entries(ctx context.Context, prefix string, thorough bool) ([]Entry, error) {
	in, err := c.use()
	if err != nil {
		return nil, err
	}
	defer c.release()
	if err := in.await(ctx, in.want(thorough), nil); err != nil {
		return nil, err
	}
	return in.entries.under(prefix), nil
}

// Query runs one statement that only reads. The answer is whole, so sending it holds nobody up.
func (c *Catalog) Query(ctx context.Context, statement *call.Statement) (*call.Rows, error) {
	in, err := c.use()
	if err != nil {
		return nil, err
	}
	defer c.release()
	if err := in.awaitFresh(ctx); err != nil {
		return nil, err
	}
	return in.table.query(ctx, statement)
}

// Begin returns a context for Query, to which the answer is charged until it has been sent.
func (c *Catalog) Begin(ctx context.Context) *share.Call {
	return c.node.Memory().Begin(ctx, databaseName)
}

// use returns the instance, which stays until release.
func (c *Catalog) use() (*instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil, errStopping
	}
	if c.current == nil {
		in := c.newInstance()
		c.current = in
		c.running.Go(func() { in.run(c.dropIfIdle) })
	}
	c.users++
	return c.current, nil
}

func (c *Catalog) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users--
	c.lastUsed = time.Now()
}

func (c *Catalog) dropIfIdle() (dropped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == 0 && time.Since(c.lastUsed) >= c.timing.idle {
		c.current = nil
	}
	return c.current == nil
}
