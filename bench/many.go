package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
)

const (
	manyPrefix = "tenant"
	// ordersEach makes a database of about 100 KB. Their amounts are 1 to ordersEach.
	ordersEach  = 650
	amountsEach = ordersEach * (ordersEach + 1) / 2
	// Before each piece of work the cluster rests, and the busy tenant is then measured with nothing beside it.
	restTime, aloneTime = 6 * time.Second, 10 * time.Second
	// The catalog is asked so often, with a pause after each.
	catalogQueries, catalogPause = 100, 100 * time.Millisecond
	soonCold                     = "OBJECT_IDLE_SECS=5"
)

// The same SQL serves both systems. %[1]s is a schema's name and a dot, or nothing.
const (
	ordersTable     = "CREATE TABLE %[1]sorders (id integer PRIMARY KEY, customer integer NOT NULL, amount integer NOT NULL, note text NOT NULL)"
	ordersMigration = "ALTER TABLE %[1]sorders ADD COLUMN status text NOT NULL DEFAULT 'new'; CREATE INDEX by_customer ON %[1]sorders (customer)"
	ordersSum       = "SELECT sum(amount) AS n FROM %[1]sorders"
)

// chore is some work on all tenants, which returns the time to report.
type chore struct {
	name string
	do   func(context.Context) (time.Duration, error)
}

func timed(name string, do func(context.Context) error) chore {
	return chore{name, func(ctx context.Context) (time.Duration, error) {
		began := time.Now()
		err := do(ctx)
		return time.Since(began), err
	}}
}

// repeated reports the median.
func repeated(name string, times int, do func(context.Context) error) chore {
	return chore{name, func(ctx context.Context) (time.Duration, error) {
		var all []time.Duration
		for range times {
			took, err := timed(name, do).do(ctx)
			if all = append(all, took); err != nil {
				return 0, err
			}
			clock.Sleep(ctx, clock.Real, catalogPause)
		}
		return median(all), nil
	}}
}

// many measures a migration, a sum and a catalog query over many cold objects, and what they cost a busy tenant.
func (b *bench) many(ctx context.Context) error {
	dbs := databaseNames(manyPrefix, b.manyObjects)
	if err := b.manyOnCovey(ctx, dbs); err != nil || b.alone {
		return err
	}
	return manyOnPostgres(ctx, dbs)
}

func (b *bench) manyOnCovey(ctx context.Context, dbs []string) error {
	c, err := b.startCovey(ctx, 3, soonCold)
	if err != nil {
		return err
	}
	defer c.close()
	m := &coveyTenants{covey: c, objects: len(dbs)}
	if err := m.fill(ctx, dbs); err != nil {
		return err
	}
	chores := []chore{
		timed("a sum", m.sum), timed("a dry run", m.migration(client.MigrateOptions{DryRun: true})), timed("a migration", m.migration(client.MigrateOptions{})),
		timed("a migration with nothing to do", m.again), timed("a sum after that", m.sum),
		timed("the first catalog query", m.largest), repeated("a catalog query", catalogQueries, m.largest),
	}
	if err := m.besideBusyTenant(ctx, chores); err != nil {
		return err
	}
	clock.Sleep(ctx, clock.Real, restTime)
	fmt.Print("\nWith no user's call:\n\n")
	return report(ctx, timed("a sum", m.sum), timed("a migration", m.migration(client.MigrateOptions{})))
}

func report(ctx context.Context, chores ...chore) error {
	fmt.Println("| work | took |\n| --- | ---: |")
	for _, work := range chores {
		took, err := work.do(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", work.name, err)
		}
		fmt.Printf("| %s | %s |\n", work.name, secondsOrMs(took))
	}
	return nil
}

func secondsOrMs(d time.Duration) string {
	if d < time.Second {
		return ms(d)
	}
	return seconds(d)
}

// coveyTenants are objects under one prefix.
type coveyTenants struct {
	*covey
	objects int
	// applied is what the prefix's schema has.
	applied []client.Migration
}

