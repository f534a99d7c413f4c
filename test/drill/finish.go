package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/cluster/placement"
	bucketcheck "github.com/coveydb/covey/internal/maintain/history"
)

// finish reads every object from the healed cluster, and again from the bucket alone.
func (d *drill) finish(ctx context.Context, final map[string]state) error {
	d.checkRevocations(ctx)
	d.reachHorizon()
	d.note("the last scheduled calls")
	d.awaitPayments(ctx)
	d.note("the final reads")
	// A write too, since an object that only reads has not recovered.
	if err := d.writeToAll(ctx); err != nil {
		return err
	}
	tenants, err := d.finishMigrating(ctx)
	if err != nil {
		return err
	}
	d.checkHealth(ctx)
	for _, object := range plainObjects {
		s, err := d.readFinal(ctx, object)
		if err != nil {
			return err
		}
		final[object] = s
		d.tally(d.report.payments, paymentsCredited, len(s.Credits))
	}
	d.checkFeeds(ctx)
	d.checkWatchers(ctx, final)
	if len(d.report.problems) > 0 {
		d.keepStacks(ctx)
	}
	d.followers.stop()
	if err := d.readOthers(ctx, d.driver); err != nil {
		return err
	}
	g, err := d.newGate()
	if err != nil {
		return err
	}
	if err := d.sealAll(ctx, archive.New(g.Open(bucketPrefix))); err != nil {
		return err
	}
	return d.restore(ctx, g, final, tenants)
}

// keepStacks shows where whatever the drill has waited for in vain is stuck.
func (d *drill) keepStacks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, d.load.patience)
	defer cancel()
	for _, h := range d.hosts {
		if stacks, err := h.Get(ctx, "/debug/pprof/goroutine?debug=2"); err == nil {
			_ = os.WriteFile(h.Dir+".stacks", []byte(stacks), 0o600)
		}
	}
}

// readOthers reads the objects whose last reads are checked as part of the history.
func (d *drill) readOthers(ctx context.Context, from driver) error {
	if err := d.readLives(ctx, from); err != nil {
		return err
	}
	return d.readLarge(ctx, from)
}

func (d *drill) checkIntegrity(ctx context.Context, from driver, object string) error {
	var verdict string
	err := persist(ctx, "check "+object, func(ctx context.Context) error {
		return from.Object(object).QueryRow(ctx, "PRAGMA integrity_check").Scan(&verdict)
	})
	if err == nil && verdict != "ok" {
		d.problem(damaged, "integrity_check of %s: %s", object, verdict)
	}
	return err
}

