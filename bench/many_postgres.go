package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

const (
	// A sum sends so many schemas' queries in one round trip, on each of so many connections.
	schemasPerTrip, postgresWorkers = 100, 4
	largestSchemas                  = `SELECT count(*) OVER () FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind = 'r' AND n.nspname LIKE 'tenant%' GROUP BY n.nspname ORDER BY sum(pg_total_relation_size(c.oid)) DESC LIMIT 10`
)

// postgresTenants are the same data as coveyTenants, in a schema each.
type postgresTenants struct {
	*postgres
	schemas []string
}

func manyOnPostgres(ctx context.Context, schemas []string) error {
	p, err := startPostgres(ctx)
	if err != nil {
		return err
	}
	defer p.close()
	m := postgresTenants{p, schemas}
	err = m.inEach(ctx, "CREATE SCHEMA %[2]s; "+ordersTable+"; CREATE TABLE %[1]smigrations (number integer PRIMARY KEY);"+
		fmt.Sprintf("INSERT INTO %%[1]sorders SELECT i, mod(i, 97), i, repeat(md5(random()::text), 4) FROM generate_series(1, %d) i", ordersEach))
	if err == nil {
		err = p.rest(ctx)
	}
	if err != nil {
		return err
	}
	fmt.Printf("\nPostgreSQL: %d schemas, %d connections, with no user's call\n\n", len(schemas), postgresWorkers)
	return report(ctx, timed("a sum", m.sum), timed("a migration", m.migrate), timed("a sum after that", m.sum), repeated("a catalog query", 5, m.largest))
}

// inParts gives each worker its share of the schemas, a part at a time.
func (m postgresTenants) inParts(ctx context.Context, do func(conn *pgx.Conn, schemas []string) error) error {
	parts := slices.Collect(slices.Chunk(m.schemas, schemasPerTrip))
	group, ctx := errgroup.WithContext(ctx)
	for worker := range postgresWorkers {
		group.Go(func() (err error) {
			for i := worker; i < len(parts) && err == nil && ctx.Err() == nil; i += postgresWorkers {
				err = do(m.unprepared[worker], parts[i])
			}
			return err
		})
	}
	return group.Wait()
}

// inEach runs a script as one transaction in each schema.
func (m postgresTenants) inEach(ctx context.Context, script string) error {
	return m.inParts(ctx, func(conn *pgx.Conn, schemas []string) error {
		for _, schema := range schemas {
			if _, err := conn.Exec(ctx, fmt.Sprintf(script, schema+".", schema)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (m postgresTenants) migrate(ctx context.Context) error {
	return m.inEach(ctx, "INSERT INTO %[2]s.migrations VALUES (2); "+ordersMigration)
}

func (m postgresTenants) sum(ctx context.Context) error {
	var total atomic.Int64
	err := m.inParts(ctx, func(conn *pgx.Conn, schemas []string) error {
		var batch pgx.Batch
		for _, schema := range schemas {
			batch.Queue(fmt.Sprintf(ordersSum, schema+".")).QueryRow(func(row pgx.Row) error {
				var n int64
				defer func() { total.Add(n) }()
				return row.Scan(&n)
			})
		}
		return conn.SendBatch(ctx, &batch).Close()
	})
	if want := int64(len(m.schemas)) * amountsEach; err == nil && total.Load() != want {
		err = fmt.Errorf("it gave %d, not %d", total.Load(), want)
	}
	return err
}

func (m postgresTenants) largest(ctx context.Context) error {
	var count int
	err := m.conns[0].QueryRow(ctx, largestSchemas).Scan(&count)
	if err == nil && count != len(m.schemas) {
		err = fmt.Errorf("it found %d schemas of %d", count, len(m.schemas))
	}
	return err
}
