package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
)

// Tenants are the objects that migrations visit. The busy ones stay awake, the quiet ones
// are called now and then, and the sealed ones are only read by queries that wake none.
const (
	tenantPrefix                                         = "tenant-"
	busyTenants, quietTenants, sealedTenants, newTenants = 4, 8, 12, 12
)

func tenantName(kind string, i int) string { return fmt.Sprintf("%s%s-%02d", tenantPrefix, kind, i) }

// tenantState is one read of a tenant.
type tenantState struct {
	// Applied has the rows that migrations have inserted, and Recorded the numbers in the names of their records.
	Applied, Recorded []int64
	// Parents and Children have the tokens of writes.
	Parents, Children []int64
}

const selectTenant = `SELECT json_object(
	'Applied', json((SELECT json_group_array(number ORDER BY id) FROM applied)),
	'Recorded', json((SELECT json_group_array(CAST(name AS INTEGER) ORDER BY number) FROM _covey_migrations)),
	'Parents', json((SELECT json_group_array(token ORDER BY token) FROM parents)),
	'Children', json((SELECT json_group_array(token ORDER BY token) FROM children)))`

// roster has every tenant that may exist, and whether it is known to have been given its schema.
type roster struct {
	mu    sync.Mutex
	ready map[string]bool
}

func (r *roster) add(name string, ready bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ready == nil {
		r.ready = map[string]bool{}
	}
	r.ready[name] = r.ready[name] || ready
}

func (r *roster) names(onlyReady bool) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.ready)), func(name string) bool { return onlyReady && !r.ready[name] })
}

// objects lists all that may exist.
func (d *drill) objects() []string {
	return slices.Concat(plainObjects, d.tenants.names(false), d.largeObjects(), lives, d.offspring.all())
}

// inspect takes a tenant that has not been made yet, or a life that is deleted, for a sealed one: neither counts on any disk.
func (d *drill) inspect(ctx context.Context, object string) (client.ObjectInfo, error) {
	unmade := strings.HasPrefix(object, lifePrefix) || strings.HasPrefix(object, tenantPrefix) && !slices.Contains(d.tenants.names(true), object)
	info, err := d.driver.Admin().Inspect(ctx, object)
	if unmade && client.ErrorCode(err) == client.CodeNotFound {
		return client.ObjectInfo{Sealed: true}, nil
	}
	return info, err
}

// createTenants makes all but the new ones, sealed and empty, and gives them the first migration.
func (d *drill) createTenants(ctx context.Context) error {
	for kind, count := range map[string]int{"busy": busyTenants, "quiet": quietTenants, "sealed": sealedTenants} {
		for i := range count {
			name := tenantName(kind, i)
			err := persist(ctx, "create "+name, func(ctx context.Context) error {
				if _, err := d.driver.Admin().Create(ctx, name, client.CreateOptions{}); client.ErrorCode(err) != client.CodeExists {
					return err
				}
				return nil
			})
			if err != nil {
				return err
			}
			d.tenants.add(name, true)
		}
	}
	d.offered = 1
	// Not in the history: it is refused until the format level has risen.
	return persist(ctx, "give the tenants a schema", func(ctx context.Context) error {
		_, err := d.driver.Admin().Migrate(ctx, tenantPrefix, migrations(d.offered), client.MigrateOptions{})
		return err
	})
}

// startTenants has a client for each busy tenant, one for the quiet ones, one that makes new ones, and an operator.
func (d *drill) startTenants(ctx, stop context.Context) {
	use := func(ctx context.Context, name string) {
		if rand.N(2) == 0 {
			_ = d.writeTenant(ctx, name)
		} else {
			_, _ = d.readTenant(ctx, name)
		}
	}
	for i := range busyTenants {
		d.repeat(ctx, stop, 250*time.Millisecond, func(ctx context.Context) { use(ctx, tenantName("busy", i)) })
	}
	d.repeat(ctx, stop, time.Second, func(ctx context.Context) { use(ctx, tenantName("quiet", rand.N(quietTenants))) })
	made := 0
	d.repeat(ctx, stop, max(d.duration/newTenants, time.Second), func(ctx context.Context) {
		if made < newTenants && d.makeTenant(ctx, tenantName("new", made)) {
			made++
			d.tally(d.report.migrations, tenantsMade, 1)
		}
	})
	d.load.running.Go(func() { d.keepMigrating(stop) })
}