// fill has the objects born under a schema and written by calls, and waits until all are sealed.
func (m *coveyTenants) fill(ctx context.Context, dbs []string) error {
	m.applied = []client.Migration{{Name: "1", SQL: fmt.Sprintf(ordersTable, "")}}
	if _, err := m.driver.Admin().Migrate(ctx, manyPrefix, m.applied, client.MigrateOptions{}); err != nil {
		return err
	}
	err := each(ctx, len(dbs), func(ctx context.Context, _, i int) error {
		_, err := m.driver.Object(dbs[i]).Exec(ctx, "INSERT INTO orders SELECT value, value % 97, value, hex(randomblob(64)) FROM generate_series(1, ?)", ordersEach)
		return err
	})
	if err == nil {
		err = m.awaitZero(ctx, residentMetric)
	}
	if err != nil {
		return err
	}
	syscall.Sync()
	info, err := m.driver.Admin().Inspect(ctx, dbs[0])
	fmt.Printf("Covey: 3 nodes, %d cold objects of %d KB\n\n", len(dbs), info.SizeBytes>>10)
	return err
}

func (m *coveyTenants) besideBusyTenant(ctx context.Context, chores []chore) error {
	busy, err := newQuietTenant(ctx, m.covey, m.Nodes[:1])
	if err != nil {
		return err
	}
	defer busy.close()
	took, beside, alone := make([]time.Duration, len(chores)), make([]quietResult, len(chores)), make([][]time.Duration, len(busy.probes))
	for i, work := range chores {
		clock.Sleep(ctx, clock.Real, restTime)
		for j, p := range busy.measure(ctx, aloneTime).probes {
			alone[j] = append(alone[j], p.p99)
		}
		working, stop := context.WithCancel(ctx)
		var measuring sync.WaitGroup
		measuring.Go(func() { beside[i] = busy.measure(working, time.Hour) })
		took[i], err = work.do(ctx)
		stop()
		if measuring.Wait(); err != nil {
			return fmt.Errorf("%s: %w", work.name, err)
		}
	}
	fmt.Print("| work | took | errors |")
	for _, p := range busy.probes {
		fmt.Printf(" p99 of %s |", p.name)
	}
	fmt.Print("\n| --- | ---: | ---: |", strings.Repeat(" ---: |", len(alone)), "\n| none, before each | | |")
	for _, times := range alone {
		fmt.Printf(" %s |", spread(times))
	}
	for i, work := range chores {
		fmt.Printf("\n| %s | %s | %d |", work.name, secondsOrMs(took[i]), beside[i].errors)
		for j, p := range beside[i].probes {
			fmt.Printf(" %s (%.1f times) |", ms(p.p99), float64(p.p99)/float64(median(alone[j])))
		}
	}
	fmt.Println()
	return nil
}

// migration adds a column and an index, under new names each time.
func (m *coveyTenants) migration(options client.MigrateOptions) func(context.Context) error {
	return func(ctx context.Context) error {
		number := fmt.Sprint(len(m.applied) + 1)
		sql := strings.NewReplacer("status", "status"+number, "by_customer", "by_customer"+number).Replace(fmt.Sprintf(ordersMigration, ""))
		next := append(slices.Clone(m.applied), client.Migration{Name: number, SQL: sql})
		run, err := m.driver.Admin().Migrate(ctx, manyPrefix, next, options)
		if err == nil && run.Migrated != m.objects {
			err = fmt.Errorf("it migrated %d objects of %d", run.Migrated, m.objects)
		}
		if !options.DryRun {
			m.applied = next
		}
		return err
	}
}

func (m *coveyTenants) again(ctx context.Context) error {
	run, err := m.driver.Admin().Migrate(ctx, manyPrefix, m.applied, client.MigrateOptions{})
	if err == nil && (run.Migrated != 0 || run.Done != m.objects) {
		err = fmt.Errorf("it migrated %d objects, and looked at %d", run.Migrated, run.Done)
	}
	return err
}

func (m *coveyTenants) sum(ctx context.Context) error {
	table, err := m.driver.Admin().QueryAll(ctx, manyPrefix, fmt.Sprintf(ordersSum, ""), client.QueryAllOptions{Then: "SELECT sum(n) FROM results"})
	return wantNumber(table, err, m.objects*amountsEach)
}

// largest sorts all objects by size, as an operator who looks for the ten largest would.
func (m *coveyTenants) largest(ctx context.Context) error {
	table, err := m.driver.Admin().Catalog(ctx, "SELECT count(*) OVER () - 1 FROM objects ORDER BY size_bytes DESC LIMIT 10")
	return wantNumber(table, err, m.objects)
}

// wantNumber checks the one column of every row.
func wantNumber(table *client.Table, err error, want int) error {
	if err != nil {
		return err
	}
	defer table.Close()
	got := -1
	for table.Next() && err == nil {
		err = table.Scan(&got)
	}
	if err = cmp.Or(err, table.Err()); err == nil && got != want {
		err = fmt.Errorf("it gave %d, not %d", got, want)
	}
	return err
}
