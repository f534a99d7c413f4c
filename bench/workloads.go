package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	manyClients = 64
	manyObjects = 1000
	// readRows is the size of the table that R1 reads.
	readRows = 10_000
	// creations is how many databases one round of C1 makes.
	creations = 300
)

// body is the 100 bytes that each row has.
var body = strings.Repeat("0123456789", 10)

// system is a cluster under test. A database is an object, or a schema, with one table t.
type system interface {
	// create makes a database, with its first row.
	create(ctx context.Context, client int, db string) error
	insert(ctx context.Context, client int, db string) error
	read(ctx context.Context, client int, db string, id int) error
	count(ctx context.Context, client int, db string) (int, error)
	// settle waits for background work, so that it does not fall into the other system's round.
	settle(ctx context.Context) error
	// generate runs a workload with the system's usual load generator, and
	// returns the rate and the number of answers.
	generate(ctx context.Context, w workload, dbs []string, d time.Duration) (sample, error)
	close()
}

type workload struct {
	name, title        string
	clients, databases int
	reads              bool
}

var workloads = []workload{
	{"W1", "one client", 1, 1, false},
	{"W2", "64 clients, one database", manyClients, 1, false},
	{"W3", "64 clients, 1,000 databases", manyClients, manyObjects, false},
	{"R1", "64 clients, point reads", manyClients, 1, true},
	{"C1", "a new database and its first row", 1, 0, false},
}

// pick gives each client its own few databases, in turn.
func (w workload) pick(dbs []string, client, i int) string {
	if len(dbs) < w.clients {
		return dbs[0]
	}
	share := (len(dbs) - client + w.clients - 1) / w.clients
	return dbs[client+i%share*w.clients]
}

func databaseNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%d", strings.ToLower(prefix), i)
	}
	return names
}

func createAll(ctx context.Context, s system, dbs []string) error {
	return each(ctx, len(dbs), func(ctx context.Context, client, i int) error { return s.create(ctx, client, dbs[i]) })
}

func (w workload) prepare(ctx context.Context, s system) ([]string, error) {
	dbs := databaseNames(w.name, w.databases)
	if err := createAll(ctx, s, dbs); err != nil || !w.reads {
		return dbs, err
	}
	return dbs, each(ctx, readRows-1, func(ctx context.Context, client, _ int) error { return s.insert(ctx, client, dbs[0]) })
}

func totalRows(ctx context.Context, s system, dbs []string) (int, error) {
	counts := make([]int, len(dbs))
	err := each(ctx, len(dbs), func(ctx context.Context, client, i int) (err error) {
		counts[i], err = s.count(ctx, client, dbs[i])
		return err
	})
	total := 0
	for _, n := range counts {
		total += n
	}
	return total, err
}

// checkRows fails unless each database has the rows that were acknowledged.
func checkRows(ctx context.Context, s system, dbs []string, acked int) error {
	return each(ctx, len(dbs), func(ctx context.Context, client, i int) error {
		rows, err := s.count(ctx, client, dbs[i])
		if err == nil && rows != acked {
			return fmt.Errorf("%d rows of %s were acknowledged, but it has %d", acked, dbs[i], rows)
		}
		return err
	})
}

// runner runs one round. It may leave up to unanswered calls in flight when it stops.
type runner struct {
	run        func(ctx context.Context, s system, w workload, dbs []string) (sample, error)
	unanswered int
}

func (b *bench) throughDriver(ctx context.Context) error {
	return b.compare(ctx, false, runner{run: func(ctx context.Context, s system, w workload, dbs []string) (sample, error) {
		if w.databases == 0 {
			made := 0
			more := func() bool { made++; return made <= len(dbs) }
			return measure(ctx, 1, more, func(ctx context.Context, client, i int) error { return s.create(ctx, client, dbs[i]) })
		}
		return measure(ctx, w.clients, during(b.duration), func(ctx context.Context, client, i int) error {
			if w.reads {
				return s.read(ctx, client, dbs[0], 1+rand.IntN(readRows))
			}
			return s.insert(ctx, client, w.pick(dbs, client, i))
		})
	}})
}

func (b *bench) throughHTTP(ctx context.Context) error {
	return b.compare(ctx, true, runner{unanswered: manyClients, run: func(ctx context.Context, s system, w workload, dbs []string) (sample, error) {
		return s.generate(ctx, w, dbs, b.duration)
	}})
}

// compare runs each workload on Covey and PostgreSQL in turn.
func (b *bench) compare(ctx context.Context, overHTTP bool, r runner) error {
	covey, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer covey.close()
	// wrk has one URL, so its databases are made through that node, as PostgreSQL's are on its primary.
	if overHTTP {
		if err := covey.useOnly(covey.Nodes[0]); err != nil {
			return err
		}
	}
	systems := []system{covey}
	if !b.alone {
		postgres, err := startPostgres(ctx)
		if err != nil {
			return err
		}
		defer postgres.close()
		systems = append(systems, postgres)
	}

	fmt.Println("| workload | Covey | PostgreSQL | ratio of rates |\n| --- | --- | --- | --- |")
	for _, w := range workloads {
		if !slices.Contains(b.workloads, w.name) || overHTTP && w.databases == 0 {
			continue
		}
		results, err := b.rounded(ctx, w, systems, r)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if fmt.Printf("| %s: %s | %s |", w.name, w.title, results[0]); b.alone {
			fmt.Println(" | |")
		} else {
			fmt.Printf(" %s | %.2f |\n", results[1], results[0].rate/results[1].rate)
		}
	}
	return nil
}

func (b *bench) rounded(ctx context.Context, w workload, systems []system, r runner) (results []summary, err error) {
	samples, dbs := make([][]sample, len(systems)), []string(nil)
	for _, s := range systems {
		if dbs, err = w.prepare(ctx, s); err == nil {
			err = s.settle(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	for round := range b.rounds {
		for i, s := range systems {
			got, err := b.round(ctx, w, s, r, dbs, round)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], got)
		}
	}
	for _, s := range samples {
		results = append(results, summarise(s))
	}
	return results, nil
}

// round runs a workload once, and checks the rows against the acknowledgements.
func (b *bench) round(ctx context.Context, w workload, s system, r runner, dbs []string, round int) (sample, error) {
	before, err := totalRows(ctx, s, dbs)
	if err != nil {
		return sample{}, err
	}
	if w.databases == 0 {
		dbs = databaseNames(fmt.Sprintf("%s_%d", w.name, round), creations)
	}
	if covey, ok := s.(*covey); ok && b.profiles != "" && round == 0 {
		defer covey.profile(ctx, b.profiles, w.name, b.duration)()
	}
	got, err := r.run(ctx, s, w, dbs)
	if err != nil {
		return sample{}, err
	}
	after, err := totalRows(ctx, s, dbs)
	if err != nil {
		return sample{}, err
	}
	if added := after - before; !w.reads && (added < got.count || added > got.count+r.unanswered) {
		return sample{}, fmt.Errorf("%d writes were acknowledged, but %d rows were added", got.count, added)
	}
	return got, s.settle(ctx)
}
