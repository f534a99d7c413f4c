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
	// createMixed, latest and transfer are M1's.
	createMixed(ctx context.Context, client int, db string) error
	latest(ctx context.Context, client int, db string, account int) error
	transfer(ctx context.Context, client int, db string, from, to int) error
	// processes are the servers' ids. Their children count too.
	processes() []int
	// rest finishes all that making the databases has left to do.
	rest(ctx context.Context) error
	// settle waits for background work, so that it does not fall into the other system's round.
	settle(ctx context.Context) error
	// generate runs a workload with the system's usual load generator.
	generate(ctx context.Context, w workload, dbs []string, d time.Duration) (sample, error)
	close()
}

type workloadKind int

const (
	inserts workloadKind = iota
	reads
	creates
	mixes
)

type workload struct {
	name, title        string
	clients, databases int
	kind               workloadKind
}

var workloads = []workload{
	{"W1", "one client", 1, 1, inserts},
	{"W2", "64 clients, one database", manyClients, 1, inserts},
	{"W3", "64 clients, 1,000 databases", manyClients, manyObjects, inserts},
	{"R1", "64 clients, point reads", manyClients, 1, reads},
	{"C1", "a new database and its first row", 1, 0, creates},
	{"M1", "64 clients, 10,000 databases, reads and transactions", manyClients, mixedObjects, mixes},
}

func workloadNamed(name string) workload {
	return workloads[slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })]
}

func (w workload) driverOnly() bool { return w.kind == creates || w.kind == mixes }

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
	if w.kind == mixes {
		return dbs, each(ctx, len(dbs), func(ctx context.Context, client, i int) error { return s.createMixed(ctx, client, dbs[i]) })
	}
	if err := createAll(ctx, s, dbs); err != nil || w.kind != reads {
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

// drive runs a workload through the system's Go driver.
func (w workload) drive(ctx context.Context, s system, dbs []string, d time.Duration) (sample, error) {
	switch w.kind {
	case creates:
		made := 0
		more := func() bool { made++; return made <= len(dbs) }
		return measure(ctx, 1, more, func(ctx context.Context, client, i int) error { return s.create(ctx, client, dbs[i]) })
	case reads:
		return measure(ctx, w.clients, during(d), func(ctx context.Context, client, _ int) error {
			return s.read(ctx, client, dbs[0], 1+rand.IntN(readRows))
		})
	case mixes:
		return driveMixed(ctx, s, dbs, w.clients, d)
	}
	got, err := measure(ctx, w.clients, during(d), func(ctx context.Context, client, i int) error { return s.insert(ctx, client, w.pick(dbs, client, i)) })
	got.written = got.count
	return got, err
}