func (d *drill) writeToAll(ctx context.Context) error {
	for _, object := range plainObjects {
		err := persist(ctx, "write to "+object, func(ctx context.Context) error {
			op := &operation{Via: "driver", Object: object, Kind: opAppend}
			return d.load.perform(ctx, d.driver, op)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sealAll stops every node. On a slow machine a drain may leave an object
// unsealed, which is safe, so the nodes then get another try.
func (d *drill) sealAll(ctx context.Context, bucket *archive.Archive) error {
	for try := 1; ; try++ {
		d.note("every node stops")
		for _, h := range d.hosts {
			if h.crashed() {
				return fmt.Errorf("%s exited by itself", h.Name)
			}
			if err := h.terminate(ctx); err != nil {
				return err
			}
		}
		unsealed := slices.DeleteFunc(d.objects(), func(object string) bool {
			m, err := bucket.Manifest(ctx, object)
			return err == nil && m.Sealed
		})
		if len(unsealed) == 0 {
			return nil
		} else if try == 3 {
			return fmt.Errorf("three clean stops have left %v unsealed", unsealed)
		}
		d.report.events["stops that left an object unsealed"]++
		if err := d.reviveAll(ctx); err != nil {
			return err
		}
		for _, object := range unsealed {
			err := persist(ctx, "wake "+object, func(ctx context.Context) error {
				_, err := d.driver.Object(object).Exec(ctx, "SELECT count(*) FROM sqlite_schema")
				return err
			})
			if err != nil {
				return err
			}
		}
	}
}

// readFinal also puts the registers' last values into the history.
func (d *drill) readFinal(ctx context.Context, object string) (state, error) {
	var s state
	read := operation{Via: "driver", Object: object, Kind: opRead}
	err := d.load.record(&read, func() (err error) {
		if s, err = d.readState(ctx, d.driver, object); err == nil {
			read.Saw = s.Registers[0][1]
		}
		return err
	})
	if err != nil {
		return s, err
	}
	for _, row := range s.Registers[1:] {
		other := read
		other.Key, other.Saw = row[0], row[1]
		d.load.operations = append(d.load.operations, &other)
	}
	return s, nil
}

func (d *drill) readState(ctx context.Context, from driver, object string) (s state, err error) {
	if err := d.checkIntegrity(ctx, from, object); err != nil {
		return s, err
	}
	err = persist(ctx, "read "+object, func(ctx context.Context) error {
		for into, sql := range map[*table]string{
			&s.Log:       "SELECT id, token, payer, payee, amount FROM log ORDER BY id",
			&s.Registers: "SELECT key, value FROM registers ORDER BY key",
			&s.Accounts:  "SELECT id, balance FROM accounts ORDER BY id",
			&s.Purse:     "SELECT balance FROM purse",
			&s.Debits:    "SELECT token, micros FROM debits ORDER BY id",
			&s.Credits:   "SELECT token, micros FROM credits ORDER BY id",
		} {
			if *into, err = from.exec(ctx, &operation{Object: object}, sql); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && (len(s.Registers) != registers || len(s.Accounts) != accounts) {
		err = fmt.Errorf("%s has %d registers and %d accounts", object, len(s.Registers), len(s.Accounts))
	}
	return s, err
}

// restore verifies the bucket, and compares what a new node with a new etcd finds in it.
func (d *drill) restore(ctx context.Context, g *gate, final map[string]state, tenants map[string]*tenantState) error {
	verified, err := bucketcheck.Verify(ctx, archive.New(g.Open(bucketPrefix)), bucketcheck.VerifyOptions{TempDir: d.dir})
	if err != nil {
		return err
	}
	for _, problem := range verified.Problems {
		d.report.problems.add(damaged, "in the bucket: %v", problem)
	}
	etcd, err := placement.StartLocal(ctx, filepath.Join(d.dir, "restored-etcd"), d.FreeAddress(), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer etcd.Close()
	node, err := d.describe("restored", "127.0.0.1", g)
	if err != nil {
		return err
	}
	node.Flags = append(node.Flags, "--placement", etcd.Endpoint, "--object-replicas", "1")
	defer node.Kill()
	if err := node.Start(ctx); err != nil {
		return err
	}
	from, err := d.newDriver(d.adminToken, node.URL)
	if err != nil {
		return err
	}
	defer from.Close()
	for _, object := range plainObjects {
		s, err := d.readState(ctx, from, object)
		if err != nil {
			return fmt.Errorf("from the bucket alone: %w", err)
		}
		if want := final[object]; !reflect.DeepEqual(s, want) {
			d.report.problems.add(restoreDiffers, "%s had %d rows, %v, %v and %v; the bucket has %d, %v, %v and %v",
				object, len(want.Log), want.Registers, want.Accounts, want.Purse, len(s.Log), s.Registers, s.Accounts, s.Purse)
		}
	}
	for name, want := range tenants {
		var s *tenantState
		err := persist(ctx, "read "+name+" from the bucket alone", func(ctx context.Context) (err error) {
			s, err = from.tenant(ctx, name)
			return err
		})
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(s, want) {
			d.report.problems.add(restoreDiffers, "%s had %v; the bucket has %v", name, want, s)
		}
	}
	return d.readOthers(ctx, from)
}
