package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

const (
	// Of the tenants, a few are awake at a time, and then are left to be sealed and evicted.
	tenants, awake = 30, 5
	visit          = 100
	workers        = 16
	callTimeout    = 30 * time.Second

	// Every write replaces one of a few rows, so that no object grows.
	createTable = "CREATE TABLE IF NOT EXISTS ring (slot INTEGER PRIMARY KEY, body)"
	replaceRow  = "REPLACE INTO ring VALUES (abs(random() % 4), randomblob(3000))"
	readRows    = "SELECT slot, body FROM ring"
)

// churn is the load: tenants that wake and sleep, an object that never rests,
// objects that are made and deleted, and clients that walk away.
type churn struct {
	*cluster.Cluster
	driver *client.Client
	pace   *rate.Limiter

	done, failed, names atomic.Int64
	firstFailure        sync.Once
}

func newChurn(c *cluster.Cluster, perSecond int) (*churn, error) {
	driver, err := c.Client()
	return &churn{Cluster: c, driver: driver, pace: rate.NewLimiter(rate.Limit(perSecond), 1)}, err
}

func tenant(i int64) string { return fmt.Sprintf("tenant-%d", i%tenants) }

func (c *churn) run(ctx context.Context, until time.Time) error {
	for i := range int64(tenants) {
		if _, err := c.driver.Object(tenant(i)).Exec(ctx, createTable); err != nil {
			return err
		}
		c.names.Add(1)
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for i := int64(0); time.Now().Before(until) && c.pace.Wait(ctx) == nil; i++ {
		object := tenant(i/visit + rand.Int64N(awake))
		if rand.N(5) == 0 {
			object = tenant(0)
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			if err := c.operate(ctx, c.driver.Object(object), object); err != nil {
				c.failed.Add(1)
				c.firstFailure.Do(func() { fmt.Printf("the first failure, on %s: %v\n", object, err) })
			}
			c.done.Add(1)
			return nil
		})
	}
	return errors.Join(group.Wait(), ctx.Err())
}

func (c *churn) operate(ctx context.Context, object *client.Object, name string) (err error) {
	switch n := rand.N(100); {
	case n < 30:
		_, err = object.Exec(ctx, replaceRow)
	case n < 45:
		_, err = object.Exec(ctx, readRows)
	case n < 65:
		err = c.post(ctx, name+"/sql", fmt.Sprintf(`{"sql": %q}`, replaceRow))
	case n < 85:
		err = c.post(ctx, name+"/sql", fmt.Sprintf(`{"sql": %q}`, readRows))
	case n < 93:
		err = object.Transact(ctx, func(s *client.Session) error {
			_, err := s.Exec(ctx, replaceRow)
			return err
		})
	case n < 95:
		// A stream that is never closed must expire.
		err = c.post(ctx, name+"/v3/pipeline", fmt.Sprintf(`{"requests": [{"type": "sequence", "sql": "BEGIN; %s"}]}`, readRows))
	case n < 97:
		err = c.reconnect(ctx, name)
	default:
		err = c.makeAndDelete(ctx)
	}
	return err
}

func (c *churn) post(ctx context.Context, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Nodes[rand.N(len(c.Nodes))].URL+"/db/"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = rand.N(10) == 0
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}

// reconnect drops a new driver's connections while it has a TEMP table.
func (c *churn) reconnect(ctx context.Context, name string) error {
	driver, err := c.Client()
	if err != nil {
		return err
	}
	defer driver.Close()
	_, err = driver.Object(name).Session().Exec(ctx, "CREATE TEMP TABLE scratch AS "+readRows)
	return err
}

// makeAndDelete uses a name that is never used again, so that whatever is kept for each name shows.
func (c *churn) makeAndDelete(ctx context.Context) error {
	name := fmt.Sprintf("passing-%d", c.names.Add(1))
	if _, err := c.driver.Object(name).Exec(ctx, createTable+";"+replaceRow); err != nil {
		return err
	}
	return c.driver.Admin().Delete(ctx, name, client.DeleteOptions{})
}

// check fails if the load did not do what makes a flat line mean something.
func (c *churn) check(ctx context.Context) error {
	if failed, done := c.failed.Load(), c.done.Load(); failed*100 > done {
		return fmt.Errorf("%d of %d operations failed", failed, done)
	}
	for _, metric := range []string{"covey_seals_total", "covey_rotations_total", `covey_bucket_requests_total{op="delete"}`} {
		total := 0.0
		for _, n := range c.Nodes {
			value, err := n.Metric(ctx, metric)
			if err != nil {
				return err
			}
			total += value
		}
		if fmt.Printf("%s %.0f\n", metric, total); total == 0 {
			return fmt.Errorf("nothing churned: %s is 0", metric)
		}
	}
	return nil
}
