package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/test/cluster"
)

const (
	quietObject = "quiet"
	// quietRate is the quiet tenant's calls a second, of all kinds together.
	quietRate = 200
	// quietPatience is how long a call may take before it counts as an error.
	quietPatience = 5 * time.Second
	warmUpCalls   = 10
)

// probe is one kind of call. Each is judged by itself, since a median over reads and writes is neither's.
type probe struct {
	name string
	call func(context.Context) error
}

// quietTenant makes small calls at a steady rate, on connections of its own.
type quietTenant struct {
	probes  []probe
	http    *http.Client
	drivers []*client.Client
}

type quietResult struct {
	probes     []probeResult
	errors     int
	firstError error
}

type probeResult struct {
	name     string
	p50, p99 time.Duration
}

func newQuietTenant(ctx context.Context, c *covey, entries []*cluster.Node) (*quietTenant, error) {
	q := &quietTenant{http: &http.Client{Transport: new(http.Transport)}}
	err := c.create(ctx, 0, quietObject)
	for _, n := range entries {
		err = errors.Join(err, q.addProbes(n, len(entries) > 1))
	}
	for _, p := range q.probes {
		for range warmUpCalls {
			err = cmp.Or(err, p.call(ctx))
		}
	}
	if err != nil {
		q.close()
	}
	return q, err
}

func (q *quietTenant) addProbes(n *cluster.Node, named bool) error {
	// The driver's retries would hide a refusal.
	driver, err := client.New(client.Config{URLs: []string{n.URL}, RetryFor: time.Nanosecond})
	if err != nil {
		return err
	}
	q.drivers = append(q.drivers, driver)
	through, where := &covey{driver: driver}, ""
	if named {
		where = " at " + n.Name
	}
	q.probes = append(q.probes,
		probe{"HTTP write" + where, q.post(n, plainBody(coveyInsert, body), "")},
		probe{"HTTP read" + where, q.post(n, plainBody(coveyRead, 1), body)},
		probe{"driver write" + where, func(ctx context.Context) error { return through.insert(ctx, 0, quietObject) }},
		probe{"driver read" + where, func(ctx context.Context) error { return through.read(ctx, 0, quietObject, 1) }})
	return nil
}

func (q *quietTenant) post(n *cluster.Node, payload []byte, want string) func(context.Context) error {
	text := string(payload)
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.URL+"/db/"+quietObject+"/sql", strings.NewReader(text))
		if err != nil {
			return err
		}
		response, err := q.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(answer), want)) {
			err = fmt.Errorf("%s: %s", response.Status, answer)
		}
		return err
	}
}

func (q *quietTenant) close() {
	q.http.CloseIdleConnections()
	for _, driver := range q.drivers {
		driver.Close()
	}
}

func (q *quietTenant) measure(ctx context.Context, d time.Duration) quietResult {
	const gap = time.Second / quietRate
	result := quietResult{probes: make([]probeResult, len(q.probes))}
	interval, more := gap*time.Duration(len(q.probes)), during(d)
	var mu sync.Mutex
	var probing sync.WaitGroup
	for i, p := range q.probes {
		probing.Go(func() {
			clock.Sleep(ctx, clock.Real, gap*time.Duration(i))
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			var latencies []time.Duration
			for ; more() && ctx.Err() == nil; <-ticker.C {
				patient, cancel := context.WithTimeout(ctx, quietPatience)
				began := time.Now()
				err := p.call(patient)
				latencies = appendWithMissed(latencies, time.Since(began), interval)
				if cancel(); err != nil && ctx.Err() == nil {
					mu.Lock()
					result.errors++
					result.firstError = cmp.Or(result.firstError, fmt.Errorf("%s: %w", p.name, err))
					mu.Unlock()
				}
			}
			result.probes[i] = probeResult{p.name, quantile(latencies, 0.5), quantile(latencies, 0.99)}
		})
	}
	probing.Wait()
	return result
}

// appendWithMissed also counts the calls that were due during a slow one, or a long stall would be one sample.
func appendWithMissed(latencies []time.Duration, took, interval time.Duration) []time.Duration {
	latencies = append(latencies, took)
	for took -= interval; took >= interval; took -= interval {
		latencies = append(latencies, took)
	}
	return latencies
}
