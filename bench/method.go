package main

import (
	"context"
	"fmt"

	"github.com/coveydb/covey/bench/methods"
	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// withMethods returns the run with a fresh build of bench/node, whatever --binary says.
func (b *bench) withMethods(ctx context.Context) (*bench, error) {
	dir, err := b.scratch("node")
	if err != nil {
		return nil, err
	}
	with := *b
	with.binary, err = cluster.BuildPackage(ctx, "github.com/coveydb/covey/bench/node", dir)
	return &with, err
}

// method has many clients add to one counter: by a method, and by an interactive transaction.
func (b *bench) method(ctx context.Context) error {
	b, err := b.withMethods(ctx)
	if err != nil {
		return err
	}
	w := workload{"counter", "64 clients read and then write one row", manyClients, 1, inserts}
	c := &contest{bench: b, runner: driverRunner, workload: w}
	for _, increment := range []func(context.Context, *client.Object) error{incrementByMethod, incrementByTransaction} {
		nodes, err := b.startCovey(ctx, 3)
		if err != nil {
			return err
		}
		defer nodes.close()
		c.systems = append(c.systems, counter{nodes, increment})
	}
	all, err := c.run(ctx)
	if err != nil {
		return err
	}
	printPairsHeader("a method", "a transaction")
	fmt.Printf("| %s | %s |\n", w.title, all.row())
	fmt.Printf("\nThe target is a ratio of 5. The counters are at %d and %d, as acknowledged.\n", c.written[0].least, c.written[1].least)
	return nil
}

// counter is a system whose count of rows is one value, so that a contest's check finds a lost update.
type counter struct {
	*covey
	increment func(context.Context, *client.Object) error
}

func (c counter) create(ctx context.Context, _ int, db string) error {
	_, err := c.driver.Object(db).Batch(ctx,
		client.Statement{SQL: "CREATE TABLE counter (id INTEGER PRIMARY KEY, value INTEGER)"},
		client.Statement{SQL: "INSERT INTO counter VALUES (1, 0)"})
	return err
}

func (c counter) insert(ctx context.Context, _ int, db string) error {
	return c.increment(ctx, c.driver.Object(db))
}

func (c counter) count(ctx context.Context, _ int, db string) (value int, err error) {
	err = c.driver.Object(db).QueryRow(ctx, methods.ReadCounter).Scan(&value)
	return value, err
}

func incrementByMethod(ctx context.Context, object *client.Object) error {
	var value int
	return object.Call(ctx, methods.Increment.Name(), struct{}{}, &value)
}

func incrementByTransaction(ctx context.Context, object *client.Object) error {
	return object.Transact(ctx, func(s *client.Session) error {
		var value int
		if err := s.QueryRow(ctx, methods.ReadCounter).Scan(&value); err != nil {
			return err
		}
		_, err := s.Exec(ctx, methods.WriteCounter, value+1)
		return err
	})
}