// makeTenant makes one by an order or by its first write, and reads it before another run can hide what it lacks.
func (d *drill) makeTenant(ctx context.Context, name string) (made bool) {
	if d.tenants.add(name, false); rand.N(2) == 0 {
		if made = d.writeTenant(ctx, name) == nil; made {
			_, _ = d.readTenant(ctx, name)
		}
		return made
	}
	created, err := d.driver.Admin().Create(ctx, name, client.CreateOptions{})
	if client.ErrorCode(err) != client.CodeExists {
		d.checkOrder("create "+name, err)
	}
	if made = err == nil && created.Warning == ""; made {
		d.tenants.add(name, true)
		_ = d.survey(ctx, name)
	}
	return made
}

func (d *drill) writeTenant(ctx context.Context, name string) error {
	op := &operation{Via: "driver", Object: name, Kind: opTenantWrite, Value: d.load.values.Add(1)}
	err := d.load.record(op, func() error {
		_, err := d.driver.Object(name).Batch(ctx,
			client.Statement{SQL: "INSERT INTO parents (token) VALUES (?)", Args: []any{op.Value}},
			client.Statement{SQL: "INSERT INTO children VALUES (last_insert_rowid(), ?)", Args: []any{op.Value}})
		return err
	})
	d.tenants.add(name, err == nil)
	return err
}

func (d *drill) readTenant(ctx context.Context, name string) (*tenantState, error) {
	op := &operation{Via: "driver", Object: name, Kind: opTenantRead}
	err := d.load.record(op, func() (err error) {
		op.Tenant, err = d.driver.tenant(ctx, name)
		return err
	})
	return op.Tenant, err
}

func (d driver) tenant(ctx context.Context, name string) (*tenantState, error) {
	var text string
	if err := d.Object(name).QueryRow(ctx, selectTenant).Scan(&text); err != nil {
		return nil, err
	}
	return parseTenant(text)
}

func parseTenant(text string) (*tenantState, error) {
	s := new(tenantState)
	if err := json.Unmarshal([]byte(text), s); err != nil {
		return nil, malformed("%v in %.200s", err, text)
	}
	return s, nil
}

// survey reads the tenants under a prefix without waking any, which would migrate one that a run has missed.
// The history gets a read of each that was ready when it began. The others may have no tables yet.
func (d *drill) survey(ctx context.Context, prefix string) (firstFailure error) {
	names, start := d.tenants.names(true), time.Since(d.load.begun)
	texts, failures, err := d.driver.queryTenants(ctx, prefix)
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		op, failure := &operation{Start: start, Via: "query", Object: name, Kind: opTenantRead}, failures[name]
		if text, answered := texts[name]; answered {
			op.Tenant, failure = parseTenant(text)
		}
		if op.Tenant == nil {
			failure = cmp.Or(failure, err, malformed("the query of %s left it out", prefix))
		}
		d.load.end(op, failure)
		firstFailure = cmp.Or(firstFailure, failure)
	}
	return firstFailure
}

// queryTenants returns an error only if it did not reach the end.
func (d driver) queryTenants(ctx context.Context, prefix string) (texts map[string]string, failures map[string]error, err error) {
	texts, failures = map[string]string{}, map[string]error{}
	rows, err := d.Admin().QueryAll(ctx, prefix, selectTenant, client.QueryAllOptions{Failed: func(f client.ObjectFailure) {
		failures[f.Name] = &client.Error{Code: f.Code, Message: f.Message}
	}})
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name, text string
		if err := rows.Scan(&name, &text); err != nil {
			return nil, nil, malformed("%v", err)
		}
		texts[name] = text
	}
	if err = rows.Err(); client.ErrorCode(err) == client.CodeIncomplete {
		err = nil
	}
	return texts, failures, err
}
